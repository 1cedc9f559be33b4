package tailrace.host;

import java.io.IOException;
import java.math.BigDecimal;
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
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import org.apache.flink.cdc.common.data.DateData;
import org.apache.flink.cdc.common.data.LocalZonedTimestampData;
import org.apache.flink.cdc.common.data.TimeData;
import org.apache.flink.cdc.common.data.ZonedTimestampData;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.types.variant.BinaryVariantInternalBuilder;
import org.apache.flink.types.variant.Variant;

/** The Java classes that a cell of each plain kind can be read as. */
final class Readings {
    /** Where a class is the natural one for its kind. */
    enum Use {
        /** Anywhere. The first for a kind is also what a parameter of type Object gets. */
        PLAIN,
        /** Inside Flink's ArrayData, MapData and RowData. */
        FLINK,
        /** Inside Flink CDC's ArrayData, MapData and RecordData. */
        CDC,
        /** Only where type inference asks for it. */
        BRIDGED
    }

    static final class Reading {
        final Class<?> javaClass;
        final Use use;
        final Function<Object, Object> read;

        private Reading(Class<?> javaClass, Use use, Function<Object, Object> read) {
            this.javaClass = javaClass;
            this.use = use;
            this.read = read;
        }

        /** A number that stands for a date, say: no overload should be chosen for it unasked. */
        boolean isDisguise() {
            return use != Use.PLAIN && !javaClass.getName().startsWith("org.apache.flink.");
        }
    }

    private final List<Reading> all = new ArrayList<>();

    private Readings() {}

    private <T> void add(Class<T> javaClass, Use use, Function<Object, T> read) {
        all.add(new Reading(javaClass, use, read::apply));
    }

    static List<Reading> of(SqlType type) {
        Readings readings = new Readings();
        readings.addNumbers(type);
        readings.addTexts(type.kind);
        readings.addMoments(type.kind);
        return readings.all;
    }

    /** The class that stands for the type in that family's containers. */
    static Class<?> internalClass(SqlType type, Use family) {
        boolean flink = family == Use.FLINK;
        switch (type.kind) {
            case ARRAY:
                return flink
                        ? org.apache.flink.table.data.ArrayData.class
                        : org.apache.flink.cdc.common.data.ArrayData.class;
            case MAP:
                return flink
                        ? org.apache.flink.table.data.MapData.class
                        : org.apache.flink.cdc.common.data.MapData.class;
            case ROW:
                return flink
                        ? org.apache.flink.table.data.RowData.class
                        : org.apache.flink.cdc.common.data.RecordData.class;
            default:
                for (Reading reading : of(type)) {
                    if (reading.use == family) {
                        return reading.javaClass;
                    }
                }
                return Object.class;
        }
    }

    private void addNumbers(SqlType type) {
        switch (type.kind) {
            case BOOLEAN:
                add(Boolean.class, Use.PLAIN, cell -> (Long) cell != 0);
                break;
            case TINYINT:
                add(Byte.class, Use.PLAIN, cell -> ((Long) cell).byteValue());
                break;
            case SMALLINT:
                add(Short.class, Use.PLAIN, cell -> ((Long) cell).shortValue());
                break;
            case INT:
                add(Integer.class, Use.PLAIN, cell -> ((Long) cell).intValue());
                break;
            case BIGINT:
                add(Long.class, Use.PLAIN, cell -> (Long) cell);
                break;
            case FLOAT:
                add(Float.class, Use.PLAIN, cell -> ((Double) cell).floatValue());
                break;
            case DOUBLE:
                add(Double.class, Use.PLAIN, cell -> (Double) cell);
                break;
            case DECIMAL:
                add(BigDecimal.class, Use.PLAIN, cell -> new BigDecimal((String) cell));
                add(DecimalData.class, Use.FLINK, cell -> {
                    BigDecimal number = new BigDecimal((String) cell);
                    return DecimalData.fromBigDecimal(number, precision(type), number.scale());
                });
                add(org.apache.flink.cdc.common.data.DecimalData.class, Use.CDC, cell -> {
                    BigDecimal number = new BigDecimal((String) cell);
                    return org.apache.flink.cdc.common.data.DecimalData.fromBigDecimal(
                            number, precision(type), number.scale());
                });
                break;
            default:
        }
    }

    private static int precision(SqlType decimal) {
        return decimal.precision == SqlType.UNBOUNDED ? 38 : decimal.precision;
    }

