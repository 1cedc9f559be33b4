package tailrace.host;

import org.apache.flink.api.common.serialization.SerializerConfigImpl;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.java.typeutils.runtime.kryo.KryoSerializer;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.catalog.DataTypeFactory;
import org.apache.flink.table.catalog.UnresolvedIdentifier;
import org.apache.flink.table.types.AbstractDataType;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.UnresolvedDataType;
import org.apache.flink.table.types.extraction.DataTypeExtractor;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.utils.LogicalTypeChecks;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;
import org.apache.flink.table.types.utils.TypeInfoDataTypeConverter;

/** What Flink's type inference needs of a catalog. This one has no types of its own. */
final class TypeFactory implements DataTypeFactory {
    /** Set when the text of a type could not be read: a mistake, unlike a type that is left open. */
    String mistake;

    @Override
    public ClassLoader getClassLoader() {
        return Thread.currentThread().getContextClassLoader();
    }

    @Override
    public DataType createDataType(AbstractDataType<?> type) {
        return type instanceof DataType ? (DataType) type : ((UnresolvedDataType) type).toDataType(this);
    }

    @Override
    public DataType createDataType(String text) {
        return DataTypes.of(createLogicalType(text));
    }

    @Override
    public DataType createDataType(UnresolvedIdentifier identifier) {
        return DataTypes.of(createLogicalType(identifier));
    }

    @Override
    public <T> DataType createDataType(Class<T> type) {
        return DataTypeExtractor.extractFromType(this, type);
    }

    @Override
    public <T> DataType createDataType(TypeInformation<T> information) {
        return TypeInfoDataTypeConverter.toDataType(this, information);
    }

    @Override
    public <T> DataType createRawDataType(Class<T> type) {
        return DataTypes.RAW(type, new KryoSerializer<>(type, new SerializerConfigImpl()));
    }

    @Override
    public <T> DataType createRawDataType(TypeInformation<T> information) {
        return createRawDataType(information.getTypeClass());
    }

    @Override
    public LogicalType createLogicalType(String text) {
        try {
            LogicalType type = LogicalTypeParser.parse(text, getClassLoader());
            if (LogicalTypeChecks.hasNested(type, inner -> inner.is(LogicalTypeRoot.UNRESOLVED))) {
                throw new ValidationException("it names an unknown type");
            }
            return type;
        } catch (ValidationException error) {
            mistake = "the type '" + text + "' cannot be read: " + error.getMessage();
            throw error;
        }
    }

    @Override
    public LogicalType createLogicalType(UnresolvedIdentifier identifier) {
        throw new ValidationException("there is no type named " + identifier);
    }
}
