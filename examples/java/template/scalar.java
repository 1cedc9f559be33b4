import org.apache.flink.cdc.common.udf.UserDefinedFunction;

/** Doubles a number. Each `eval` is an overload, and NULL arrives as null. */
public class MyFunction implements UserDefinedFunction {
    public Long eval(Long number) {
        return number == null ? null : Math.multiplyExact(number, 2);
    }
}
