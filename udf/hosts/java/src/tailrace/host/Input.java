package tailrace.host;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/** A request that is being read. */
final class Input {
    private final ByteBuffer bytes;

    Input(byte[] frame, int length) {
        bytes = ByteBuffer.wrap(frame, 0, length).order(ByteOrder.nativeOrder());
    }

    int getByte() {
        return bytes.get();
    }

    boolean getBoolean() {
        return bytes.get() != 0;
    }

    int getInt() {
        return bytes.getInt();
    }

    long getLong() {
        return bytes.getLong();
    }

    int[] getInts(int count) {
        int[] numbers = new int[count];
        bytes.asIntBuffer().get(numbers);
        bytes.position(bytes.position() + count * Integer.BYTES);
        return numbers;
    }

    byte[] getBytes(int length) {
        byte[] copy = new byte[length];
        bytes.get(copy);
        return copy;
    }

    String getString() {
        return getString(getInt());
    }

    String getString(int length) {
        String text = new String(bytes.array(), bytes.position(), length, StandardCharsets.UTF_8);
        bytes.position(bytes.position() + length);
        return text;
    }

    Map<Integer, String> getFailures() {
        Map<Integer, String> failures = new HashMap<>();
        for (int left = getInt(); left > 0; left--) {
            failures.put(getInt(), getString());
        }
        return failures;
    }
}
