import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.table.functions.AggregateFunction;
import org.apache.flink.table.functions.ScalarFunction;

/**
 * Runs Flink SQL in this process, at parallelism 1. Arguments: a folder for checkpoints, then the statements. With
 * -Dprint.jobs=true it prints what each job took once it was planned, as a line of JSON.
 */
public final class FlinkJob {
    private FlinkJob() {}

    public static final class AddOne extends ScalarFunction {
        private static final long serialVersionUID = 1;

        public Long eval(Long number) {
            return number == null ? null : number + 1;
        }
    }

    public static final class Sums {
        public long total;
        public long weights;
    }

    public static final class WeightedAvg extends AggregateFunction<Double, Sums> {
        private static final long serialVersionUID = 1;

        @Override
        public Sums createAccumulator() {
            return new Sums();
        }

        public void accumulate(Sums sums, Long value, Long weight) {
            sums.total += value * weight;
            sums.weights += weight;
        }

        public void retract(Sums sums, Long value, Long weight) {
            accumulate(sums, value, -weight);
        }

        @Override
        public Double getValue(Sums sums) {
            return sums.weights == 0 ? null : (double) sums.total / sums.weights;
        }
    }

    private static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    public static void main(String[] arguments) throws Exception {
        Configuration settings = new Configuration();
        settings.setString("parallelism.default", "1");
        settings.setString("execution.checkpointing.interval", "10 s");
        settings.setString("execution.checkpointing.dir", "file://" + arguments[0]);
        // As Flink's page on performance tuning advises, with the faster of its state backends.
        settings.setString("state.backend.type", "hashmap");
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("table.exec.mini-batch.enabled", "true");
        settings.setString("table.exec.mini-batch.allow-latency", "5 s");
        settings.setString("table.exec.mini-batch.size", "5000");

        TableEnvironment tables = TableEnvironment.create(
                EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(settings).build());
        tables.createTemporarySystemFunction("inc", AddOne.class);
        tables.createTemporarySystemFunction("weighted_avg", WeightedAvg.class);
        for (int i = 1; i < arguments.length; i++) {
            TableResult result = tables.executeSql(arguments[i]);
            long started = System.nanoTime();
            long used = cpuNanos();
            result.await();
            if (Boolean.getBoolean("print.jobs") && result.getJobClient().isPresent()) {
                System.out.println("{\"seconds\": " + (System.nanoTime() - started) / 1e9
                        + ", \"cpu_seconds\": " + (cpuNanos() - used) / 1e9 + "}");
            }
        }
        System.exit(0);
    }
}
