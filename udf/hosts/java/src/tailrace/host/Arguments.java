package tailrace.host;

import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.GenericArrayType;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.IntFunction;
import org.apache.commons.lang3.ClassUtils;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.flink.cdc.common.data.GenericRecordData;
import org.apache.flink.table.data.GenericArrayData;
import org.apache.flink.table.data.GenericMapData;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.types.DataType;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;
import org.apache.flink.types.RowUtils;
import tailrace.host.Readings.Reading;
import tailrace.host.Readings.Use;

/** Whether and how an argument of an SQL type reaches a parameter of a Java type. */
final class Arguments {
    private static final int UNBOXING = 1;
    private static final int LESS_USUAL_CLASS = 2;
    private static final int WIDENING = 20;
    private static final int AGAINST_HINT = 500;
    private static final int SUPERTYPE = 1000;
    private static final int OBJECT = 2000;

    private static final List<Kind> NUMBERS =
            List.of(Kind.TINYINT, Kind.SMALLINT, Kind.INT, Kind.BIGINT, Kind.DECIMAL, Kind.FLOAT, Kind.DOUBLE);

    static final class Fit {
        /** What the daemon casts the argument to. */
        final SqlType type;

        final int cost;
        private final Function<Object, Object> convert;

        private Fit(SqlType type, int cost, Function<Object, Object> convert) {
            this.type = type;
            this.cost = cost;
            this.convert = convert;
        }

        Object apply(Object cell) {
            return cell == null ? null : convert.apply(cell);
        }
    }

    private Arguments() {}

    /**
     * Null if it does not. Unless the type is {@code settled}, it may be widened. The hint, if any, is the type that
     * Flink's inference chose, whose conversion class counts where the parameter leaves a choice.
     */
    static Fit fit(SqlType type, Type parameter, DataType hint, boolean settled) {
        Class<?> declared = JavaTypes.erase(parameter);
        Class<?> wanted = ClassUtils.primitiveToWrapper(declared);
        int cost = declared.isPrimitive() ? UNBOXING : 0;
        if (hint != null) {
            Class<?> hinted = ClassUtils.primitiveToWrapper(hint.getConversionClass());
            cost += wanted == hinted ? 0 : wanted.isAssignableFrom(hinted) ? WIDENING : AGAINST_HINT;
            wanted = wanted.isAssignableFrom(hinted) ? hinted : wanted;
        }
        Fit fit;
        if (type.kind == Kind.UNTYPED) {
            fit = new Fit(type, 0, cell -> null);
        } else if (type.kind.isNested()) {
            fit = new Container(type, parameter, hint, settled).fit(wanted);
        } else {
            fit = fitPlain(type, wanted, settled);
        }
        cost += wanted == Object.class ? OBJECT : 0;
        return fit == null ? null : new Fit(fit.type, fit.cost + cost, fit.convert);
    }

    private static Fit fitPlain(SqlType type, Class<?> wanted, boolean settled) {
        List<SqlType> candidates = settled ? List.of(type) : widenings(type);
        for (int step = 0; step < candidates.size(); step++) {
            List<Reading> readings = Readings.of(candidates.get(step));
            for (int i = 0; i < readings.size(); i++) {
                Reading reading = readings.get(i);
                if (reading.javaClass == wanted && (settled || !reading.isDisguise())) {
                    return new Fit(candidates.get(step), step * WIDENING + i * LESS_USUAL_CLASS, reading.read);
                }
            }
        }
        for (Reading reading : Readings.of(type)) {
            if (reading.use == Use.PLAIN && wanted.isAssignableFrom(reading.javaClass)) {
                return new Fit(type, SUPERTYPE, reading.read);
            }
        }
        /* PostgreSQL's json and jsonb are strings. */
        for (Reading reading : type.kind == Kind.STRING ? Readings.of(SqlType.of(Kind.VARIANT)) : List.<Reading>of()) {
            if (reading.javaClass == wanted) {
                return new Fit(type, 2 * (SUPERTYPE + OBJECT), reading.read);
            }
        }
        return null;
    }

    /** The type, and then what it may be cast to unasked, best first. */
    private static List<SqlType> widenings(SqlType type) {
        List<Kind> kinds = List.of();
        if (NUMBERS.contains(type.kind)) {
            kinds = new ArrayList<>(NUMBERS.subList(NUMBERS.indexOf(type.kind) + 1, NUMBERS.size()));
            if (kinds.remove(Kind.FLOAT)) {
                kinds.add(Kind.FLOAT);
            }
        } else if (type.kind == Kind.DATE) {
            kinds = List.of(Kind.TIMESTAMP, Kind.TIMESTAMP_LTZ);
        } else if (type.kind == Kind.TIMESTAMP || type.kind == Kind.TIMESTAMP_TZ) {
            kinds = List.of(Kind.TIMESTAMP_LTZ);
        }
        List<SqlType> types = new ArrayList<>(List.of(type));
        for (Kind kind : kinds) {
            boolean keepsFraction = kind.hasFraction() && type.kind.hasFraction();
            types.add(keepsFraction ? SqlType.sized(kind, type.precision, 0) : SqlType.of(kind));
        }
        return types;
    }

    /** The fit of an ARRAY, MAP or ROW. */
    private static final class Container {
        private final SqlType type;
        private final Type parameter;
        private final List<DataType> hints;
        private final boolean settled;

