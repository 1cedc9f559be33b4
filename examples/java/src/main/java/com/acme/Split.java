package com.acme;

import java.util.regex.Pattern;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.annotation.FunctionHint;
import org.apache.flink.table.functions.TableFunction;
import org.apache.flink.types.Row;

/** A table function: any number of rows for each row. */
@FunctionHint(output = @DataTypeHint("ROW<pos INT, part STRING>"))
public class Split extends TableFunction<Row> {
    private static final long serialVersionUID = 1;

    public void eval(String text, String separator) {
        if (text == null || separator == null || text.isEmpty()) {
            return;
        }
        int pos = 0;
        for (String part : separator.isEmpty() ? new String[] {text} : text.split(Pattern.quote(separator), -1)) {
            collect(Row.of(++pos, part));
        }
    }
}
