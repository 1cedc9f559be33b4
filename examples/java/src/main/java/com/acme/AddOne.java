package com.acme;

import org.apache.flink.cdc.common.udf.UserDefinedFunction;

/** A scalar function: one value for each row. Each `eval` is an overload, and NULL arrives as null. */
public class AddOne implements UserDefinedFunction {
    public Integer eval(Integer number) {
        return number == null ? null : Math.addExact(number, 1);
    }

    public Long eval(Long number) {
        return number == null ? null : Math.addExact(number, 1L);
    }
}
