package tailrace.host;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.flink.table.functions.TableAggregateFunction.RetractableCollector;
import org.apache.flink.table.functions.TableFunction;

/** A function at one call site. This class runs scalar and table functions, and its subclasses the other kinds. */
class OpenFunction {
    private static final int EMIT_LIMIT = 1_000_000;
    private static final int EXPAND_ROWS = 65536;
    static final int NO_INPUT = -1;

    final Definition definition;
    final Overload overload;
    final Results results;
    final Emitted emitted = new Emitted();
    private final List<SqlType> parameters;
    private final SqlType result;
    private final ByteBuffer progress;

    OpenFunction(Definition definition, Binding binding, SqlType result, ByteBuffer progress) {
        this.definition = definition;
        this.overload = binding.overload;
        this.parameters = overload.parameters();
        this.result = result;
        this.results = new Results(result);
        this.progress = progress;
        if (definition.function instanceof TableFunction) {
            @SuppressWarnings("unchecked")
            TableFunction<Object> table = (TableFunction<Object>) definition.function;
            table.setCollector(emitted);
        }
    }

    /** Tells the daemon which input is being worked on. */
    final void workOn(int index) {
        progress.putInt(0, index);
    }

    /** Tells the daemon of any other progress. */
    final void tick() {
        progress.putInt(Integer.BYTES, progress.getInt(Integer.BYTES) + 1);
    }

    final Object[][] readColumns(Input in, int count) {
        Object[][] columns = new Object[parameters.size()][];
        for (int i = 0; i < columns.length; i++) {
            columns[i] = Columns.read(in, parameters.get(i), count);
        }
        return columns;
    }

    final void call(Input in, Output out) throws InterruptedException {
        Object[] cells = new Object[in.getInt()];
        Object[][] columns = readColumns(in, cells.length);
        Map<Integer, String> failures = in.getFailures();
        evaluate(columns, cells, failures);
        workOn(NO_INPUT);
        Columns.write(out, result, cells);
        out.putFailures(failures);
    }

    void evaluate(Object[][] columns, Object[] cells, Map<Integer, String> failures) throws InterruptedException {
        for (int row = 0; row < cells.length; row++) {
            workOn(row);
            try {
                cells[row] =
                        failures.isEmpty() || !failures.containsKey(row) ? results.cell(invoke(columns, row)) : null;
            } catch (Throwable error) {
                failures.put(row, Errors.explain(error));
            }
        }
    }

    private Object invoke(Object[][] columns, int row) throws ReflectiveOperationException {
        Object[] arguments = overload.arguments(columns, row);
        return arguments == null ? null : overload.method.invoke(definition.function, arguments);
    }

    final void expand(Input in, Output out) throws InterruptedException {
        int count = in.getInt();
        Object[][] columns = readColumns(in, count);
        Map<Integer, String> failures = in.getFailures();
        emitted.clear();
        generate(columns, count, failures);
        failures.keySet().removeIf(index -> index >= emitted.ends.size());
        emitted.write(out);
        out.putFailures(failures);
    }

    void generate(Object[][] columns, int count, Map<Integer, String> failures) throws InterruptedException {
        for (int row = 0; row < count && emitted.rows.size() < EXPAND_ROWS; row++) {
            workOn(row);
            try {
                if (!failures.containsKey(row)) {
                    invoke(columns, row);
                }
                emitted.keep();
            } catch (Throwable error) {
                failures.put(row, Errors.explain(error));
                emitted.drop();
            }
        }
    }

    /** The rows of one batch. Each input's are kept or dropped together. */
    final class Emitted implements RetractableCollector<Object> {
        private final List<Object> rows = new ArrayList<>();
        private final List<Integer> ends = new ArrayList<>();
        private int start;
        /** Remembered, because a function may catch what `collect` throws and go on. */
        private Refusal fault;

        @Override
        public void collect(Object row) {
            try {
                if (rows.size() - start == EMIT_LIMIT) {
                    throw new Refusal("it emitted more than " + EMIT_LIMIT + " rows for one input");
                }
                rows.add(definition.kind.emits() ? results.emitted(row) : results.cell(row));
            } catch (Refusal refusal) {
                fault = refusal;
                throw refusal;
            }
        }

        @Override
        public void retract(Object row) {
            Object[] cells = results.emitted(row);
            for (int i = start; i < rows.size(); i++) {
                if (Arrays.deepEquals(cells, (Object[]) rows.get(i))) {
                    rows.remove(i);
                    return;
                }
            }
        }

        @Override
        public void close() {}

        /** The cells that the current input has given so far; changes to it count. */
        List<Object> current() {
            return rows.subList(start, rows.size());
        }

        void keep() {
            if (fault != null) {
                throw fault;
            }
            start = rows.size();
            ends.add(start);
        }

        void drop() {
            current().clear();
            fault = null;
            keep();
        }

        void clear() {
            rows.clear();
            ends.clear();
            start = 0;
            fault = null;
        }

        void write(Output out) {
            workOn(NO_INPUT);
            out.putInt(ends.size());
            ends.forEach(out::putInt);
            if (definition.kind.emits()) {
                Columns.writeItems(out, result, rows.toArray());
            } else {
                Columns.write(out, result, rows.toArray());
            }
        }
    }
}
