import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.functions.TableFunction;
import org.apache.flink.types.Row;

/** A row for each number from 1 to the argument. */
@FunctionHint(output = @DataTypeHint("ROW<n BIGINT>"))
public class MyFunction extends TableFunction<Row> {
    private static final long serialVersionUID = 1;

    public void eval(long limit) {
        for (long n = 1; n <= limit; n++) {
            collect(Row.of(n));
        }
    }
}
