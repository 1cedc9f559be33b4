package probe;

import org.apache.flink.cdc.common.configuration.ConfigOptions;
import org.apache.flink.cdc.common.configuration.Configuration;
import org.apache.flink.cdc.common.types.DataType;
import org.apache.flink.cdc.common.types.DataTypes;
import org.apache.flink.cdc.common.udf.UserDefinedFunction;
import org.apache.flink.cdc.common.udf.UserDefinedFunctionContext;

public class Configured implements UserDefinedFunction {
    private String text;

    public DataType getReturnType(UserDefinedFunctionContext context) {
        return DataTypes.VARCHAR(Integer.parseInt(context.configuration().toMap().get("width")));
    }

    @Override
    public void open(UserDefinedFunctionContext context) {
        Configuration options = context.configuration();
        text = options.get(ConfigOptions.key("greeting").stringType().noDefaultValue())
                + options.get(ConfigOptions.key("width").intType().defaultValue(0))
                + options.getOptional(ConfigOptions.key("absent").stringType().noDefaultValue()).isPresent();
    }

    public Object eval(Integer id) {
        return text + id;
    }
}
