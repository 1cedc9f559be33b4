import org.apache.flink.table.functions.AggregateFunction;

/** The sum of squares. */
public class MyFunction extends AggregateFunction<Long, MyFunction.Accumulator> {
    private static final long serialVersionUID = 1;

    public static class Accumulator {
        public long sum;
    }

    @Override
    public Accumulator createAccumulator() {
        return new Accumulator();
    }

    public void accumulate(Accumulator accumulator, long number) {
        accumulator.sum = Math.addExact(accumulator.sum, Math.multiplyExact(number, number));
    }

    public void retract(Accumulator accumulator, long number) {
        accumulator.sum -= number * number;
    }

    public void merge(Accumulator accumulator, Iterable<Accumulator> others) {
        for (Accumulator other : others) {
            accumulator.sum = Math.addExact(accumulator.sum, other.sum);
        }
    }

    @Override
    public Long getValue(Accumulator accumulator) {
        return accumulator.sum;
    }
}
