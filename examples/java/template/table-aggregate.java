import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.functions.TableAggregateFunction;
import org.apache.flink.types.Row;
import org.apache.flink.util.Collector;

/** A histogram: a row for each last digit that occurs, with how often it does. */
@FunctionHint(output = @DataTypeHint("ROW<digit INT, times BIGINT>"))
public class MyFunction extends TableAggregateFunction<Row, MyFunction.Accumulator> {
    private static final long serialVersionUID = 1;

    public static class Accumulator {
        public long[] counts = new long[10];
    }

    @Override
    public Accumulator createAccumulator() {
        return new Accumulator();
    }

    public void accumulate(Accumulator accumulator, long number) {
        accumulator.counts[(int) Math.abs(number % 10)]++;
    }

    public void retract(Accumulator accumulator, long number) {
        accumulator.counts[(int) Math.abs(number % 10)]--;
    }

    public void emitValue(Accumulator accumulator, Collector<Row> out) {
        for (int digit = 0; digit < 10; digit++) {
            if (accumulator.counts[digit] > 0) {
                out.collect(Row.of(digit, accumulator.counts[digit]));
            }
        }
    }
}
