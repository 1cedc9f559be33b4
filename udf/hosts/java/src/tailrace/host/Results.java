package tailrace.host;

import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.sql.Date;
import java.sql.Time;
import java.sql.Timestamp;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.Period;
import java.time.ZonedDateTime;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.IntFunction;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.flink.api.java.tuple.Tuple;
import org.apache.flink.cdc.common.data.DateData;
import org.apache.flink.cdc.common.data.GenericRecordData;
import org.apache.flink.cdc.common.data.LocalZonedTimestampData;
import org.apache.flink.cdc.common.data.TimeData;
import org.apache.flink.cdc.common.data.ZonedTimestampData;
import org.apache.flink.table.data.ArrayData;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.GenericArrayData;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.MapData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.types.Row;
import org.apache.flink.types.variant.Variant;

/**
 * Turns what a function returns into cells of one type. It goes by each object's class, since many methods are declared
 * to return Object. A cell shares nothing with the object, which the function is free to reuse.
 */
final class Results {
    private final SqlType type;
    private final Results[] fields;
    private final Map<Class<?>, Field[]> structures = new HashMap<>();

    Results(SqlType type) {
        this.type = type;
        this.fields = type.fields.stream().map(Results::new).toArray(Results[]::new);
    }

    Object cell(Object value) {
        if (value == null) {
            return null;
        }
        Object cell = convert(value);
        if (cell == null) {
            throw new Refusal("a result is not a valid " + type + ": it is a "
                    + value.getClass().getTypeName());
        }
        return cell;
    }

    /** A row that a function emitted. One of a single field may be just that field's value. */
    Object[] emitted(Object value) {
        if (value == null) {
            return new Object[fields.length];
        }
        boolean isRow = value instanceof Row
                || value instanceof RowData
                || value instanceof GenericRecordData
                || JavaTypes.isStructure(value.getClass());
        return fields.length == 1 && !isRow ? new Object[] {fields[0].cell(value)} : (Object[]) cell(value);
    }

    /** Null if the object is not of this type. */
    private Object convert(Object value) {
        switch (type.kind) {
            case BOOLEAN:
                return value instanceof Boolean ? Long.valueOf((Boolean) value ? 1 : 0) : null;
            case TINYINT:
            case SMALLINT:
            case INT:
            case BIGINT:
                return integer(value);
            case FLOAT:
            case DOUBLE:
                return value instanceof Number ? Double.valueOf(((Number) value).doubleValue()) : null;
            case DECIMAL:
                return decimal(value);
            case STRING:
                return string(value);
            case BYTES:
                return value instanceof byte[] ? ((byte[]) value).clone() : null;
            case VARIANT:
                return variant(value);
            case DATE:
                return date(value);
            case TIME:
                return time(value);
            case TIMESTAMP:
                return timestamp(value);
            case TIMESTAMP_LTZ:
                return instant(value);
            case TIMESTAMP_TZ:
                return zoned(value);
            case INTERVAL_MONTHS:
                return value instanceof Period ? Long.valueOf(((Period) value).toTotalMonths()) : integer(value);
            case INTERVAL_SECONDS:
                return duration(value instanceof Long ? Duration.ofMillis((Long) value) : value);
            case ARRAY:
                return fields[0].elements(value);
            case MAP:
                return map(value);
            case ROW:
                return row(value);
            default:
                return null;
        }
    }

    private static Long integer(Object value) {
        if (value instanceof Long || value instanceof Integer || value instanceof Short || value instanceof Byte) {
            return ((Number) value).longValue();
        }
        boolean fits = value instanceof BigInteger && ((BigInteger) value).bitLength() < Long.SIZE;
        return fits ? Long.valueOf(((BigInteger) value).longValue()) : null;
    }

