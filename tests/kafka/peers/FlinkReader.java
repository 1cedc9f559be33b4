import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.StringJoiner;
import org.apache.flink.api.common.functions.util.ListCollector;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.formats.common.TimestampFormat;
import org.apache.flink.formats.json.debezium.DebeziumJsonDeserializationSchema;
import org.apache.flink.table.data.ArrayData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.types.logical.ArrayType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;
import org.apache.flink.table.types.utils.TypeConversions;

/**
 * Reads each line with Flink's debezium-json format, and prints each row that comes of it: its kind, then its cells,
 * separated by tabs. Arguments: the ROW type, and the value of timestamp-format.standard.
 */
public final class FlinkReader {
    private FlinkReader() {}

    private static String show(Object cell, LogicalType type) {
        if (cell instanceof ArrayData array) {
            LogicalType element = ((ArrayType) type).getElementType();
            StringJoiner items = new StringJoiner(",", "[", "]");
            for (int i = 0; i < array.size(); i++) {
                items.add(show(ArrayData.createElementGetter(element).getElementOrNull(array, i), element));
            }
            return items.toString();
        }
        return cell instanceof byte[] bytes ? HexFormat.of().formatHex(bytes) : String.valueOf(cell);
    }

    public static void main(String[] arguments) throws Exception {
        RowType type = (RowType) LogicalTypeParser.parse(arguments[0], FlinkReader.class.getClassLoader());
        var format = new DebeziumJsonDeserializationSchema(
                TypeConversions.fromLogicalToDataType(type), List.of(), TypeInformation.of(RowData.class), false, false,
                TimestampFormat.valueOf(arguments[1]));
        format.open(null);
        List<RowData> rows = new ArrayList<>();
        for (String line : new String(System.in.readAllBytes(), StandardCharsets.UTF_8).split("\n")) {
            format.deserialize(line.getBytes(StandardCharsets.UTF_8), new ListCollector<>(rows));
        }
        for (RowData row : rows) {
            StringJoiner cells = new StringJoiner("\t").add(row.getRowKind().shortString());
            for (int i = 0; i < type.getFieldCount(); i++) {
                cells.add(show(RowData.createFieldGetter(type.getTypeAt(i), i).getFieldOrNull(row), type.getTypeAt(i)));
            }
            System.out.println(cells);
        }
    }
}
