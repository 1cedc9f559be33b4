package tailrace.host;

import java.util.ArrayList;
import java.util.List;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.inference.TypeInferenceUtil;

/** The method that a call site means, and the types around it. */
final class Binding {
    final Overload overload;
    /** Null if the class does not say. */
    final SqlType result;

    private final List<DataType> hints;
    private final Definition definition;

    Binding(Definition definition, Site site) throws ReflectiveOperationException {
        this.definition = definition;
        int leading = definition.kind.leadingParameters();
        if (definition.inference == null) {
            hints = null;
            overload = found(Overload.choose(definition.methods, leading, site.types, null, false), site);
            result = definition.resultOf(overload.method);
            return;
        }
        TypeInferenceUtil.Result inferred = definition.inference.run(site);
        hints = inferred.getExpectedArgumentTypes();
        List<SqlType> parameters = new ArrayList<>();
        for (int i = 0; i < site.types.size(); i++) {
            parameters.add(found(FlinkInference.parameter(site.types.get(i), hints.get(i)), site));
        }
        overload = Overload.choose(definition.methods, leading, parameters, hints, true);
        if (overload == null) {
            throw new Refusal("no usable " + definition.kind.methodName() + ": the type inference of "
                    + definition.entry.name + " accepts " + SqlType.list(parameters) + ", which no method takes");
        }
        result = definition.asRows(FlinkTypes.toSql(inferred.getOutputDataType()));
    }

    private <T> T found(T choice, Site site) {
        if (choice == null) {
            throw new Refusal(definition.noOverload(site));
        }
        return choice;
    }

    /** The `retract` that undoes the chosen `accumulate`, or null if the class has none at all. */
    Overload retraction() {
        if (definition.methodsNamed("retract").isEmpty()) {
            return null;
        }
        Overload retract = Overload.choose(definition.methodsNamed("retract"), 1, overload.parameters(), hints, true);
        if (retract == null) {
            throw new Refusal("no retract of " + definition.entry.name + " takes " + SqlType.list(overload.parameters())
                    + ", as its accumulate does");
        }
        return retract;
    }

    void write(Output out) {
        List<SqlType> parameters = overload.parameters();
        out.putInt(parameters.size());
        parameters.forEach(parameter -> parameter.write(out));
        out.putBoolean(result != null);
        if (result != null) {
            result.write(out);
        }
    }
}
