package tailrace.host;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** An entry of `user-defined-function`. */
final class Entry {
    final String name;
    final String className;
    final List<String> arguments = new ArrayList<>();
    final Map<String, String> options = new LinkedHashMap<>();
    final int capacity;
    final int timeoutMillis;
    final int retries;

    Entry(Input in) {
        name = in.getString();
        className = in.getString().replace('/', '.');
        in.getString(); // Python's code
        for (int left = in.getInt(); left > 0; left--) {
            arguments.add(in.getString());
        }
        for (int left = in.getInt(); left > 0; left--) {
            options.put(in.getString(), in.getString());
        }
        capacity = in.getInt();
        timeoutMillis = in.getInt();
        retries = in.getInt();
    }
}