    private void addTexts(Kind kind) {
        switch (kind) {
            case STRING:
                add(String.class, Use.PLAIN, cell -> (String) cell);
                add(StringData.class, Use.FLINK, cell -> StringData.fromString((String) cell));
                add(
                        org.apache.flink.cdc.common.data.StringData.class,
                        Use.CDC,
                        cell -> org.apache.flink.cdc.common.data.binary.BinaryStringData.fromString((String) cell));
                add(byte[].class, Use.BRIDGED, cell -> ((String) cell).getBytes(StandardCharsets.UTF_8));
                break;
            case BYTES:
                add(byte[].class, Use.PLAIN, cell -> (byte[]) cell);
                break;
            case VARIANT:
                add(org.apache.flink.cdc.common.types.variant.Variant.class, Use.PLAIN, Readings::cdcVariant);
                add(Variant.class, Use.FLINK, Readings::flinkVariant);
                break;
            default:
        }
    }

    private static org.apache.flink.cdc.common.types.variant.Variant cdcVariant(Object cell) {
        try {
            return org.apache.flink.cdc.common.types.variant.BinaryVariantInternalBuilder.parseJson(
                    (String) cell, true);
        } catch (IOException notJson) {
            throw new Refusal("an argument for a Variant is not JSON");
        }
    }

    private static Variant flinkVariant(Object cell) {
        try {
            return BinaryVariantInternalBuilder.parseJson((String) cell, true);
        } catch (IOException notJson) {
            throw new Refusal("an argument for a Variant is not JSON");
        }
    }

    private void addMoments(Kind kind) {
        switch (kind) {
            case DATE:
                add(LocalDate.class, Use.PLAIN, Moments::date);
                add(Date.class, Use.PLAIN, cell -> Date.valueOf(Moments.date(cell)));
                add(Integer.class, Use.FLINK, cell -> Math.toIntExact((Long) cell));
                add(DateData.class, Use.CDC, cell -> DateData.fromEpochDay(Math.toIntExact((Long) cell)));
                break;
            case TIME:
                add(LocalTime.class, Use.PLAIN, Moments::time);
                add(Time.class, Use.PLAIN, cell -> Time.valueOf(Moments.time(cell)));
                add(Integer.class, Use.FLINK, cell -> (int) ((Long) cell / 1_000_000));
                add(TimeData.class, Use.CDC, cell -> TimeData.fromNanoOfDay((Long) cell));
                add(Long.class, Use.BRIDGED, cell -> (Long) cell);
                break;
            case TIMESTAMP:
                add(LocalDateTime.class, Use.PLAIN, Moments::timestamp);
                add(Timestamp.class, Use.PLAIN, cell -> Timestamp.valueOf(Moments.timestamp(cell)));
                add(TimestampData.class, Use.FLINK, cell -> TimestampData.fromInstant(Moments.instant(cell)));
                add(
                        org.apache.flink.cdc.common.data.TimestampData.class,
                        Use.CDC,
                        cell -> org.apache.flink.cdc.common.data.TimestampData.fromLocalDateTime(
                                Moments.timestamp(cell)));
                break;
            case TIMESTAMP_LTZ:
                add(Instant.class, Use.PLAIN, Moments::instant);
                add(Timestamp.class, Use.PLAIN, cell -> Timestamp.from(Moments.instant(cell)));
                add(ZonedDateTime.class, Use.PLAIN, cell -> Moments.zoned(cell).toZonedDateTime());
                add(OffsetDateTime.class, Use.PLAIN, Moments::zoned);
                add(TimestampData.class, Use.FLINK, cell -> TimestampData.fromInstant(Moments.instant(cell)));
                add(
                        LocalZonedTimestampData.class,
                        Use.CDC,
                        cell -> LocalZonedTimestampData.fromInstant(Moments.instant(cell)));
                add(Long.class, Use.BRIDGED, cell -> Moments.instant(cell).toEpochMilli());
                add(
                        Integer.class,
                        Use.BRIDGED,
                        cell -> Math.toIntExact(Moments.instant(cell).getEpochSecond()));
                break;
            case TIMESTAMP_TZ:
                add(ZonedDateTime.class, Use.PLAIN, cell -> Moments.zoned(cell).toZonedDateTime());
                add(OffsetDateTime.class, Use.PLAIN, Moments::zoned);
                add(
                        ZonedTimestampData.class,
                        Use.CDC,
                        cell -> ZonedTimestampData.fromOffsetDateTime(Moments.zoned(cell)));
                break;
            case INTERVAL_MONTHS:
                add(Period.class, Use.PLAIN, cell -> Period.ofMonths(Math.toIntExact((Long) cell)));
                add(Integer.class, Use.FLINK, cell -> Math.toIntExact((Long) cell));
                break;
            case INTERVAL_SECONDS:
                add(Duration.class, Use.PLAIN, Readings::duration);
                add(Long.class, Use.FLINK, cell -> duration(cell).toMillis());
                break;
            default:
        }
    }

    private static Duration duration(Object cell) {
        return Duration.ofSeconds(((long[]) cell)[0], ((long[]) cell)[1]);
    }
}
