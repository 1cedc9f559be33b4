package probe;

import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Timestamp;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.annotation.InputGroup;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.dataview.MapView;
import org.apache.flink.table.catalog.DataTypeFactory;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.AggregateFunction;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.table.functions.TableAggregateFunction;
import org.apache.flink.table.functions.TableFunction;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.inference.TypeInference;
import org.apache.flink.table.types.utils.DataTypeUtils;
import org.apache.flink.types.Row;

/** Functions for every release of Flink's API. */
@SuppressWarnings({"serial", "deprecation"})
public final class Flink {
    private Flink() {}

    public static class Format extends ScalarFunction {
        public String eval(String pattern, Object... values) {
            return String.format(pattern, values);
        }
    }

    public static class Greeter extends ScalarFunction {
        private final String mark;
        private String greeting;

        public Greeter(String mark) {
            this.mark = mark;
        }

        @Override
        public void open(FunctionContext context) {
            greeting = context.getJobParameter("greeting", "none") + context.getJobParameter("absent", ", ");
            context.getMetricGroup().counter("calls").inc();
        }

        public String eval(String name) {
            return greeting + name + mark;
        }

        @Override
        public void close() {
            org.slf4j.LoggerFactory.getLogger(Greeter.class).info("greeter closed");
        }
    }

    public static class Describe extends ScalarFunction {
        public String eval(@DataTypeHint(inputGroup = InputGroup.ANY) Object value) {
            if (value instanceof Row) {
                return "Row with " + ((Row) value).getField("b");
            }
            return value instanceof Object[]
                    ? value.getClass().getSimpleName() + Arrays.toString((Object[]) value)
                    : "" + value;
        }
    }

    public static class Half extends ScalarFunction {
        public @DataTypeHint("DECIMAL(12, 3)") BigDecimal eval(@DataTypeHint("DECIMAL(20, 4)") BigDecimal number) {
            return number.divide(BigDecimal.valueOf(2));
        }
    }

    /** Too few hints for Flink itself. */
    public static class Third extends ScalarFunction {
        public @DataTypeHint("DECIMAL(12, 3)") BigDecimal eval(BigDecimal number) {
            return number.divide(BigDecimal.valueOf(3), java.math.MathContext.DECIMAL128);
        }
    }

    @FunctionHint(input = @DataTypeHint("INT"), output = @DataTypeHint("INT"))
    @FunctionHint(
            input = {@DataTypeHint("STRING"), @DataTypeHint("STRING")},
            output = @DataTypeHint("STRING"))
    public static class Last extends ScalarFunction {
        public Object eval(Object... values) {
            return values[values.length - 1];
        }
    }

    public static class Bridged extends ScalarFunction {
        public @DataTypeHint("STRING") String eval(
                @DataTypeHint(value = "DATE", bridgedTo = int.class) int days, int[] numbers, Timestamp at) {
            return days + " " + Arrays.stream(numbers).sum() + " " + at;
        }
    }

    public static class Point {
        public Integer x;
        public String label;
    }

    public static class Move extends ScalarFunction {
        public Point eval(Point point) {
            point.x++;
            return point;
        }
    }

    public static class Internal extends ScalarFunction {
        public @DataTypeHint(value = "ROW<b STRING, a INT>", bridgedTo = RowData.class) RowData eval(
                @DataTypeHint(value = "ROW<a INT, b STRING>", bridgedTo = RowData.class) RowData row, StringData more) {
            return GenericRowData.of(StringData.fromString(row.getString(1) + more.toString()), row.getInt(0));
        }
    }

    /** Any value, through Flink's internal classes and back. */
    public static class SameInside extends ScalarFunction {
        public Object eval(Object value) {
            return value;
        }

        @Override
        public TypeInference getTypeInference(DataTypeFactory factory) {
            return TypeInference.newBuilder()
                    .inputTypeStrategy(new Strategies.Internal())
                    .outputTypeStrategy(call -> Optional.of(DataTypeUtils.toInternalDataType(
                            call.getArgumentDataTypes().get(0))))
                    .build();
        }
    }

