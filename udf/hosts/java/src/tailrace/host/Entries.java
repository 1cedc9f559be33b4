package tailrace.host;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntConsumer;

/**
 * The entries that the daemon stores for the groups of one fold. Reads see them as they were before the fold. Writes are
 * collected, and go back with the reply.
 */
final class Entries {
    private static final int READ = 3;
    private static final Output QUESTION = new Output();

    /** A key with its value, or with null where it is to be removed. */
    static final class Pair {
        final int group;
        final byte[] key;
        final byte[] value;

        Pair(int group, byte[] key, byte[] value) {
            this.group = group;
            this.key = key;
            this.value = value;
        }
    }

    /** Sends a question to the daemon, and gives its answer. */
    interface Daemon {
        Input ask(Output question);
    }

    private final Daemon daemon;
    private final IntConsumer resume;
    private final List<Pair> writes = new ArrayList<>();
    private int group;
    private int groupStart;

    /** `resume` tells the daemon again which group the worker is on. */
    Entries(Daemon daemon, IntConsumer resume) {
        this.daemon = daemon;
        this.resume = resume;
    }

    void begin(int index) {
        group = index;
        groupStart = writes.size();
    }

    /** Forgets the present group's writes. */
    void drop() {
        writes.subList(groupStart, writes.size()).clear();
    }

    /** Null if there is none. */
    byte[] get(byte[] key) {
        List<Pair> found = read(key, 0);
        return found.isEmpty() ? null : found.get(0).value;
    }

    /** The next few entries from this key on, of those that share its first byte. */
    List<Pair> page(byte[] from) {
        return read(from, 1);
    }

    private List<Pair> read(byte[] key, int scans) {
        QUESTION.begin(READ);
        QUESTION.putInt(group);
        QUESTION.putByte(scans);
        QUESTION.putBlob(key);
        Input answer = daemon.ask(QUESTION);
        resume.accept(group);
        if (!answer.getBoolean()) {
            throw new Refusal("its entries cannot be read");
        }
        List<Pair> found = new ArrayList<>();
        while (answer.getBoolean()) {
            found.add(new Pair(group, answer.getBytes(answer.getInt()), answer.getBytes(answer.getInt())));
        }
        return found;
    }

    void set(byte[] key, byte[] value) {
        writes.add(new Pair(group, key, value));
    }

    /** Removes every entry whose key starts with this byte, before the writes that follow. */
    void clear(byte view) {
        for (List<Pair> page = page(new byte[] {view}); !page.isEmpty(); page = page(after(page))) {
            page.forEach(pair -> set(pair.key, null));
        }
    }

    /** The first key that can follow a page. */
    static byte[] after(List<Pair> page) {
        byte[] last = page.get(page.size() - 1).key;
        return Arrays.copyOf(last, last.length + 1);
    }

    void send(Output out) {
        out.putInt(writes.size());
        for (Pair write : writes) {
            out.putInt(write.group);
            out.putBlob(write.key);
            out.putBoolean(write.value != null);
            if (write.value != null) {
                out.putBlob(write.value);
            }
        }
    }
}
