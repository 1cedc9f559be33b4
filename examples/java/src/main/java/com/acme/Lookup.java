package com.acme;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.flink.table.functions.AsyncScalarFunction;
import org.apache.flink.table.functions.FunctionContext;

/** An async function: `eval` returns at once, and any thread completes the future. A delay stands for the server. */
public class Lookup extends AsyncScalarFunction {
    private static final long serialVersionUID = 1;

    private long delayMillis;

    @Override
    public void open(FunctionContext context) {
        delayMillis = Long.parseLong(context.getJobParameter("delay-ms", "20"));
    }

    public void eval(CompletableFuture<String> result, long id) {
        result.completeAsync(
                () -> "customer " + id, CompletableFuture.delayedExecutor(delayMillis, TimeUnit.MILLISECONDS));
    }
}
