package com.acme;

import java.util.Comparator;
import java.util.List;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.api.dataview.ListView;
import org.apache.flink.table.functions.TableAggregateFunction;
import org.apache.flink.types.Row;
import org.apache.flink.util.Collector;

/** A table aggregate: any number of rows for each group. It keeps every value, since a delete may promote any. */
@FunctionHint(output = @DataTypeHint("ROW<`rank` INT, val BIGINT>"))
public class TopN extends TableAggregateFunction<Row, TopN.Seen> {
    private static final long serialVersionUID = 1;

    public static class Seen {
        public ListView<Long> values = new ListView<>();
        public int n;
    }

    @Override
    public Seen createAccumulator() {
        return new Seen();
    }

    public void accumulate(Seen seen, long value, int n) throws Exception {
        seen.values.add(value);
        seen.n = n;
    }

    public void retract(Seen seen, long value, int n) throws Exception {
        seen.values.remove(value);
    }

    public void emitValue(Seen seen, Collector<Row> out) {
        List<Long> values = seen.values.getList();
        values.sort(Comparator.reverseOrder());
        for (int i = 0; i < Math.min(seen.n, values.size()); i++) {
            out.collect(Row.of(i + 1, values.get(i)));
        }
    }
}
