package tailrace.host;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/**
 * Columns of cells, to and from the wire. A cell is a value in the one form that its kind has inside the host:
 *
 * <ul>
 *   <li>Long for booleans, integers, DATE, TIME and months, and Double for FLOAT and DOUBLE;
 *   <li>String for STRING, VARIANT and DECIMAL, and byte[] for BYTES;
 *   <li>long[] of seconds, nanoseconds and offset for timestamps and intervals of seconds;
 *   <li>Object[] for the elements of an ARRAY, the fields of a ROW, and the keys and then the values of a MAP.
 * </ul>
 */
final class Columns {
    private Columns() {}

    static Object[] read(Input in, SqlType type, int count) {
        if (!in.getBoolean()) {
            return readSet(in, type, count);
        }
        byte[] nulls = in.getBytes(count);
        int setCount = count;
        for (byte isNull : nulls) {
            setCount -= isNull;
        }
        Object[] set = readSet(in, type, setCount);
        Object[] cells = new Object[count];
        for (int i = 0, next = 0; i < count; i++) {
            cells[i] = nulls[i] == 0 ? set[next++] : null;
        }
        return cells;
    }

    private static Object[] readSet(Input in, SqlType type, int count) {
        Object[] cells = new Object[count];
        switch (type.kind) {
            case FLOAT:
            case DOUBLE:
                for (int i = 0; i < count; i++) {
                    cells[i] = Double.longBitsToDouble(in.getLong());
                }
                break;
            case STRING:
            case VARIANT:
            case DECIMAL:
            case BYTES:
                int[] lengths = in.getInts(count);
                for (int i = 0; i < count; i++) {
                    cells[i] = type.kind == Kind.BYTES ? in.getBytes(lengths[i]) : in.getString(lengths[i]);
                }
                break;
            case TIMESTAMP:
            case TIMESTAMP_LTZ:
            case TIMESTAMP_TZ:
            case INTERVAL_SECONDS:
                for (int i = 0; i < count; i++) {
                    cells[i] = new long[] {in.getLong(), 0, 0};
                }
                for (int part = 1; part < partCount(type); part++) {
                    for (Object cell : cells) {
                        ((long[]) cell)[part] = in.getInt();
                    }
                }
                break;
            case ARRAY:
            case MAP:
            case ROW:
                readItems(in, type, cells);
                break;
            default:
                for (int i = 0; i < count; i++) {
                    cells[i] = in.getLong();
                }
        }
        return cells;
    }

    private static int partCount(SqlType type) {
        return type.kind == Kind.TIMESTAMP_TZ ? 3 : 2;
    }

    private static void readItems(Input in, SqlType type, Object[] cells) {
        int[] lengths = type.kind == Kind.ROW ? new int[cells.length] : in.getInts(cells.length);
        if (type.kind == Kind.ROW) {
            Arrays.fill(lengths, 1);
        }
        int total = 0;
        for (int i = 0; i < cells.length; i++) {
            cells[i] = new Object[lengths[i] * type.fields.size()];
            total += lengths[i];
        }
        for (int field = 0; field < type.fields.size(); field++) {
            Object[] column = read(in, type.fields.get(field), total);
            for (int i = 0, next = 0; i < cells.length; next += lengths[i++]) {
                System.arraycopy(column, next, cells[i], field * lengths[i], lengths[i]);
            }
        }
    }

    static void write(Output out, SqlType type, Object[] cells) {
        int setCount = 0;
        for (Object cell : cells) {
            setCount += cell == null ? 0 : 1;
        }
        out.putBoolean(setCount < cells.length);
        Object[] set = cells;
        if (setCount < cells.length) {
            set = new Object[setCount];
            int next = 0;
            for (Object cell : cells) {
                out.putBoolean(cell == null);
                if (cell != null) {
                    set[next++] = cell;
                }
            }
        }
        writeSet(out, type, set);
    }

    private static void writeSet(Output out, SqlType type, Object[] cells) {
        switch (type.kind) {
            case FLOAT:
            case DOUBLE:
                for (Object cell : cells) {
                    out.putLong(Double.doubleToRawLongBits((Double) cell));
                }
                break;
            case STRING:
            case VARIANT:
            case DECIMAL:
            case BYTES:
                writeBytes(out, cells);
                break;
            case TIMESTAMP:
            case TIMESTAMP_LTZ:
            case TIMESTAMP_TZ:
            case INTERVAL_SECONDS:
                for (Object cell : cells) {
                    out.putLong(((long[]) cell)[0]);
                }
                for (int part = 1; part < partCount(type); part++) {
                    for (Object cell : cells) {
                        out.putInt((int) ((long[]) cell)[part]);
                    }
                }
                break;
            case ARRAY:
            case MAP:
                for (Object cell : cells) {
                    out.putInt(((Object[]) cell).length / type.fields.size());
                }
                writeItems(out, type, cells);
                break;
            case ROW:
                writeItems(out, type, cells);
                break;
            default:
                for (Object cell : cells) {
                    out.putLong((Long) cell);
                }
        }
    }

    private static void writeBytes(Output out, Object[] cells) {
        byte[][] encoded = new byte[cells.length][];
        for (int i = 0; i < cells.length; i++) {
            Object cell = cells[i];
            encoded[i] = cell instanceof String ? ((String) cell).getBytes(StandardCharsets.UTF_8) : (byte[]) cell;
            out.putInt(encoded[i].length);
        }
        for (byte[] bytes : encoded) {
            out.putBytes(bytes);
        }
    }

    /** A column for each field of nested cells, none of which is null. */
    static void writeItems(Output out, SqlType type, Object[] cells) {
        int width = type.fields.size();
        int total = 0;
        for (Object cell : cells) {
            total += ((Object[]) cell).length;
        }
        for (int field = 0; field < width; field++) {
            Object[] column = new Object[total / width];
            int next = 0;
            for (Object cell : cells) {
                int length = ((Object[]) cell).length / width;
                System.arraycopy(cell, field * length, column, next, length);
                next += length;
            }
            write(out, type.fields.get(field), column);
        }
    }
}
