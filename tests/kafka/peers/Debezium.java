import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Runs real Debezium connectors and sends their records to Kafka as Kafka Connect would: through JsonConverter and
 * the Java producer's partitioner. Arguments: the broker, then one properties file for each connector. It stops
 * cleanly when its standard input ends.
 */
public final class Debezium {
    private static volatile boolean stopping;

    private Debezium() {}

    private static DebeziumEngine<ChangeEvent<String, String>> engine(
            Properties properties, KafkaProducer<String, String> producer) {
        return DebeziumEngine.create(Json.class)
                .using(properties)
                .using((success, message, error) -> {
                    // Closing an engine under load can fail the batch at hand, which is then not confirmed.
                    if (!success && !stopping) {
                        System.err.println(message);
                        Runtime.getRuntime().halt(1);
                    }
                })
                .notifying((events, committer) -> {
                    List<Future<RecordMetadata>> sent = new ArrayList<>();
                    for (ChangeEvent<String, String> event : events) {
                        sent.add(producer.send(new ProducerRecord<>(event.destination(), event.key(), event.value())));
                    }
                    for (int i = 0; i < sent.size(); i++) {
                        try {
                            sent.get(i).get();
                        } catch (ExecutionException e) {
                            throw new IllegalStateException(e);
                        }
                        committer.markProcessed(events.get(i));
                    }
                    committer.markBatchFinished();
                })
                .build();
    }

    public static void main(String[] arguments) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0]);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            List<DebeziumEngine<ChangeEvent<String, String>>> engines = new ArrayList<>();
            for (int i = 1; i < arguments.length; i++) {
                Properties properties = new Properties();
                try (Reader reader = Files.newBufferedReader(Path.of(arguments[i]))) {
                    properties.load(reader);
                }
                engines.add(engine(properties, producer));
                new Thread(engines.get(i - 1)).start();
            }
            System.in.readAllBytes();
            stopping = true;
            for (var engine : engines) {
                engine.close();
            }
        }
        System.exit(0);
    }
}
