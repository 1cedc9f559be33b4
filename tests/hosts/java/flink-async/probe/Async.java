package probe;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.functions.AsyncScalarFunction;
import org.apache.flink.table.functions.AsyncTableFunction;
import org.apache.flink.types.Row;

@SuppressWarnings("serial")
public final class Async {
    private Async() {}

    /** Ends its calls out of order, and gives "id/the most that were running so far". */
    public static class Crowd extends AsyncScalarFunction {
        private final AtomicInteger running = new AtomicInteger();
        private int most;

        public void eval(CompletableFuture<String> result, Integer id) {
            most = Math.max(most, running.incrementAndGet());
            String text = id + "/" + most;
            CompletableFuture.delayedExecutor(40 - id % 4 * 10, TimeUnit.MILLISECONDS)
                    .execute(() -> {
                        running.decrementAndGet();
                        result.complete(text);
                    });
        }
    }

    /** Fails `failures` times for each id, and never answers if that is negative. */
    public static class Flaky extends AsyncScalarFunction {
        private final Map<Integer, Integer> attempts = new HashMap<>();

        public void eval(CompletableFuture<Integer> result, int id, int failures) {
            int attempt = attempts.merge(id, 1, Integer::sum);
            if (attempt <= failures) {
                result.completeExceptionally(new IllegalStateException("attempt " + attempt));
            } else if (failures >= 0) {
                result.complete(attempt);
            }
        }
    }

    /** Fails until {@code millis} have passed since its first call. */
    public static class Recovering extends AsyncScalarFunction {
        private Long first;

        public void eval(CompletableFuture<Integer> result, int millis) {
            first = first == null ? System.nanoTime() : first;
            if (System.nanoTime() - first < millis * 1_000_000L) {
                throw new IllegalStateException("not yet");
            }
            result.complete(millis);
        }
    }

    @DataTypeHint("ROW<n INT>")
    public static class Upto extends AsyncTableFunction<Row> {
        public void eval(CompletableFuture<Collection<Row>> result, Integer limit) {
            List<Row> rows = new ArrayList<>();
            for (int n = 1; limit != null && n <= limit; n++) {
                rows.add(Row.of(n));
            }
            result.completeAsync(() -> rows);
        }
    }
}
