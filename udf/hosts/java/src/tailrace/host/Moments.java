package tailrace.host;

import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;

/** Cells of dates and times. PostgreSQL's infinities are each class's MAX and MIN, in both directions. */
final class Moments {
    private static final long INFINITY = Long.MAX_VALUE;
    private static final long MINUS_INFINITY = Long.MIN_VALUE;
    private static final long NANOS_PER_DAY = 86_400_000_000_000L;

    private Moments() {}

    static LocalDate date(Object cell) {
        long days = (Long) cell;
        return days == INFINITY ? LocalDate.MAX : days == MINUS_INFINITY ? LocalDate.MIN : LocalDate.ofEpochDay(days);
    }

    static Long cell(LocalDate date) {
        return date.equals(LocalDate.MAX) ? INFINITY : date.equals(LocalDate.MIN) ? MINUS_INFINITY : date.toEpochDay();
    }

    static LocalTime time(Object cell) {
        if ((Long) cell == NANOS_PER_DAY) {
            throw new Refusal("Java cannot hold the TIME 24:00");
        }
        return LocalTime.ofNanoOfDay((Long) cell);
    }

    static LocalDateTime timestamp(Object cell) {
        long[] parts = (long[]) cell;
        if (parts[0] == INFINITY || parts[0] == MINUS_INFINITY) {
            return parts[0] == INFINITY ? LocalDateTime.MAX : LocalDateTime.MIN;
        }
        return LocalDateTime.ofEpochSecond(parts[0], (int) parts[1], ZoneOffset.UTC);
    }

    static long[] cell(LocalDateTime timestamp) {
        if (timestamp.equals(LocalDateTime.MAX) || timestamp.equals(LocalDateTime.MIN)) {
            return infinity(timestamp.equals(LocalDateTime.MAX));
        }
        return new long[] {timestamp.toEpochSecond(ZoneOffset.UTC), timestamp.getNano(), 0};
    }

    static Instant instant(Object cell) {
        long[] parts = (long[]) cell;
        if (parts[0] == INFINITY || parts[0] == MINUS_INFINITY) {
            return parts[0] == INFINITY ? Instant.MAX : Instant.MIN;
        }
        return Instant.ofEpochSecond(parts[0], parts[1]);
    }

    static long[] cell(Instant instant) {
        if (instant.equals(Instant.MAX) || instant.equals(Instant.MIN)) {
            return infinity(instant.equals(Instant.MAX));
        }
        return new long[] {instant.getEpochSecond(), instant.getNano(), 0};
    }

    static OffsetDateTime zoned(Object cell) {
        return instant(cell).atOffset(ZoneOffset.ofTotalSeconds((int) ((long[]) cell)[2]));
    }

    static long[] cell(OffsetDateTime zoned) {
        return new long[] {
            zoned.toEpochSecond(), zoned.getNano(), zoned.getOffset().getTotalSeconds()
        };
    }

    private static long[] infinity(boolean positive) {
        return new long[] {positive ? INFINITY : MINUS_INFINITY, 0, 0};
    }
}
