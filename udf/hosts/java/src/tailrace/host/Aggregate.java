package tailrace.host;

import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.flink.table.functions.AggregateFunction;
import org.apache.flink.table.functions.ImperativeAggregateFunction;
import tailrace.host.Accumulators.State;

/** An aggregate or table aggregate. It keeps no accumulator from one batch to the next. */
final class Aggregate extends OpenFunction {
    private static final SqlType STATE = SqlType.of(Kind.BYTES);
    private static final int WANTS_VALUES = 1;
    private static final int HAS_ENTRIES = 2;

    private final Overload retraction;
    private final Method merger;
    private final Method emitter;
    /** Whether it emits only changes, so that its rows so far must be saved with the accumulator. */
    private final boolean isIncremental;

    private final DataViews views;
    private final Accumulators accumulators;

    Aggregate(Definition definition, Binding binding, SqlType result, ByteBuffer progress) {
        super(definition, binding, result, progress);
        retraction = binding.retraction();
        merger = definition.merger();
        emitter = definition.kind.emits() ? definition.emitter() : null;
        isIncremental = emitter != null && !emitter.getName().equals("emitValue");
        Class<?> accumulatorClass = JavaTypes.erase(definition.accumulatorType());
        views = new DataViews(accumulatorClass);
        accumulators = new Accumulators(accumulatorClass, views);
    }

    void fold(Input in, Output out, Entries.Daemon daemon) {
        int count = in.getInt();
        int flags = in.getByte();
        boolean wantsValues = (flags & WANTS_VALUES) != 0;
        views.entries = (flags & HAS_ENTRIES) == 0 ? null : new Entries(daemon, this::workOn);
        Object[] states = Columns.read(in, STATE, count);
        int[] partialEnds = ends(in.getInts(count));
        Object[] partials = Columns.read(in, STATE, partialEnds[count]);
        int[] stepEnds = ends(in.getInts(count));
        int stepCount = in.getInt();
        Object[][] columns = readColumns(in, stepCount);
        byte[] retracts = in.getBytes(stepCount);
        Map<Integer, String> failures = in.getFailures();

        emitted.clear();
        for (int group = 0; group < count; group++) {
            if (failures.containsKey(group)) {
                emitted.drop();
                continue;
            }
            workOn(group);
            views.begin(group);
            try {
                State state = states[group] == null ? create() : accumulators.load((byte[]) states[group]);
                merge(state.accumulator, partials, partialEnds[group], partialEnds[group + 1]);
                for (int step = stepEnds[group]; step < stepEnds[group + 1]; step++) {
                    take(retracts[step] == 0 ? overload : retraction, state.accumulator, columns, step);
                }
                states[group] = finish(state, wantsValues);
                emitted.keep();
            } catch (Throwable error) {
                failures.put(group, Errors.explain(error));
                views.drop();
                emitted.drop();
            }
        }

        workOn(NO_INPUT);
        Columns.write(out, STATE, states);
        if (wantsValues) {
            emitted.write(out);
        }
        if (views.entries != null) {
            views.entries.send(out);
        }
        out.putFailures(failures);
    }

    /** Running totals, after a 0. */
    private static int[] ends(int[] counts) {
        int[] ends = new int[counts.length + 1];
        for (int i = 0; i < counts.length; i++) {
            ends[i + 1] = ends[i] + counts[i];
        }
        return ends;
    }

    private State create() {
        return new State(((ImperativeAggregateFunction<?, ?>) definition.function).createAccumulator(), null);
    }

    private void merge(Object accumulator, Object[] partials, int start, int end) throws ReflectiveOperationException {
        if (start < end) {
            List<Object> others = new ArrayList<>();
            for (int i = start; i < end; i++) {
                others.add(accumulators.load((byte[]) partials[i]).accumulator);
            }
            merger.invoke(definition.function, accumulator, others);
        }
    }

    private void take(Overload action, Object accumulator, Object[][] columns, int step)
            throws ReflectiveOperationException {
        tick();
        Object[] arguments = action.arguments(columns, step);
        if (arguments != null) {
            arguments[0] = accumulator;
            action.method.invoke(definition.function, arguments);
        }
    }

    /** Emits the group's rows, and then saves it: as in Flink, what emitting does to an accumulator is kept. */
    private byte[] finish(State state, boolean wantsValues) throws ReflectiveOperationException {
        if (!wantsValues) {
            return save(state);
        }
        if (emitter == null) {
            @SuppressWarnings("unchecked")
            AggregateFunction<Object, Object> function = (AggregateFunction<Object, Object>) definition.function;
            emitted.collect(function.getValue(state.accumulator));
            return save(state);
        }
        if (state.rows != null) {
            emitted.current().addAll(state.rows);
        }
        emitter.invoke(definition.function, state.accumulator, emitted);
        return save(new State(state.accumulator, isIncremental ? new ArrayList<>(emitted.current()) : null));
    }

    private byte[] save(State state) throws IllegalAccessException {
        views.flush(state.accumulator);
        return accumulators.save(state);
    }
}