    /** Its second argument, a literal, names its type. */
    public static class Parse extends ScalarFunction {
        public Object eval(String text, String type) {
            return type.equals("INT") ? (Object) Integer.valueOf(text) : (Object) Boolean.valueOf(text);
        }

        @Override
        public TypeInference getTypeInference(DataTypeFactory factory) {
            return TypeInference.newBuilder()
                    .typedArguments(DataTypes.STRING(), DataTypes.STRING())
                    .outputTypeStrategy(call -> {
                        if (!call.isArgumentLiteral(1)) {
                            throw call.newValidationError("the type must be a literal");
                        }
                        DataType type = factory.createDataType(
                                call.getArgumentValue(1, String.class).get());
                        return Optional.of(type);
                    })
                    .build();
        }
    }

    public static class Misspelt extends ScalarFunction {
        public @DataTypeHint("DECIMAL(12") BigDecimal eval(int number) {
            return null;
        }
    }

    public static class Varies extends TableFunction<Integer> {
        public void eval(int number) {
            collect(number);
        }

        @Override
        public boolean isDeterministic() {
            return false;
        }
    }

    /** Has no hint, and reuses its row. */
    public static class Count extends TableFunction<Row> {
        private final Row row = new Row(2);

        public void eval(Integer limit) {
            for (int i = 1; limit != null && (limit < 0 || i <= limit); i++) {
                row.setField(0, i);
                row.setField(1, limit == 3 && i == 3 ? (Object) 3 : "n" + i);
                collect(row);
            }
        }
    }

    public static class OldCount extends Count {
        @Override
        public TypeInformation<Row> getResultType() {
            return Types.ROW_NAMED(new String[] {"n", "name"}, Types.INT, Types.STRING);
        }
    }

    public static class Words extends TableFunction<String> {
        public void eval(String text) {
            Arrays.stream(text.split(" ")).forEach(this::collect);
        }
    }

    public static class Lengths extends TableFunction<Tuple2<String, Integer>> {
        public void eval(String text) {
            collect(Tuple2.of(text, text.length()));
        }
    }

    public static class Counts {
        public MapView<String, Integer> counts = new MapView<>();
        private final TreeMap<Integer, StringData> byLength = new TreeMap<>(Collections.reverseOrder());
    }

    /** Ends its worker, once, when it meets the word "die". */
    public static class Tally extends AggregateFunction<String, Counts> {
        @Override
        public Counts createAccumulator() {
            return new Counts();
        }

        public void accumulate(Counts state, String word) throws Exception {
            state.counts.put("" + word, state.counts.contains("" + word) ? state.counts.get("" + word) + 1 : 1);
            state.byLength.put(("" + word).length(), StringData.fromString("" + word));
            if ("die".equals(word) && !Files.exists(Path.of("died"))) {
                Files.createFile(Path.of("died"));
                Runtime.getRuntime().halt(7);
            }
            if ("bad".equals(word)) {
                throw new IllegalArgumentException("a bad word");
            }
        }

        @Override
        public String getValue(Counts state) {
            return new TreeMap<>(state.counts.getMap()) + " "
                    + state.byLength.firstEntry().getValue();
        }
    }

    public static class Best {
        public Integer best;
        public Integer shown;
    }

    public static class Largest extends TableAggregateFunction<Integer, Best> {
        @Override
        public Best createAccumulator() {
            return new Best();
        }

        public void accumulate(Best state, int value) {
            state.best = state.best == null ? value : Math.max(state.best, value);
        }

        public void emitUpdateWithRetract(Best state, RetractableCollector<Integer> out) {
            if (!state.best.equals(state.shown)) {
                if (state.shown != null) {
                    out.retract(state.shown);
                }
                out.collect(state.best);
                state.shown = state.best;
            }
        }
    }

    public static class Collect extends AggregateFunction<List<Map<String, Integer>>, ArrayList<Map<String, Integer>>> {
        @Override
        public ArrayList<Map<String, Integer>> createAccumulator() {
            return new ArrayList<>();
        }

        public void accumulate(ArrayList<Map<String, Integer>> maps, String key, Integer value) {
            maps.add(Map.of(key, value));
        }

        @Override
        public List<Map<String, Integer>> getValue(ArrayList<Map<String, Integer>> maps) {
            return maps;
        }
    }
}
