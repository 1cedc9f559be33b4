package com.acme;

import java.util.Comparator;
import java.util.PriorityQueue;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.api.dataview.MapView;
import org.apache.flink.table.functions.TableAggregateFunction;
import org.apache.flink.types.Row;
import org.apache.flink.util.Collector;

/**
 * A table aggregate: any number of rows for each group. It keeps every value, since a delete may promote any. They are
 * a binary heap in a MapView, so that a change reads only a few of them, however many there are.
 */
@FunctionHint(output = @DataTypeHint("ROW<`rank` INT, val BIGINT>"))
public class TopN extends TableAggregateFunction<Row, TopN.Seen> {
    private static final long serialVersionUID = 1;

    public static class Seen {
        /** The distinct values, at places from 1 to `size`. None is larger than the one at half its place. */
        public MapView<Integer, Long> heap = new MapView<>();
        /** For each value, its place and how often it was seen. */
        public MapView<Long, int[]> values = new MapView<>();

        public int size;
        public int n;
    }

    @Override
    public Seen createAccumulator() {
        return new Seen();
    }

    public void accumulate(Seen seen, long value, int n) throws Exception {
        seen.n = n;
        int[] known = seen.values.get(value);
        if (known != null) {
            seen.values.put(value, new int[] {known[0], known[1] + 1});
        } else {
            seen.values.put(value, new int[] {0, 1});
            settle(seen, value, ++seen.size);
        }
    }

    public void retract(Seen seen, long value, int n) throws Exception {
        int[] known = seen.values.get(value);
        if (known[1] > 1) {
            seen.values.put(value, new int[] {known[0], known[1] - 1});
            return;
        }
        long last = seen.heap.get(seen.size);
        seen.heap.remove(seen.size--);
        seen.values.remove(value);
        if (last != value) {
            settle(seen, last, known[0]);
        }
    }

    /** Puts a value in the heap, starting from a place that is free. */
    private static void settle(Seen seen, long value, int free) throws Exception {
        int place = free;
        for (; place > 1 && seen.heap.get(place / 2) < value; place /= 2) {
            put(seen, seen.heap.get(place / 2), place);
        }
        for (int child = place * 2; child <= seen.size; child *= 2) {
            child += child < seen.size && seen.heap.get(child + 1) > seen.heap.get(child) ? 1 : 0;
            if (seen.heap.get(child) < value) {
                break;
            }
            put(seen, seen.heap.get(child), place);
            place = child;
        }
        put(seen, value, place);
    }

    private static void put(Seen seen, long value, int place) throws Exception {
        seen.heap.put(place, value);
        seen.values.put(value, new int[] {place, seen.values.get(value)[1]});
    }

    public void emitValue(Seen seen, Collector<Row> out) throws Exception {
        PriorityQueue<Long> next = new PriorityQueue<>(Comparator.reverseOrder());
        if (seen.size > 0) {
            next.add(seen.heap.get(1));
        }
        for (int rank = 1; rank <= seen.n && !next.isEmpty(); ) {
            long value = next.poll();
            int[] known = seen.values.get(value);
            for (int i = 0; i < known[1] && rank <= seen.n; i++) {
                out.collect(Row.of(rank++, value));
            }
            for (int child = known[0] * 2; child <= Math.min(known[0] * 2 + 1, seen.size); child++) {
                next.add(seen.heap.get(child));
            }
        }
    }
}
