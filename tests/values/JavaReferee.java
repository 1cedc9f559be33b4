import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.ZoneId;
import java.time.format.DateTimeFormatter;
import java.util.Locale;

/** Says what Java makes of each line of input: a command and its arguments, separated by tabs. */
public final class JavaReferee {
    private JavaReferee() {}

    private static String answer(String[] words) {
        return switch (words[0]) {
            case "format" -> DateTimeFormatter.ofPattern(words[1], Locale.US)
                    .format(Instant.parse(words[2]).atZone(ZoneId.of(words[3])));
            case "upper" -> words[1].toUpperCase(Locale.ROOT);
            case "lower" -> words[1].toLowerCase(Locale.ROOT);
            case "substring" -> words[1].substring(Integer.parseInt(words[2]), Integer.parseInt(words[3]));
            case "replace" -> words[1].replaceAll(words[2], "_");
            default -> throw new IllegalArgumentException(words[0]);
        };
    }

    public static void main(String[] arguments) throws IOException {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            out.println(answer(line.split("\t", -1)));
        }
        out.flush();
    }
}