        Container(SqlType type, Type parameter, DataType hint, boolean settled) {
            this.type = type;
            this.parameter = parameter;
            this.hints = hint == null ? List.of() : hint.getChildren();
            this.settled = settled;
        }

        Fit fit(Class<?> wanted) {
            if (wanted == Readings.internalClass(type, Use.FLINK)) {
                return internal(Use.FLINK, GenericArrayData::new, GenericMapData::new, GenericRowData::of);
            }
            if (wanted == Readings.internalClass(type, Use.CDC)) {
                return internal(
                        Use.CDC,
                        org.apache.flink.cdc.common.data.GenericArrayData::new,
                        org.apache.flink.cdc.common.data.GenericMapData::new,
                        GenericRecordData::of);
            }
            if (type.kind == Kind.MAP) {
                boolean fits = wanted.isAssignableFrom(LinkedHashMap.class);
                return fits ? external(i -> JavaTypes.argument(parameter, i), Container::map) : null;
            }
            if (wanted.isAssignableFrom(ArrayList.class)) {
                return external(i -> JavaTypes.argument(parameter, 0), items -> new ArrayList<>(Arrays.asList(items)));
            }
            return type.kind == Kind.ARRAY ? array(wanted) : row(wanted);
        }

        private Fit array(Class<?> wanted) {
            if (wanted.isAssignableFrom(LinkedHashSet.class)) {
                return external(
                        i -> JavaTypes.argument(parameter, 0), items -> new LinkedHashSet<>(Arrays.asList(items)));
            }
            Class<?> component = wanted.getComponentType();
            if (component == null) {
                return null;
            }
            Type element = parameter instanceof GenericArrayType && JavaTypes.erase(parameter) == wanted
                    ? ((GenericArrayType) parameter).getGenericComponentType()
                    : component;
            return external(i -> element, items -> {
                Object array = Array.newInstance(component, items.length);
                for (int i = 0; i < items.length; i++) {
                    if (items[i] == null && component.isPrimitive()) {
                        throw new Refusal("an array holds NULL, which " + wanted.getSimpleName() + " cannot");
                    }
                    Array.set(array, i, items[i]);
                }
                return array;
            });
        }

        private Fit row(Class<?> wanted) {
            if (wanted == Row.class) {
                LinkedHashMap<String, Integer> positions = new LinkedHashMap<>();
                type.names.forEach(name -> positions.put(name, positions.size()));
                return external(
                        i -> Object.class,
                        items -> RowUtils.createRowWithNamedPositions(RowKind.INSERT, items, positions));
            }
            if (!JavaTypes.isStructure(wanted)) {
                return null;
            }
            Field[] fields = new Field[type.names.size()];
            for (int i = 0; i < fields.length; i++) {
                fields[i] = FieldUtils.getField(wanted, type.names.get(i), true);
                if (fields[i] == null) {
                    return null;
                }
            }
            for (int arity : new int[] {0, fields.length}) {
                for (Constructor<?> constructor : wanted.getConstructors()) {
                    if (constructor.getParameterCount() == arity) {
                        return external(
                                i -> fields[i].getGenericType(), items -> structure(constructor, fields, items));
                    }
                }
            }
            return null;
        }

        private static Object structure(Constructor<?> constructor, Field[] fields, Object[] items) {
            try {
                if (constructor.getParameterCount() > 0) {
                    return constructor.newInstance(items);
                }
                Object structure = constructor.newInstance();
                for (int i = 0; i < items.length; i++) {
                    fields[i].set(structure, items[i]);
                }
                return structure;
            } catch (ReflectiveOperationException | IllegalArgumentException error) {
                throw new Refusal("a ROW does not fit " + constructor.getName() + ": " + Errors.explain(error));
            }
        }

        private static Map<Object, Object> map(Object[] items) {
            Map<Object, Object> map = new LinkedHashMap<>();
            for (int i = 0, size = items.length / 2; i < size; i++) {
                map.put(items[i], items[size + i]);
            }
            return map;
        }

        private Fit internal(
                Use family,
                Function<Object[], Object> array,
                Function<Map<?, ?>, Object> map,
                Function<Object[], Object> row) {
            return of(
                    i -> Arguments.fit(
                            type.fields.get(i), Readings.internalClass(type.fields.get(i), family), null, true),
                    type.kind == Kind.ARRAY ? array : type.kind == Kind.ROW ? row : items -> map.apply(map(items)));
        }

        private Fit external(IntFunction<Type> fieldParameter, Function<Object[], Object> build) {
            return of(
                    i -> Arguments.fit(
                            type.fields.get(i),
                            fieldParameter.apply(i),
                            i < hints.size() ? hints.get(i) : null,
                            settled),
                    build);
        }

        private Fit of(IntFunction<Fit> fieldFit, Function<Object[], Object> build) {
            Fit[] fits = new Fit[type.fields.size()];
            List<SqlType> types = new ArrayList<>();
            int cost = 0;
            for (int i = 0; i < fits.length; i++) {
                fits[i] = fieldFit.apply(i);
                if (fits[i] == null) {
                    return null;
                }
                types.add(fits[i].type);
                cost = Math.max(cost, fits[i].cost / 2);
            }
            return new Fit(SqlType.nested(type.kind, type.names, types), cost, cell -> {
                Object[] cells = (Object[]) cell;
                Object[] items = new Object[cells.length];
                for (int i = 0; i < items.length; i++) {
                    items[i] = fits[i / (items.length / fits.length)].apply(cells[i]);
                }
                return build.apply(items);
            });
        }
    }
}
