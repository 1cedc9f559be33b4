package probe;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import org.apache.flink.table.api.dataview.ListView;
import org.apache.flink.table.api.dataview.MapView;
import org.apache.flink.table.functions.AggregateFunction;

/** Does each command to a MapView and a ListView, and to plain twins of them. The value says whether they agree. */
@SuppressWarnings("serial")
public class LargeViews extends AggregateFunction<String, LargeViews.State> {
    public static class State {
        public MapView<Long, List<Long>> map = new MapView<>();
        public MapView<Long, List<Long>> spare = new MapView<>();
        public ListView<Long> list = new ListView<>();
        public Map<Long, List<Long>> plainMap = new HashMap<>();
        public List<Long> plainList = new ArrayList<>();
        public int commands;
    }

    @Override
    public State createAccumulator() {
        return new State();
    }

    public void accumulate(State state, String command, Long n) throws Exception {
        state.commands++;
        if (command.equals("renew")) {
            state.map = new MapView<>();
            state.list = new ListView<>();
        } else if (command.equals("swap")) {
            MapView<Long, List<Long>> map = state.map;
            state.map = state.spare;
            state.spare = map;
            state.map.putAll(map.getMap());
            map.clear();
        } else if (command.equals("move")) {
            state.spare = state.map;
            state.map = new MapView<>();
            state.map.putAll(state.spare.getMap());
        }
        obey(command, n, state.map.getMap(), state.list.getList());
        obey(command, n, state.plainMap, state.plainList);
        if (command.equals("fail")) {
            throw new IllegalArgumentException("told to");
        }
    }

    private static void obey(String command, long n, Map<Long, List<Long>> map, List<Long> list) {
        switch (command) {
            case "fill":
                for (long key = 0; key < n; key++) {
                    obey("put", key * 7 % n, map, list);
                }
                break;
            case "put":
            case "fail":
                map.put(n, new ArrayList<>(List.of(n)));
                list.add(n);
                break;
            case "alter":
                map.getOrDefault(n, new ArrayList<>()).add(n);
                break;
            case "remove":
                map.remove(n);
                list.remove(Long.valueOf(n));
                break;
            case "sweep":
                for (Iterator<Map.Entry<Long, List<Long>>> all = map.entrySet().iterator(); all.hasNext(); ) {
                    Map.Entry<Long, List<Long>> entry = all.next();
                    if (entry.getKey() % 97 == n % 97) {
                        all.remove();
                    } else if (entry.getKey() % 89 == n % 89) {
                        entry.getValue().add(-n);
                    }
                }
                break;
            case "sort":
                list.sort(null);
                break;
            case "clear":
            case "renew":
                map.clear();
                list.clear();
                break;
            default:
                break;
        }
    }

    @Override
    public String getValue(State state) {
        Map<Long, List<Long>> map = state.map.getMap();
        boolean agree = new HashMap<>(map).equals(state.plainMap)
                && map.size() == state.plainMap.size()
                && state.plainList.equals(state.list.getList());
        return (agree ? "same " : "different ") + map.getClass().getSimpleName() + " " + state.commands;
    }
}
