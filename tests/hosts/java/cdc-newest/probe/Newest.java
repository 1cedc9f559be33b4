package probe;

import org.apache.flink.cdc.common.data.ArrayData;
import org.apache.flink.cdc.common.data.MapData;
import org.apache.flink.cdc.common.types.variant.Variant;
import org.apache.flink.cdc.common.udf.UserDefinedFunction;

public class Newest implements UserDefinedFunction {
    public Variant eval(Variant document, String field) {
        return document == null ? null : document.getField(field);
    }

    public String eval(MapData map) {
        ArrayData keys = map.keyArray();
        return keys.getString(0) + "=" + map.valueArray().getInt(0);
    }
}