    private static String decimal(Object value) {
        if (value instanceof DecimalData) {
            return ((DecimalData) value).toBigDecimal().toString();
        }
        if (value instanceof org.apache.flink.cdc.common.data.DecimalData) {
            return ((org.apache.flink.cdc.common.data.DecimalData) value)
                    .toBigDecimal()
                    .toString();
        }
        boolean isFinite = value instanceof Number && Double.isFinite(((Number) value).doubleValue());
        return value instanceof BigDecimal || isFinite ? value.toString() : null;
    }

    private static String string(Object value) {
        if (value instanceof CharSequence
                || value instanceof Character
                || value instanceof StringData
                || value instanceof org.apache.flink.cdc.common.data.StringData) {
            return value.toString();
        }
        return value instanceof byte[] ? new String((byte[]) value, StandardCharsets.UTF_8) : null;
    }

    private static String variant(Object value) {
        if (value instanceof org.apache.flink.cdc.common.types.variant.Variant) {
            return ((org.apache.flink.cdc.common.types.variant.Variant) value).toJson();
        }
        return value instanceof Variant ? ((Variant) value).toJson() : null;
    }

    private static Long date(Object value) {
        if (value instanceof LocalDate) {
            return Moments.cell((LocalDate) value);
        }
        if (value instanceof Date) {
            return Moments.cell(((Date) value).toLocalDate());
        }
        return integer(value instanceof DateData ? ((DateData) value).toEpochDay() : value);
    }

    private static Long time(Object value) {
        if (value instanceof LocalTime) {
            return ((LocalTime) value).toNanoOfDay();
        }
        if (value instanceof Time) {
            return ((Time) value).toLocalTime().toNanoOfDay();
        }
        if (value instanceof TimeData) {
            return ((TimeData) value).toLocalTime().toNanoOfDay();
        }
        return value instanceof Integer ? Long.valueOf((Integer) value * 1_000_000L) : integer(value);
    }

    private static long[] timestamp(Object value) {
        if (value instanceof LocalDateTime) {
            return Moments.cell((LocalDateTime) value);
        }
        if (value instanceof Timestamp) {
            return Moments.cell(((Timestamp) value).toLocalDateTime());
        }
        if (value instanceof org.apache.flink.cdc.common.data.TimestampData) {
            return Moments.cell(((org.apache.flink.cdc.common.data.TimestampData) value).toLocalDateTime());
        }
        return value instanceof TimestampData ? Moments.cell(((TimestampData) value).toInstant()) : null;
    }

    private static long[] instant(Object value) {
        if (value instanceof Instant) {
            return Moments.cell((Instant) value);
        }
        if (value instanceof Timestamp) {
            return Moments.cell(((Timestamp) value).toInstant());
        }
        if (value instanceof TimestampData) {
            return Moments.cell(((TimestampData) value).toInstant());
        }
        if (value instanceof LocalZonedTimestampData) {
            return Moments.cell(((LocalZonedTimestampData) value).toInstant());
        }
        if (value instanceof Long) {
            return Moments.cell(Instant.ofEpochMilli((Long) value));
        }
        return value instanceof Integer ? Moments.cell(Instant.ofEpochSecond((Integer) value)) : zoned(value);
    }

    private static long[] zoned(Object value) {
        if (value instanceof ZonedDateTime) {
            return Moments.cell(((ZonedDateTime) value).toOffsetDateTime());
        }
        if (value instanceof ZonedTimestampData) {
            return zoned(((ZonedTimestampData) value).getZonedDateTime());
        }
        return value instanceof OffsetDateTime ? Moments.cell((OffsetDateTime) value) : null;
    }

    private static long[] duration(Object value) {
        return value instanceof Duration
                ? new long[] {((Duration) value).getSeconds(), ((Duration) value).getNano(), 0}
                : null;
    }

