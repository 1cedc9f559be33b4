package com.acme;

import java.util.Locale;
import org.apache.flink.cdc.common.udf.UserDefinedFunction;

/** A parameter of type Object takes any value. */
public class Format implements UserDefinedFunction {
    public String eval(Object value, String pattern) {
        return value == null || pattern == null ? null : String.format(Locale.ROOT, pattern, value);
    }
}
