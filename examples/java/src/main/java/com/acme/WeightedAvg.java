package com.acme;

import org.apache.flink.table.functions.AggregateFunction;

/** An aggregate: one value for each group. A primitive parameter leaves out the rows in which it would be NULL. */
public class WeightedAvg extends AggregateFunction<Double, WeightedAvg.Sums> {
    private static final long serialVersionUID = 1;

    public static class Sums {
        public long total;
        public long weight;
    }

    @Override
    public Sums createAccumulator() {
        return new Sums();
    }

    public void accumulate(Sums sums, long value, long weight) {
        sums.total = Math.addExact(sums.total, Math.multiplyExact(value, weight));
        sums.weight = Math.addExact(sums.weight, weight);
    }

    /** Updates and deletes need this. */
    public void retract(Sums sums, long value, long weight) {
        accumulate(sums, value, Math.negateExact(weight));
    }

    /** Optional. It lets several workers share a group. */
    public void merge(Sums sums, Iterable<Sums> others) {
        for (Sums other : others) {
            sums.total = Math.addExact(sums.total, other.total);
            sums.weight = Math.addExact(sums.weight, other.weight);
        }
    }

    @Override
    public Double getValue(Sums sums) {
        return sums.weight == 0 ? null : (double) sums.total / sums.weight;
    }
}
