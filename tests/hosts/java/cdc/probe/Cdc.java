package probe;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.ZonedDateTime;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.flink.cdc.common.types.DataType;
import org.apache.flink.cdc.common.types.DataTypes;
import org.apache.flink.cdc.common.udf.UserDefinedFunction;

/** Functions for every release of Flink CDC's API. */
public final class Cdc {
    private Cdc() {}

    public static class AddOne implements UserDefinedFunction {
        @Override
        public DataType getReturnType() {
            return DataTypes.INT();
        }

        public Object eval(Integer number) {
            return number + 1;
        }
    }

    public static class Which implements UserDefinedFunction {
        public String eval(Integer value) { return "Integer " + value; }
        public String eval(Long value) { return "Long " + value; }
        public String eval(Double value) { return "Double " + value; }
        public String eval(String value) { return "String " + value; }
        public String eval(Object value) { return "Object " + value; }
        public String eval(String first, Object... rest) { return first + Arrays.toString(rest); }
        public String eval(boolean flag, int... rest) { return flag + Arrays.toString(rest); }
    }

    public static class ClassOf implements UserDefinedFunction {
        public String eval(Object value) {
            return value instanceof List ? "List" : value instanceof Map ? "Map" : value.getClass().getSimpleName();
        }
    }

    public static class Same implements UserDefinedFunction {
        public Boolean eval(Boolean value) { return value; }
        public Byte eval(Byte value) { return value; }
        public Short eval(Short value) { return value; }
        public Integer eval(Integer value) { return value; }
        public Long eval(Long value) { return value; }
        public Float eval(Float value) { return value; }
        public Double eval(Double value) { return value; }
        public BigDecimal eval(BigDecimal value) { return value; }
        public String eval(String value) { return value; }
        public byte[] eval(byte[] value) { return value; }
        public LocalDate eval(LocalDate value) { return value; }
        public LocalTime eval(LocalTime value) { return value; }
        public LocalDateTime eval(LocalDateTime value) { return value; }
        public Instant eval(Instant value) { return value; }
        public ZonedDateTime eval(ZonedDateTime value) { return value; }
        public List<List<Integer>> eval(List<List<Integer>> value) { return value; }
        public Map<String, BigDecimal> eval(Map<String, BigDecimal> value) { return value; }
    }

    /** Its type comes from `return-type`. */
    public static class Any implements UserDefinedFunction {
        public Object eval(Object value) {
            return value;
        }
    }

    public static class Pair implements UserDefinedFunction {
        @Override
        public DataType getReturnType() {
            return DataTypes.ROW(
                    DataTypes.FIELD("n", DataTypes.DECIMAL(5, 2)), DataTypes.FIELD("s", DataTypes.VARCHAR(9)));
        }

        public List<Object> eval(int number) {
            return Arrays.asList(new BigDecimal(number).movePointLeft(3), null);
        }
    }

    public static class Counter implements UserDefinedFunction {
        private Integer count;

        @Override
        public void open() {
            count = 0;
            System.out.println("counter opened");
        }

        public int eval() {
            return ++count;
        }

        @Override
        public void close() {
            System.out.println("counter closed at " + count);
        }
    }

    public static class Noisy implements UserDefinedFunction {
        public int eval(int number) throws IOException {
            System.out.print("\0\0\0\1 on stdout " + number + "\n");
            System.err.println("on stderr " + System.in.read());
            new FileOutputStream(FileDescriptor.out).write(new byte[] {'r', 'a', 'w', (byte) 0xff, '\n'});
            return number;
        }
    }

    public static class Throws implements UserDefinedFunction {
        public int eval(int number) {
            try {
                return parse(number == 2 ? "two" : "1");
            } catch (NumberFormatException error) {
                throw new IllegalStateException("no luck", error);
            }
        }

        private static int parse(String text) {
            return Integer.parseInt(text);
        }
    }

    /** Dies or hangs on one id, as often as the file has bytes less than `times`. */
    public static class Fragile implements UserDefinedFunction {
        public int eval(int id, int fatal, String how, int times) throws Exception {
            Path record = Path.of("attempts");
            if (id == fatal && (!Files.exists(record) || Files.size(record) < times)) {
                Files.writeString(record, "x", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
                if (how.equals("die")) {
                    Runtime.getRuntime().halt(7);
                }
                Process child = new ProcessBuilder("sleep", "1000").start();
                System.out.println("hanging as " + ProcessHandle.current().pid() + " with " + child.pid());
                Thread.sleep(Long.MAX_VALUE);
            }
            return id * 10;
        }
    }

    public static class Scaled implements UserDefinedFunction {
        private final String text;

        public Scaled(int factor, String unit, Thread.State state) {
            text = factor * 2 + unit + state;
        }

        public Scaled(String one, String two, String three) {
            text = "strings";
        }

        public String eval() {
            return text;
        }
    }

    public static class NoEval implements UserDefinedFunction {
        int eval(int number) {
            return number;
        }
    }

    public static class CannotOpen implements UserDefinedFunction {
        @Override
        public void open() throws IOException {
            throw new IOException("no such model");
        }

        public int eval(int number) {
            return number;
        }
    }

    public static class NeedsHelper extends Helper implements UserDefinedFunction {}

    public static class Helper {
        public int eval(int number) {
            return number;
        }
    }
}
