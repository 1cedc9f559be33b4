package tailrace.host;

import java.nio.ByteBuffer;
import java.util.AbstractMap;
import java.util.AbstractSet;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Set;
import java.util.stream.Collectors;

/** The contents of a large MapView: an entry for each key, read when it is first needed in a fold. */
final class StoredMap extends AbstractMap<Object, Object> implements DataViews.Stored {
    /** Asking for one entry takes about as long as reading this many in a row. */
    private static final int ROUND_TRIP = 32;

    private final class Slot implements Map.Entry<Object, Object> {
        final byte[] keyBytes;
        /** As the daemon has it, or null. */
        final byte[] stored;

        boolean isPresent;
        private boolean isRead;
        private Object value;

        Slot(byte[] keyBytes, byte[] stored) {
            this.keyBytes = keyBytes;
            this.stored = stored;
            isPresent = stored != null;
        }

        @Override
        public Object getKey() {
            return views.readKey(keyBytes);
        }

        /** A value that can be changed in place is remembered, so that the change is saved. */
        @Override
        public Object getValue() {
            if (isPresent && !isRead) {
                value = views.readValue(stored);
                isRead = true;
                if (!isImmutable(value)) {
                    slots.putIfAbsent(ByteBuffer.wrap(keyBytes), this);
                }
            }
            return value;
        }

        @Override
        public Object setValue(Object next) {
            return set(true, next);
        }

        Object set(boolean present, Object next) {
            Object previous = getValue();
            Slot known = slots.putIfAbsent(ByteBuffer.wrap(keyBytes), this);
            if (known != null && known != this) {
                known.set(present, next);
            } else {
                size += Boolean.compare(present, isPresent);
            }
            isPresent = present;
            isRead = true;
            value = next;
            return previous;
        }
    }

    private final DataViews views;
    private final byte number;
    private final Map<ByteBuffer, Slot> slots = new HashMap<>();
    private int size;
    private int reads;
    /** Whether `slots` has every entry that counts. */
    private boolean isWhole;

    private boolean wasCleared;

    StoredMap(DataViews views, byte number, int size) {
        this.views = views;
        this.number = number;
        this.size = size;
        isWhole = size == 0;
    }

    private static boolean isImmutable(Object value) {
        return value == null
                || value instanceof String
                || value instanceof Boolean
                || value instanceof Integer
                || value instanceof Long
                || value instanceof Double;
    }

    private Slot slotOf(Object key) {
        if (!isWhole && (long) ++reads * ROUND_TRIP > size) {
            for (Iterator<Slot> all = new Cursor(); all.hasNext(); ) {
                Slot slot = all.next();
                slots.put(ByteBuffer.wrap(slot.keyBytes), slot);
            }
            isWhole = true;
        }
        byte[] bytes = views.writeKey(number, key);
        return slots.computeIfAbsent(
                ByteBuffer.wrap(bytes), unused -> new Slot(bytes, isWhole ? null : views.entries.get(bytes)));
    }

    @Override
    public byte number() {
        return number;
    }

    @Override
    public int size() {
        return size;
    }

    @Override
    public boolean containsKey(Object key) {
        return slotOf(key).isPresent;
    }

    @Override
    public Object get(Object key) {
        return slotOf(key).getValue();
    }

    @Override
    public Object put(Object key, Object value) {
        return slotOf(key).set(true, value);
    }

    @Override
    public Object remove(Object key) {
        return slotOf(key).set(false, null);
    }

    @Override
    public void clear() {
        slots.clear();
        size = 0;
        isWhole = wasCleared = true;
    }

    @Override
    public Set<Map.Entry<Object, Object>> entrySet() {
        return new AbstractSet<>() {
            @Override
            public int size() {
                return size;
            }

            @Override
            @SuppressWarnings("unchecked")
            public Iterator<Map.Entry<Object, Object>> iterator() {
                return (Iterator<Map.Entry<Object, Object>>) (Iterator<?>) new Cursor();
            }
        };
    }

    @Override
    public void flush() {
        if (wasCleared) {
            views.entries.clear(number);
        }
        for (Slot slot : slots.values()) {
            byte[] now = !slot.isPresent ? null : slot.isRead ? views.writeValue(slot.value) : slot.stored;
            if (!Arrays.equals(now, slot.stored)) {
                views.entries.set(slot.keyBytes, now);
            }
        }
    }

    /** Goes through the slots that the daemon need not be asked for, and then through its pages. */
    private final class Cursor implements Iterator<Slot> {
        private Iterator<Slot> page = slots.values().stream()
                .filter(slot -> slot.isPresent && (isWhole || slot.stored == null))
                .collect(Collectors.toList())
                .iterator();
        private byte[] from = isWhole ? null : new byte[] {number};
        private Slot last;

        @Override
        public boolean hasNext() {
            while (!page.hasNext() && from != null) {
                List<Entries.Pair> pairs = views.entries.page(from);
                from = pairs.isEmpty() ? null : Entries.after(pairs);
                page = pairs.stream()
                        .map(pair -> slots.getOrDefault(ByteBuffer.wrap(pair.key), new Slot(pair.key, pair.value)))
                        .filter(slot -> slot.isPresent)
                        .collect(Collectors.toList())
                        .iterator();
            }
            return page.hasNext();
        }

        @Override
        public Slot next() {
            if (!hasNext()) {
                throw new NoSuchElementException();
            }
            Slot slot = page.next();
            last = slots.getOrDefault(ByteBuffer.wrap(slot.keyBytes), slot);
            return last;
        }

        @Override
        public void remove() {
            last.set(false, null);
        }
    }
}
