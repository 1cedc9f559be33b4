package tailrace.host;

import java.nio.ByteBuffer;
import java.util.AbstractList;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The contents of a large ListView: entries that each hold a run of elements, under the index of its first. Adding at
 * the end reads nothing. Anything else reads the whole list, once in a fold.
 */
final class StoredList extends AbstractList<Object> implements DataViews.Stored {
    private static final int RUN = 256;

    private final DataViews views;
    private final byte number;
    /** The entries that have been read, by their keys. */
    private final Map<ByteBuffer, byte[]> runs = new HashMap<>();
    /** The list from index `unread` on. */
    private final List<Object> known = new ArrayList<>();

    private int unread;
    private boolean wasCleared;

    StoredList(DataViews views, byte number, int size) {
        this.views = views;
        this.number = number;
        unread = size;
    }

    private List<Object> whole() {
        if (unread > 0) {
            List<Object> earlier = new ArrayList<>(unread);
            List<Entries.Pair> page = views.entries.page(new byte[] {number});
            for (; !page.isEmpty(); page = views.entries.page(Entries.after(page))) {
                for (Entries.Pair run : page) {
                    runs.put(ByteBuffer.wrap(run.key), run.value);
                    earlier.addAll((List<?>) views.readValue(run.value));
                }
            }
            known.addAll(0, earlier);
            unread = 0;
        }
        return known;
    }

    @Override
    public byte number() {
        return number;
    }

    @Override
    public int size() {
        return unread + known.size();
    }

    @Override
    public Object get(int index) {
        return whole().get(index);
    }

    @Override
    public Object set(int index, Object element) {
        return whole().set(index, element);
    }

    @Override
    public void add(int index, Object element) {
        if (index == size()) {
            known.add(element);
        } else {
            whole().add(index, element);
        }
    }

    @Override
    public Object remove(int index) {
        return whole().remove(index);
    }

    @Override
    public void clear() {
        wasCleared |= unread > 0;
        unread = 0;
        known.clear();
    }

    @Override
    public void flush() {
        if (wasCleared) {
            views.entries.clear(number);
        }
        for (int start = 0; start < known.size(); start += RUN) {
            byte[] key = ByteBuffer.allocate(1 + Integer.BYTES)
                    .put(number)
                    .putInt(unread + start)
                    .array();
            byte[] run = views.writeValue(new ArrayList<>(known.subList(start, Math.min(start + RUN, known.size()))));
            if (!Arrays.equals(run, runs.remove(ByteBuffer.wrap(key)))) {
                views.entries.set(key, run);
            }
        }
        runs.keySet().forEach(key -> views.entries.set(key.array(), null));
    }
}
