package tailrace.host;

import java.util.ArrayList;
import java.util.List;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.utils.LogicalTypeChecks;

/** Flink's and Flink CDC's descriptions of types. */
final class FlinkTypes {
    private FlinkTypes() {}

    static DataType toFlink(SqlType type) {
        boolean unbounded = type.precision == SqlType.UNBOUNDED;
        switch (type.kind) {
            case BOOLEAN:
                return DataTypes.BOOLEAN();
            case TINYINT:
                return DataTypes.TINYINT();
            case SMALLINT:
                return DataTypes.SMALLINT();
            case INT:
                return DataTypes.INT();
            case BIGINT:
                return DataTypes.BIGINT();
            case FLOAT:
                return DataTypes.FLOAT();
            case DOUBLE:
                return DataTypes.DOUBLE();
            case DECIMAL:
                return unbounded ? DataTypes.DECIMAL(38, 18) : DataTypes.DECIMAL(type.precision, type.scale);
            case STRING:
                return unbounded ? DataTypes.STRING() : DataTypes.VARCHAR(type.precision);
            case BYTES:
                return unbounded ? DataTypes.BYTES() : DataTypes.VARBINARY(type.precision);
            case DATE:
                return DataTypes.DATE();
            case TIME:
                return DataTypes.TIME(type.precision);
            case TIMESTAMP:
                return DataTypes.TIMESTAMP(type.precision);
            case TIMESTAMP_LTZ:
                return DataTypes.TIMESTAMP_LTZ(type.precision);
            case TIMESTAMP_TZ:
                return DataTypes.TIMESTAMP_WITH_TIME_ZONE(type.precision);
            case INTERVAL_MONTHS:
                return DataTypes.INTERVAL(DataTypes.MONTH());
            case INTERVAL_SECONDS:
                return DataTypes.INTERVAL(DataTypes.SECOND(3));
            case ARRAY:
                return DataTypes.ARRAY(toFlink(type.fields.get(0)));
            case MAP:
                return DataTypes.MAP(toFlink(type.fields.get(0)), toFlink(type.fields.get(1)));
            case ROW:
                List<DataTypes.Field> fields = new ArrayList<>();
                for (int i = 0; i < type.fields.size(); i++) {
                    fields.add(DataTypes.FIELD(type.names.get(i), toFlink(type.fields.get(i))));
                }
                return DataTypes.ROW(fields);
            case VARIANT:
                return DataTypes.VARIANT();
            default:
                return DataTypes.NULL();
        }
    }

    /** Null for a type that SQL here does not have, such as RAW. */
    static SqlType toSql(DataType type) {
        return toSql(type.getLogicalType());
    }

    static SqlType toSql(LogicalType type) {
        List<SqlType> children = new ArrayList<>();
        type.getChildren().forEach(child -> children.add(toSql(child)));
        Kind kind = kindOf(type.getTypeRoot().name());
        if (kind == null) {
            return null;
        }
        switch (kind) {
            case DECIMAL:
                return SqlType.sized(kind, LogicalTypeChecks.getPrecision(type), LogicalTypeChecks.getScale(type));
            case STRING:
            case BYTES:
                return withLength(kind, LogicalTypeChecks.getLength(type));
            case ROW:
                return SqlType.nested(kind, LogicalTypeChecks.getFieldNames(type), children);
            case MAP:
                if (children.size() == 1) {
                    children.add(SqlType.of(Kind.INT)); // a MULTISET counts each element
                }
                return SqlType.nested(kind, null, children);
            case ARRAY:
                return SqlType.nested(kind, null, children);
            default:
                return kind.hasFraction()
                        ? SqlType.sized(kind, LogicalTypeChecks.getPrecision(type), 0)
                        : SqlType.of(kind);
        }
    }

    static SqlType toSql(org.apache.flink.cdc.common.types.DataType type) {
        Kind kind = kindOf(type.getTypeRoot().name());
        if (kind == null) {
            return null;
        }
        if (kind.isNested()) {
            List<SqlType> children = new ArrayList<>();
            type.getChildren().forEach(child -> children.add(toSql(child)));
            return SqlType.nested(
                    kind,
                    kind == Kind.ROW ? ((org.apache.flink.cdc.common.types.RowType) type).getFieldNames() : null,
                    children);
        }
        if (kind == Kind.STRING || kind == Kind.BYTES) {
            return withLength(kind, org.apache.flink.cdc.common.types.DataTypeChecks.getLength(type));
        }
        if (kind != Kind.DECIMAL && !kind.hasFraction()) {
            return SqlType.of(kind);
        }
        return SqlType.sized(
                kind,
                org.apache.flink.cdc.common.types.DataTypeChecks.getPrecision(type),
                kind == Kind.DECIMAL ? org.apache.flink.cdc.common.types.DataTypeChecks.getScale(type) : 0);
    }

    private static SqlType withLength(Kind kind, int length) {
        return SqlType.sized(kind, length == Integer.MAX_VALUE ? SqlType.UNBOUNDED : length, 0);
    }

    /** Both projects name their type roots alike. */
    private static Kind kindOf(String root) {
        switch (root) {
            case "CHAR":
            case "VARCHAR":
                return Kind.STRING;
            case "BINARY":
            case "VARBINARY":
                return Kind.BYTES;
            case "INTEGER":
                return Kind.INT;
            case "TIME_WITHOUT_TIME_ZONE":
                return Kind.TIME;
            case "TIMESTAMP_WITHOUT_TIME_ZONE":
                return Kind.TIMESTAMP;
            case "TIMESTAMP_WITH_LOCAL_TIME_ZONE":
                return Kind.TIMESTAMP_LTZ;
            case "TIMESTAMP_WITH_TIME_ZONE":
                return Kind.TIMESTAMP_TZ;
            case "INTERVAL_YEAR_MONTH":
                return Kind.INTERVAL_MONTHS;
            case "INTERVAL_DAY_TIME":
                return Kind.INTERVAL_SECONDS;
            case "MULTISET":
                return Kind.MAP;
            case "STRUCTURED_TYPE":
                return Kind.ROW;
            case "NULL":
                return Kind.UNTYPED;
            default:
                for (Kind kind : Kind.values()) {
                    if (kind.name().equals(root)) {
                        return kind;
                    }
                }
                return null;
        }
    }
}
