package tailrace.host;

import java.nio.ByteBuffer;
import java.util.Collection;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** An async function. As in Flink, `eval` is only ever called from one thread, and any thread may complete a future. */
final class Lookup extends OpenFunction {
    private static final long FIRST_PAUSE_MILLIS = 50;
    private static final long LONGEST_PAUSE_MILLIS = 5000;

    private static final class Attempt {
        final int row;
        final int number;
        Object value;
        Throwable error;
        boolean isStarted;

        Attempt(int row, int number) {
            this.row = row;
            this.number = number;
        }
    }

    /** Attempts that have ended, and retries whose pause has. */
    private final BlockingQueue<Attempt> ready = new LinkedBlockingQueue<>();

    Lookup(Definition definition, Binding binding, SqlType result, ByteBuffer progress) {
        super(definition, binding, result, progress);
    }

    @Override
    void evaluate(Object[][] columns, Object[] cells, Map<Integer, String> failures) throws InterruptedException {
        Object[] values = runAll(columns, cells.length, failures);
        for (int row = 0; row < cells.length; row++) {
            try {
                cells[row] = results.cell(values[row]);
            } catch (RuntimeException error) {
                failures.put(row, Errors.explain(error));
            }
        }
    }

    @Override
    void generate(Object[][] columns, int count, Map<Integer, String> failures) throws InterruptedException {
        Object[] values = runAll(columns, count, failures);
        for (int row = 0; row < count; row++) {
            try {
                if (values[row] != null) {
                    ((Collection<?>) values[row]).forEach(emitted::collect);
                }
                emitted.keep();
            } catch (RuntimeException error) {
                failures.put(row, Errors.explain(error));
                emitted.drop();
            }
        }
    }

    private Object[] runAll(Object[][] columns, int count, Map<Integer, String> failures) throws InterruptedException {
        Entry entry = definition.entry;
        Object[] values = new Object[count];
        int next = 0;
        int running = 0;
        while (next < count || running > 0) {
            tick();
            if (next < count && running < entry.capacity) {
                if (!failures.containsKey(next)) {
                    start(columns, new Attempt(next, 0));
                    running++;
                }
                next++;
                continue;
            }
            Thread.interrupted(); // a function may have left the flag set
            Attempt attempt = ready.take();
            if (!attempt.isStarted) {
                start(columns, attempt);
                continue;
            }
            if (attempt.error != null && attempt.number < entry.retries) {
                retryLater(attempt);
                continue;
            }
            running--;
            values[attempt.row] = attempt.value;
            if (attempt.error != null) {
                failures.put(attempt.row, explain(attempt.error));
            }
        }
        return values;
    }

    private void retryLater(Attempt failed) {
        long pause = Math.min(FIRST_PAUSE_MILLIS << Math.min(failed.number, 10), LONGEST_PAUSE_MILLIS);
        CompletableFuture.delayedExecutor(pause, TimeUnit.MILLISECONDS, Runnable::run)
                .execute(() -> ready.add(new Attempt(failed.row, failed.number + 1)));
    }

    private String explain(Throwable error) {
        boolean isOurs = error.getClass() == TimeoutException.class && error.getMessage() == null;
        return isOurs
                ? "it timed out after " + definition.entry.timeoutMillis + " ms (see async.timeout)"
                : Errors.explain(error);
    }

    private void start(Object[][] columns, Attempt attempt) {
        attempt.isStarted = true;
        CompletableFuture<Object> future = new CompletableFuture<>();
        future.orTimeout(definition.entry.timeoutMillis, TimeUnit.MILLISECONDS).whenComplete((value, error) -> {
            attempt.value = value;
            attempt.error = error;
            ready.add(attempt);
        });
        workOn(attempt.row);
        try {
            Object[] arguments = overload.arguments(columns, attempt.row);
            if (arguments == null) {
                future.complete(null);
            } else {
                arguments[0] = future;
                overload.method.invoke(definition.function, arguments);
            }
        } catch (Throwable error) {
            future.completeExceptionally(error);
        }
        workOn(NO_INPUT);
    }
}
