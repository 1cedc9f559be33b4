package tailrace.host;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.KryoException;
import com.esotericsoftware.kryo.Serializer;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import com.esotericsoftware.kryo.util.DefaultInstantiatorStrategy;
import java.io.ObjectStreamClass;
import java.lang.reflect.Field;
import java.lang.reflect.GenericArrayType;
import java.lang.reflect.Modifier;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.TreeSet;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.flink.table.api.dataview.ListView;
import org.apache.flink.table.api.dataview.MapView;
import org.apache.flink.table.data.StringData;
import org.objenesis.strategy.StdInstantiatorStrategy;

/** The stored form of accumulators: a version byte, and then the object field by field, as Kryo writes it. */
final class Accumulators {
    /** Covers Kryo's own format and the numbers that classes are given below. Format 1 had no stored views. */
    private static final int FORMAT = 2;

    private static final int FIRST_CLASS_NUMBER = 32;
    private static final int FIRST_VIEW_NUMBER = 48;

    static final class State {
        final Object accumulator;
        /** The cells that an incremental table aggregate has emitted and not retracted; else null. */
        final List<?> rows;

        State(Object accumulator, List<?> rows) {
            this.accumulator = accumulator;
            this.rows = rows;
        }
    }

    private final Kryo kryo;
    private final Output buffer = new Output(256, -1);

    Accumulators(Class<?> accumulatorClass, DataViews views) {
        kryo = newKryo(accumulatorClass);
        kryo.register(StoredMap.class, views.new Reference(), FIRST_VIEW_NUMBER);
        kryo.register(StoredList.class, views.new Reference(), FIRST_VIEW_NUMBER + 1);
    }

    static Kryo newKryo(Class<?> accumulatorClass) {
        Kryo kryo = new Kryo();
        kryo.setRegistrationRequired(false);
        kryo.setReferences(true);
        kryo.setClassLoader(Thread.currentThread().getContextClassLoader());
        kryo.setInstantiatorStrategy(new DefaultInstantiatorStrategy(new StdInstantiatorStrategy()));
        kryo.addDefaultSerializer(StringData.class, new StringDataSerializer());
        int number = FIRST_CLASS_NUMBER;
        for (Class<?> type : List.of(ArrayList.class, HashMap.class, TreeMap.class, ListView.class, MapView.class)) {
            kryo.register(type, number++);
        }
        kryo.register(accumulatorClass, number);
        return kryo;
    }

    byte[] save(State state) {
        buffer.reset();
        buffer.writeByte(FORMAT);
        try {
            kryo.writeClassAndObject(buffer, state.accumulator);
            kryo.writeClassAndObject(buffer, state.rows);
        } catch (KryoException | IllegalArgumentException error) {
            throw new Refusal("its accumulator cannot be saved: " + error.getMessage());
        }
        return buffer.toBytes();
    }

    State load(byte[] bytes) {
        if (bytes[0] > FORMAT) {
            throw new Refusal("its accumulator was saved by a newer release of tailrace");
        }
        Input input = new Input(bytes, 1, bytes.length - 1);
        try {
            return new State(kryo.readClassAndObject(input), (List<?>) kryo.readClassAndObject(input));
        } catch (KryoException error) {
            throw new Refusal("its accumulator cannot be loaded: " + error.getMessage());
        }
    }

    /** Changes with the fields of the accumulator's classes, and with a serialVersionUID that the function declares. */
    static int version(Class<?> function, Type accumulator) {
        Map<String, String> layouts = new TreeMap<>();
        addLayouts(accumulator, layouts);
        boolean isDeclared = FieldUtils.getDeclaredField(function, "serialVersionUID", true) != null;
        long declared = isDeclared ? ObjectStreamClass.lookup(function).getSerialVersionUID() : 0;
        return (declared + " " + accumulator.getTypeName() + layouts).hashCode();
    }

    private static void addLayouts(Type type, Map<String, String> layouts) {
        if (type instanceof ParameterizedType) {
            for (Type argument : ((ParameterizedType) type).getActualTypeArguments()) {
                addLayouts(argument, layouts);
            }
        }
        Class<?> erased = JavaTypes.erase(type);
        if (type instanceof GenericArrayType || erased.isArray()) {
            addLayouts(JavaTypes.component(type), layouts);
        } else if (erased.getClassLoader() instanceof UserClassLoader
                && layouts.putIfAbsent(erased.getName(), "") == null) {
            TreeSet<String> fields = new TreeSet<>();
            for (Field field : FieldUtils.getAllFields(erased)) {
                boolean isSaved =
                        !Modifier.isStatic(field.getModifiers()) && !Modifier.isTransient(field.getModifiers());
                if (isSaved && !field.isSynthetic() && field.getDeclaringClass().getClassLoader() != null) {
                    fields.add(field.getName() + " " + field.getGenericType().getTypeName());
                    addLayouts(field.getGenericType(), layouts);
                }
            }
            /* Kryo stores a constant of an enum by its place. */
            List<String> constants = new ArrayList<>();
            for (Object constant : erased.isEnum() ? erased.getEnumConstants() : new Object[0]) {
                constants.add(((Enum<?>) constant).name());
            }
            layouts.put(erased.getName(), fields.toString() + constants);
        }
    }

    /** Its fields hold an address in memory. */
    private static final class StringDataSerializer extends Serializer<StringData> {
        @Override
        public void write(Kryo kryo, Output output, StringData text) {
            output.writeString(text.toString());
        }

        @Override
        public StringData read(Kryo kryo, Input input, Class<? extends StringData> type) {
            return StringData.fromString(input.readString());
        }
    }
}
