package tailrace.host;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.Serializer;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.flink.table.api.dataview.ListView;
import org.apache.flink.table.api.dataview.MapView;

/**
 * The fields of an accumulator that are a MapView or a ListView. A small one is saved with the accumulator. Once it is
 * large, its contents move to the group's entries, under the field's number, and the accumulator keeps only its size.
 */
final class DataViews {
    private static final int LARGE = 1024;
    private static final int FIELD_LIMIT = 256;

    /** A map or a list whose contents are entries. */
    interface Stored {
        byte number();

        int size();

        /** Writes what has changed. */
        void flush();
    }

    private final List<Field> fields;
    /** Equal keys must give equal bytes, whichever of their parts are one object. */
    private final Kryo keys;

    private final Kryo values;
    private final Output buffer = new Output(256, -1);
    /** What the present group's accumulator had when it was loaded. */
    private final List<Stored> loaded = new ArrayList<>();

    Entries entries;

    DataViews(Class<?> accumulatorClass) {
        fields = fieldsOf(accumulatorClass);
        fields.forEach(field -> field.setAccessible(true));
        keys = Accumulators.newKryo(accumulatorClass);
        keys.setReferences(false);
        values = Accumulators.newKryo(accumulatorClass);
    }

    static List<Field> fieldsOf(Class<?> accumulatorClass) {
        return FieldUtils.getAllFieldsList(accumulatorClass).stream()
                .filter(field -> field.getType() == MapView.class || field.getType() == ListView.class)
                .filter(field -> (field.getModifiers() & (Modifier.STATIC | Modifier.TRANSIENT)) == 0)
                .sorted(Comparator.comparing(Field::getName))
                .limit(FIELD_LIMIT)
                .collect(Collectors.toList());
    }

    void begin(int group) {
        loaded.clear();
        if (entries != null) {
            entries.begin(group);
        }
    }

    void drop() {
        if (entries != null) {
            entries.drop();
        }
    }

    /** Brings the entries up to date with an accumulator that is about to be saved. */
    @SuppressWarnings("unchecked")
    void flush(Object accumulator) throws IllegalAccessException {
        if (entries == null) {
            return;
        }
        List<Stored> kept = new ArrayList<>();
        for (int i = 0; i < fields.size(); i++) {
            Object view = fields.get(i).get(accumulator);
            Object contents = contentsOf(view);
            if (contents instanceof Stored && ((Stored) contents).number() == (byte) i) {
                kept.add((Stored) contents);
            } else if (contents instanceof StoredMap) {
                ((MapView<Object, Object>) view).setMap(new HashMap<>((StoredMap) contents));
            } else if (contents instanceof StoredList) {
                ((ListView<Object>) view).setList(new ArrayList<>((StoredList) contents));
            }
        }
        for (Stored stored : loaded) {
            if (kept.stream().noneMatch(each -> each == stored)) {
                entries.clear(stored.number());
            }
        }
        kept.forEach(Stored::flush);
        for (int i = 0; i < fields.size(); i++) {
            moveIfLarge(fields.get(i).get(accumulator), (byte) i);
        }
    }

    private static Object contentsOf(Object view) {
        if (view instanceof MapView) {
            return ((MapView<?, ?>) view).getMap();
        }
        return view == null ? null : ((ListView<?>) view).getList();
    }

    /** A map of another class, such as a TreeMap that the function set, stays as it is, since its order may matter. */
    @SuppressWarnings("unchecked")
    private void moveIfLarge(Object view, byte number) {
        Object contents = contentsOf(view);
        if (contents != null && contents.getClass() == HashMap.class && ((Map<?, ?>) contents).size() > LARGE) {
            StoredMap map = new StoredMap(this, number, 0);
            map.putAll((Map<?, ?>) contents);
            map.flush();
            ((MapView<Object, Object>) view).setMap(map);
        } else if (contents instanceof ArrayList && ((List<?>) contents).size() > LARGE) {
            StoredList list = new StoredList(this, number, 0);
            list.addAll((List<?>) contents);
            list.flush();
            ((ListView<Object>) view).setList(list);
        }
    }

    byte[] writeKey(byte number, Object key) {
        buffer.reset();
        buffer.writeByte(number);
        keys.writeClassAndObject(buffer, key);
        return buffer.toBytes();
    }

    Object readKey(byte[] bytes) {
        return keys.readClassAndObject(new Input(bytes, 1, bytes.length - 1));
    }

    byte[] writeValue(Object value) {
        buffer.reset();
        values.writeClassAndObject(buffer, value);
        return buffer.toBytes();
    }

    Object readValue(byte[] bytes) {
        return values.readClassAndObject(new Input(bytes));
    }

    /** How a stored map or list is saved in its accumulator. */
    final class Reference extends Serializer<Stored> {
        @Override
        public void write(Kryo kryo, Output output, Stored stored) {
            output.writeByte(stored.number());
            output.writeInt(stored.size());
        }

        @Override
        public Stored read(Kryo kryo, Input input, Class<? extends Stored> type) {
            Stored stored = type == StoredMap.class
                    ? new StoredMap(DataViews.this, input.readByte(), input.readInt())
                    : new StoredList(DataViews.this, input.readByte(), input.readInt());
            loaded.add(stored);
            return stored;
        }
    }
}
