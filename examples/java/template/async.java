import java.util.concurrent.CompletableFuture;
import org.apache.flink.table.functions.AsyncScalarFunction;

/** Doubles a number on another thread. `eval` must return at once; any thread may complete the future. */
public class MyFunction extends AsyncScalarFunction {
    private static final long serialVersionUID = 1;

    public void eval(CompletableFuture<Long> result, long number) {
        result.completeAsync(() -> Math.multiplyExact(number, 2));
    }
}
