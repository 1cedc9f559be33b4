package tailrace.host;

import java.lang.reflect.Array;
import java.lang.reflect.GenericArrayType;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.lang.reflect.TypeVariable;
import java.lang.reflect.WildcardType;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.commons.lang3.ClassUtils;
import org.apache.commons.lang3.reflect.TypeUtils;
import org.apache.flink.api.java.tuple.Tuple;
import org.apache.flink.table.api.ValidationException;
import org.apache.flink.table.types.extraction.DataTypeExtractor;
import tailrace.host.Readings.Reading;

/** What Java's declarations say about types. */
final class JavaTypes {
    private JavaTypes() {}

    static Class<?> erase(Type type) {
        if (type instanceof ParameterizedType) {
            return erase(((ParameterizedType) type).getRawType());
        }
        if (type instanceof GenericArrayType) {
            return Array.newInstance(erase(((GenericArrayType) type).getGenericComponentType()), 0)
                    .getClass();
        }
        if (type instanceof TypeVariable) {
            return erase(((TypeVariable<?>) type).getBounds()[0]);
        }
        return type instanceof WildcardType ? erase(((WildcardType) type).getUpperBounds()[0]) : (Class<?>) type;
    }

    /** A type argument, or Object if there is none. */
    static Type argument(Type type, int index) {
        Type[] arguments =
                type instanceof ParameterizedType ? ((ParameterizedType) type).getActualTypeArguments() : null;
        return arguments != null && index < arguments.length ? arguments[index] : Object.class;
    }

    /** What a class gives a generic class above it as a type argument, or Object. */
    static Type inherited(Class<?> type, Class<?> base, int index) {
        Map<TypeVariable<?>, Type> arguments = TypeUtils.getTypeArguments(type, base);
        Type found = base.getTypeParameters()[index];
        while (found instanceof TypeVariable) {
            found = arguments.getOrDefault(found, Object.class);
        }
        return found;
    }

    static Type component(Type array) {
        return array instanceof GenericArrayType
                ? ((GenericArrayType) array).getGenericComponentType()
                : erase(array).getComponentType();
    }

    /** Whether objects of the class are rows, field by field. */
    static boolean isStructure(Class<?> type) {
        boolean isUsers = type.getClassLoader() instanceof UserClassLoader && !type.isArray() && !type.isEnum();
        return Tuple.class.isAssignableFrom(type)
                || (isUsers && !Collection.class.isAssignableFrom(type) && !Map.class.isAssignableFrom(type));
    }

    /** The SQL type that a Java type stands for, or null if it could be several or none. */
    static SqlType toSql(Type type) {
        Class<?> erased = ClassUtils.primitiveToWrapper(erase(type));
        if (erased == java.time.ZonedDateTime.class || erased == java.time.OffsetDateTime.class) {
            return SqlType.of(Kind.TIMESTAMP_TZ);
        }
        for (Kind kind : Kind.values()) {
            for (Reading reading : Readings.of(SqlType.of(kind))) {
                if (reading.javaClass == erased && !reading.isDisguise()) {
                    return SqlType.of(kind);
                }
            }
        }
        if (erased.isArray() || Collection.class.isAssignableFrom(erased)) {
            return nested(Kind.ARRAY, erased.isArray() ? component(type) : argument(type, 0));
        }
        if (Map.class.isAssignableFrom(erased)) {
            return nested(Kind.MAP, argument(type, 0), argument(type, 1));
        }
        if (Tuple.class.isAssignableFrom(erased) && erased.getTypeParameters().length > 0) {
            Type[] fields = new Type[erased.getTypeParameters().length];
            Arrays.setAll(fields, i -> argument(type, i));
            return nested(Kind.ROW, fields);
        }
        try {
            return isStructure(erased)
                    ? FlinkTypes.toSql(DataTypeExtractor.extractFromType(new TypeFactory(), type))
                    : null;
        } catch (ValidationException notStructured) {
            return null;
        }
    }

    private static SqlType nested(Kind kind, Type... fields) {
        List<String> names = new ArrayList<>();
        List<SqlType> types = new ArrayList<>();
        for (Type field : fields) {
            names.add("f" + names.size());
            types.add(toSql(field));
        }
        return SqlType.nested(kind, names, types);
    }

    /** For a signature. */
    static String show(Type type) {
        SqlType known = toSql(type);
        return known != null
                ? known.toString()
                : erase(type) == Object.class ? "ANY" : erase(type).getSimpleName();
    }
}
