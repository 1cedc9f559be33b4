import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.ZoneId;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.util.CloseableIterator;

/** Reads an expression from each line, and prints what Flink SQL makes of it, as `tailrace eval` would show that. */
public final class FlinkReferee {
    private FlinkReferee() {}

    private static String show(Object value) {
        if (value instanceof Object[]) {
            return Arrays.stream((Object[]) value).map(FlinkReferee::show).collect(Collectors.joining(", ", "[", "]"));
        }
        if (value instanceof Map) {
            return ((Map<?, ?>) value)
                    .entrySet().stream()
                            .map(entry -> show(entry.getKey()) + " -> " + show(entry.getValue()))
                            .sorted()
                            .collect(Collectors.joining(", ", "{", "}"));
        }
        return value instanceof byte[] ? Base64.getEncoder().encodeToString((byte[]) value) : String.valueOf(value);
    }

    public static void main(String[] arguments) throws Exception {
        List<String> expressions = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))
                .lines()
                .collect(Collectors.toList());
        TableEnvironment tables = TableEnvironment.create(EnvironmentSettings.inStreamingMode());
        tables.getConfig().setLocalTimeZone(ZoneId.of("UTC"));
        tables.getConfig().set("parallelism.default", "1");
        CloseableIterator<Row> rows =
                tables.executeSql("SELECT " + String.join(",\n", expressions)).collect();
        Row row = rows.next();
        for (int i = 0; i < row.getArity(); i++) {
            System.out.println(show(row.getField(i)));
        }
        System.exit(0);
    }
}
