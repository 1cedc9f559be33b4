import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.JsonByteArray;
import java.io.BufferedOutputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.lang.management.ManagementFactory;
import java.util.List;
import java.util.Locale;
import java.util.Properties;

/**
 * Writes a database's changes to a file with Debezium's embedded engine, and ends at the last one. At the first, it
 * prints what starting cost. Arguments: the number of changes, the file, and the connector's KEY=VALUE settings.
 * With -Dkeys=true, each line starts with the record's key and a tab, and is written at once.
 */
public final class DebeziumToFile implements DebeziumEngine.ChangeConsumer<ChangeEvent<byte[], byte[]>> {
    private static final boolean WITH_KEYS = Boolean.getBoolean("keys");
    private static final byte[] NULL = {'n', 'u', 'l', 'l'};

    private final FileOutputStream file;
    private final OutputStream lines;
    private final long wanted;
    private long written;

    private DebeziumToFile(String path, long wanted) throws IOException {
        this.file = new FileOutputStream(path);
        this.lines = new BufferedOutputStream(file, 1 << 17);
        this.wanted = wanted;
    }

    @Override
    public void handleBatch(
            List<ChangeEvent<byte[], byte[]>> events,
            DebeziumEngine.RecordCommitter<ChangeEvent<byte[], byte[]>> committer)
            throws InterruptedException {
        if (written == 0 && !events.isEmpty()) {
            reportStart();
        }
        try {
            for (ChangeEvent<byte[], byte[]> event : events) {
                if (WITH_KEYS) {
                    lines.write(event.key() == null ? NULL : event.key());
                    lines.write('\t');
                }
                lines.write(event.value() == null ? NULL : event.value());
                lines.write('\n');
            }
            written += events.size();
            if (WITH_KEYS) {
                lines.flush();
            }
            if (written == wanted) {
                lines.flush();
                file.getFD().sync();
                Runtime.getRuntime().halt(0);
            }
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        if (!events.isEmpty()) {
            committer.markProcessed(events.get(events.size() - 1));
        }
        committer.markBatchFinished();
    }

    private static void reportStart() {
        double seconds = ManagementFactory.getRuntimeMXBean().getUptime() / 1e3;
        double cpuSeconds = ProcessHandle.current().info().totalCpuDuration().orElseThrow().toMillis() / 1e3;
        System.out.printf(Locale.ROOT, "{\"seconds\": %f, \"cpu_seconds\": %f}%n", seconds, cpuSeconds);
    }

    public static void main(String[] arguments) throws IOException {
        Properties properties = new Properties();
        properties.setProperty("name", "bench");
        properties.setProperty("topic.prefix", "bench");
        properties.setProperty("database.hostname", "127.0.0.1");
        properties.setProperty("database.password", "");
        properties.setProperty("snapshot.mode", "no_data");
        properties.setProperty("tombstones.on.delete", "false");
        // For throughput: no schema in each record, and larger batches that are fetched sooner.
        properties.setProperty("converter.schemas.enable", "false");
        properties.setProperty("max.batch.size", "8192");
        properties.setProperty("max.queue.size", "32768");
        properties.setProperty("poll.interval.ms", "10");
        for (int i = 2; i < arguments.length; i++) {
            String[] setting = arguments[i].split("=", 2);
            properties.setProperty(setting[0], setting[1]);
        }

        DebeziumEngine.create(JsonByteArray.class)
                .using(properties)
                .using((success, message, error) -> {
                    System.err.println(message);
                    Runtime.getRuntime().halt(1);
                })
                .notifying(new DebeziumToFile(arguments[1], Long.parseLong(arguments[0])))
                .build()
                .run();
    }
}
