package probe;

import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.table.api.dataview.ListView;
import org.apache.flink.table.api.dataview.MapView;
import org.apache.flink.table.functions.AggregateFunction;

/** Uses the constructors that Flink 2 removed. */
@SuppressWarnings({"serial", "deprecation"})
public class OldViews extends AggregateFunction<String, OldViews.State> {
    public static class State {
        public ListView<String> all = new ListView<>(Types.STRING);
        public MapView<String, Boolean> distinct = new MapView<>(Types.STRING, Types.BOOLEAN);
    }

    @Override
    public State createAccumulator() {
        return new State();
    }

    public void accumulate(State state, String word) throws Exception {
        state.all.add(word);
        state.distinct.put(word, true);
    }

    @Override
    public String getValue(State state) {
        return state.distinct.getMap().size() + " of " + state.all.getList().size();
    }
}
