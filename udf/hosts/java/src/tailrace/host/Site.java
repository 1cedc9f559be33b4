package tailrace.host;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A call as it is written: the types of its arguments before any cast, and the cells of those that are constant. */
final class Site {
    final List<SqlType> types = new ArrayList<>();
    final Map<Integer, Object> constants = new HashMap<>();

    Site(Input in) {
        for (int i = 0, count = in.getInt(); i < count; i++) {
            types.add(SqlType.read(in));
            if (in.getBoolean()) {
                constants.put(i, Columns.read(in, types.get(i), 1)[0]);
            }
        }
    }
}