    /** The cells of an array's elements, which are of this type. */
    private Object[] elements(Object array) {
        if (array instanceof Collection) {
            return elements(((Collection<?>) array).toArray());
        }
        if (array instanceof GenericArrayData) {
            return elements(((GenericArrayData) array).toObjectArray());
        }
        if (array instanceof org.apache.flink.cdc.common.data.GenericArrayData) {
            return elements(((org.apache.flink.cdc.common.data.GenericArrayData) array).toObjectArray());
        }
        if (array instanceof ArrayData) {
            ArrayData.ElementGetter getter =
                    ArrayData.createElementGetter(FlinkTypes.toFlink(type).getLogicalType());
            return cells(((ArrayData) array).size(), i -> cell(getter.getElementOrNull((ArrayData) array, i)));
        }
        if (array instanceof Object[]) {
            return cells(((Object[]) array).length, i -> cell(((Object[]) array)[i]));
        }
        return array.getClass().isArray() ? cells(Array.getLength(array), i -> cell(Array.get(array, i))) : null;
    }

    private Object[] map(Object value) {
        if (value instanceof Map) {
            return entries(((Map<?, ?>) value).keySet(), ((Map<?, ?>) value).values());
        }
        if (value instanceof org.apache.flink.cdc.common.data.MapData) {
            org.apache.flink.cdc.common.data.MapData map = (org.apache.flink.cdc.common.data.MapData) value;
            return entries(map.keyArray(), map.valueArray());
        }
        return value instanceof MapData ? entries(((MapData) value).keyArray(), ((MapData) value).valueArray()) : null;
    }

    private Object[] entries(Object keyArray, Object valueArray) {
        Object[] keys = fields[0].elements(keyArray);
        Object[] values = fields[1].elements(valueArray);
        if (keys == null || values == null || keys.length != values.length) {
            return null;
        }
        return cells(2 * keys.length, i -> i < keys.length ? keys[i] : values[i - keys.length]);
    }

    private Object[] row(Object value) {
        if (value instanceof Row) {
            Row row = (Row) value;
            Set<String> names = row.getFieldNames(false);
            if (names == null) {
                return row(row.getArity(), row::getField);
            }
            if (!type.names.containsAll(names)) {
                throw new Refusal("a result is not a valid " + type + ": it has the fields " + names);
            }
            return row(fields.length, i -> row.getField(type.names.get(i)));
        }
        if (value instanceof GenericRowData) {
            return row(((GenericRowData) value).getArity(), ((GenericRowData) value)::getField);
        }
        if (value instanceof RowData) {
            return row(
                    ((RowData) value).getArity(),
                    i -> RowData.createFieldGetter(
                                    FlinkTypes.toFlink(type.fields.get(i)).getLogicalType(), i)
                            .getFieldOrNull((RowData) value));
        }
        if (value instanceof GenericRecordData) {
            return row(((GenericRecordData) value).getArity(), ((GenericRecordData) value)::getField);
        }
        if (value instanceof Tuple) {
            return row(((Tuple) value).getArity(), ((Tuple) value)::getField);
        }
        if (value instanceof List) {
            return row(((List<?>) value).size(), ((List<?>) value)::get);
        }
        if (value instanceof Object[]) {
            return row(Arrays.asList((Object[]) value));
        }
        return JavaTypes.isStructure(value.getClass()) ? structure(value) : null;
    }

    private Object[] row(int arity, IntFunction<Object> field) {
        if (arity != fields.length) {
            throw new Refusal("a result is not a valid " + type + ": it has " + arity + " fields");
        }
        return cells(arity, i -> fields[i].cell(field.apply(i)));
    }

    private Object[] structure(Object value) {
        Field[] members = structures.computeIfAbsent(
                value.getClass(),
                found -> type.names.stream()
                        .map(name -> FieldUtils.getField(found, name, true))
                        .toArray(Field[]::new));
        return row(fields.length, i -> {
            try {
                if (members[i] != null) {
                    return members[i].get(value);
                }
            } catch (IllegalAccessException error) {
                throw new Refusal(Errors.explain(error));
            }
            throw new Refusal("a result is not a valid " + type + ": "
                    + value.getClass().getName() + " has no field " + type.names.get(i));
        });
    }

    private static Object[] cells(int count, IntFunction<Object> cell) {
        Object[] cells = new Object[count];
        Arrays.setAll(cells, cell);
        return cells;
    }
}
