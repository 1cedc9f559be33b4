package com.acme;

import java.util.Optional;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.catalog.DataTypeFactory;
import org.apache.flink.table.data.ArrayData;
import org.apache.flink.table.data.MapData;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.table.types.inference.InputTypeStrategies;
import org.apache.flink.table.types.inference.TypeInference;
import org.apache.flink.table.types.logical.LogicalTypeRoot;

/** A result whose type follows from the argument's: MAP&lt;K, V&gt; gives ARRAY&lt;K&gt;. */
public class MapKeys extends ScalarFunction {
    private static final long serialVersionUID = 1;

    public ArrayData eval(MapData map) {
        return map == null ? null : map.keyArray();
    }

    @Override
    public TypeInference getTypeInference(DataTypeFactory factory) {
        return TypeInference.newBuilder()
                .inputTypeStrategy(InputTypeStrategies.sequence(InputTypeStrategies.logical(LogicalTypeRoot.MAP)))
                .outputTypeStrategy(call -> Optional.of(DataTypes.ARRAY(
                                call.getArgumentDataTypes().get(0).getChildren().get(0))
                        .bridgedTo(ArrayData.class)))
                .build();
    }
}
