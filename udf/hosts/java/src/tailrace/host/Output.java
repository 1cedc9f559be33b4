package tailrace.host;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Map;

/** A reply that is being written. */
final class Output {
    private static final int FRAME_LIMIT = 1 << 30;

    private ByteBuffer bytes = ByteBuffer.allocate(1 << 16).order(ByteOrder.nativeOrder());

    /** Starts over, with room for the length. */
    void begin(int outcome) {
        bytes.clear();
        putInt(0);
        putByte(outcome);
    }

    void send(OutputStream stream) throws IOException {
        bytes.putInt(0, bytes.position() - Integer.BYTES);
        stream.write(bytes.array(), 0, bytes.position());
    }

    private ByteBuffer room(int more) {
        if (more > bytes.remaining()) {
            long needed = (long) bytes.position() + more;
            if (needed > FRAME_LIMIT) {
                throw new Refusal("the results of one batch take more than 1 GiB");
            }
            int capacity = (int) Math.min(FRAME_LIMIT, Math.max(needed, 2L * bytes.capacity()));
            bytes = ByteBuffer.allocate(capacity).order(ByteOrder.nativeOrder()).put(bytes.flip());
        }
        return bytes;
    }

    void putByte(int number) {
        room(1).put((byte) number);
    }

    void putBoolean(boolean flag) {
        putByte(flag ? 1 : 0);
    }

    void putInt(int number) {
        room(Integer.BYTES).putInt(number);
    }

    void putLong(long number) {
        room(Long.BYTES).putLong(number);
    }

    void putBytes(byte[] more) {
        room(more.length).put(more);
    }

    void putString(String text) {
        putBlob(text.getBytes(StandardCharsets.UTF_8));
    }

    void putBlob(byte[] blob) {
        putInt(blob.length);
        putBytes(blob);
    }

    void putFailures(Map<Integer, String> failures) {
        putInt(failures.size());
        failures.forEach((index, message) -> {
            putInt(index);
            putString(message);
        });
    }
}
