package tailrace.host;

import java.io.File;
import java.lang.reflect.Method;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.cdc.common.configuration.Configuration;
import org.apache.flink.cdc.common.types.DataType;
import org.apache.flink.cdc.common.udf.UserDefinedFunctionContext;
import org.apache.flink.metrics.MetricGroup;
import org.apache.flink.metrics.groups.UnregisteredMetricsGroup;
import org.apache.flink.table.catalog.DataTypeFactory;
import org.apache.flink.table.functions.AggregateFunction;
import org.apache.flink.table.functions.AsyncScalarFunction;
import org.apache.flink.table.functions.AsyncTableFunction;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.ImperativeAggregateFunction;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.table.functions.TableAggregateFunction;
import org.apache.flink.table.functions.TableFunction;
import org.apache.flink.table.functions.UserDefinedFunction;

/** A new object of an entry's class, and what kind of function it is. */
final class Definition {
    private static final int VARIES = 0;
    private static final int DETERMINISTIC = 1;
    private static final int UNDECLARED = 2;

    /** In the order of udf/abi.h. */
    enum FunctionKind {
        SCALAR(ScalarFunction.class),
        TABLE(TableFunction.class),
        AGGREGATE(AggregateFunction.class),
        TABLE_AGGREGATE(TableAggregateFunction.class),
        ASYNC_SCALAR(AsyncScalarFunction.class),
        ASYNC_TABLE(AsyncTableFunction.class);

        private final Class<?> base;

        FunctionKind(Class<?> base) {
            this.base = base;
        }

        boolean aggregates() {
            return this == AGGREGATE || this == TABLE_AGGREGATE;
        }

        boolean isAsync() {
            return this == ASYNC_SCALAR || this == ASYNC_TABLE;
        }

        boolean emits() {
            return this == TABLE || this == TABLE_AGGREGATE || this == ASYNC_TABLE;
        }

        String methodName() {
            return aggregates() ? "accumulate" : "eval";
        }

        /** The accumulator, or the future. */
        int leadingParameters() {
            return aggregates() || isAsync() ? 1 : 0;
        }
    }

    final Entry entry;
    final Object function;
    final FunctionKind kind;
    /** Every `eval`, or every `accumulate`. */
    final List<Method> methods;
    /** May be null. */
    final FlinkInference inference;

    Definition(Entry entry) throws ReflectiveOperationException {
        this.entry = entry;
        Class<?> type =
                Class.forName(entry.className, true, Thread.currentThread().getContextClassLoader());
        function = Constructors.construct(type, entry.arguments);
        kind = kindOf(function);
        methods = methodsNamed(kind.methodName());
        methods.removeIf(method -> method.getParameterCount() < kind.leadingParameters()
                || (kind.isAsync() && method.getParameterTypes()[0] != CompletableFuture.class)
                || (kind == FunctionKind.SCALAR && method.getReturnType() == void.class));
        if (methods.isEmpty()) {
            String shape = kind.aggregates()
                    ? "takes the accumulator first"
                    : kind.isAsync()
                            ? "takes a CompletableFuture first"
                            : kind.emits() ? "collects rows" : "returns a value";
            throw new Refusal("no usable " + kind.methodName() + ": " + type.getName()
                    + " has no public method of that " + "name that " + shape);
        }
        if (kind == FunctionKind.TABLE_AGGREGATE && emitter() == null) {
            throw new Refusal(type.getName() + " has no public emitValue or emitUpdateWithRetract");
        }
        inference = FlinkInference.of(this);
    }

    private static FunctionKind kindOf(Object function) {
        for (FunctionKind kind : FunctionKind.values()) {
            if (kind.base.isInstance(function)) {
                return kind;
            }
        }
        if (function instanceof UserDefinedFunction) {
            throw new Refusal("Flink's functions of the kind " + ((UserDefinedFunction) function).getKind()
                    + " are not supported");
        }
        return FunctionKind.SCALAR;
    }

    /** The public ones, in an order that does not depend on the JVM. */
    List<Method> methodsNamed(String name) {
        List<Method> found = new ArrayList<>();
        for (Method method : function.getClass().getMethods()) {
            if (method.getName().equals(name)) {
                method.trySetAccessible();
                found.add(method);
            }
        }
        /* A bridge is all there is of a method that is inherited from a class that is not public. */
        List<Method> all = List.copyOf(found);
        found.removeIf(method ->
                method.isBridge() && all.stream().anyMatch(other -> !other.isBridge() && isBridgeTo(method, other)));
        found.sort(Comparator.comparing(Method::toString));
        return found;
    }

    private static boolean isBridgeTo(Method bridge, Method target) {
        boolean bridges = bridge.getParameterCount() == target.getParameterCount();
        for (int i = 0; bridges && i < bridge.getParameterCount(); i++) {
            bridges = bridge.getParameterTypes()[i].isAssignableFrom(target.getParameterTypes()[i]);
        }
        return bridges;
    }

    /** The user's own method, or null if there is none or only the API's. */
    Method overridden(String name, Class<?>... parameters) {
        for (Method method : methodsNamed(name)) {
            boolean isUsers = method.getDeclaringClass().getClassLoader() instanceof UserClassLoader;
            if (isUsers && List.of(method.getParameterTypes()).equals(List.of(parameters))) {
                return method;
            }
        }
        return null;
    }

    /** The first of that name that takes an accumulator and one thing more, or null. */
    private Method accumulatorMethod(String name) {
        return methodsNamed(name).stream()
                .filter(each -> each.getParameterCount() == 2)
                .findFirst()
                .orElse(null);
    }

    Method merger() {
        return accumulatorMethod("merge");
    }

    Method emitter() {
        Method whole = accumulatorMethod("emitValue");
        return whole != null ? whole : accumulatorMethod("emitUpdateWithRetract");
    }

    Type accumulatorType() {
        return JavaTypes.inherited(function.getClass(), ImperativeAggregateFunction.class, 1);
    }

    /** What a method returns or emits where Flink's inference is not used, or null if that is left open. */
    SqlType resultOf(Method method) throws ReflectiveOperationException {
        SqlType declared =
                function instanceof UserDefinedFunction ? FlinkInference.declaredResult(this, method) : cdcResult();
        if (declared != null) {
            return asRows(declared);
        }
        switch (kind) {
            case SCALAR:
                return JavaTypes.toSql(method.getGenericReturnType());
            case ASYNC_SCALAR:
                return JavaTypes.toSql(JavaTypes.argument(method.getGenericParameterTypes()[0], 0));
            default:
                return asRows(JavaTypes.toSql(JavaTypes.inherited(function.getClass(), kind.base, 0)));
        }
    }

    /** The form with a context is newer than the installed API, so both are found by name. */
    private SqlType cdcResult() throws ReflectiveOperationException {
        Method withContext = overridden("getReturnType", UserDefinedFunctionContext.class);
        Method plain = overridden("getReturnType");
        Object type = withContext != null
                ? withContext.invoke(function, cdcContext())
                : plain != null ? plain.invoke(function) : null;
        return type instanceof DataType ? FlinkTypes.toSql((DataType) type) : null;
    }

    /** A function that emits plain values emits rows of one field. */
    SqlType asRows(SqlType type) {
        boolean wraps = kind.emits() && type != null && type.kind != Kind.ROW;
        return wraps ? SqlType.nested(Kind.ROW, List.of("f0"), Collections.singletonList(type)) : type;
    }

    String noOverload(Site site) {
        return "no overload of " + entry.name + " takes " + SqlType.list(site.types) + "; it takes "
                + String.join(" or ", signatures());
    }

    private List<String> signatures() {
        List<String> texts = new ArrayList<>();
        methods.forEach(method -> texts.add(Overload.show(method, kind.leadingParameters())));
        /* Flink shows "(*)" for a strategy that takes anything, which says less than the methods do. */
        return inference == null || inference.signatures().equals(List.of("(*)")) ? texts : inference.signatures();
    }

    void describe(Output out) throws ReflectiveOperationException {
        out.putByte(kind.ordinal());
        if (function instanceof UserDefinedFunction) {
            out.putByte(((UserDefinedFunction) function).isDeterministic() ? DETERMINISTIC : VARIES);
        } else {
            out.putByte(UNDECLARED);
        }
        out.putBoolean(true);
        out.putBoolean(!methodsNamed("retract").isEmpty());
        out.putBoolean(merger() != null);
        out.putBoolean(kind.aggregates()
                && !DataViews.fieldsOf(JavaTypes.erase(accumulatorType())).isEmpty());
        out.putInt(kind.aggregates() ? Accumulators.version(function.getClass(), accumulatorType()) : 0);
        out.putString(""); // no digest: the daemon hashes the copies of the jars that it hands over
        out.putString("");
        List<String> signatures = signatures();
        out.putInt(signatures.size());
        boolean isSingle = signatures.size() == 1 && methods.size() == 1;
        boolean isFixed =
                inference == null || (isSingle && overridden("getTypeInference", DataTypeFactory.class) == null);
        for (int i = 0; i < signatures.size(); i++) {
            SqlType result = isFixed ? resultOf(methods.get(i)) : null;
            out.putString(signatures.get(i) + (result == null ? "" : " -> " + result));
        }
    }

    private UserDefinedFunctionContext cdcContext() {
        return () -> Configuration.fromMap(entry.options);
    }

    void open() throws Exception {
        if (function instanceof UserDefinedFunction) {
            ((UserDefinedFunction) function).open(new FlinkContext());
        } else if (function instanceof org.apache.flink.cdc.common.udf.UserDefinedFunction) {
            ((org.apache.flink.cdc.common.udf.UserDefinedFunction) function).open(cdcContext());
        }
    }

    void close() throws Exception {
        if (function instanceof UserDefinedFunction) {
            ((UserDefinedFunction) function).close();
        } else if (function instanceof org.apache.flink.cdc.common.udf.UserDefinedFunction) {
            ((org.apache.flink.cdc.common.udf.UserDefinedFunction) function).close();
        }
    }

    /** The entry's options stand for the job's parameters, and for the paths of its cached files. */
    private final class FlinkContext extends FunctionContext {
        FlinkContext() {
            super(null, Thread.currentThread().getContextClassLoader(), null);
        }

        @Override
        public String getJobParameter(String key, String fallback) {
            return entry.options.getOrDefault(key, fallback);
        }

        @Override
        public File getCachedFile(String name) {
            if (!entry.options.containsKey(name)) {
                throw new Refusal(
                        "it asks for the cached file " + name + "; give its path in `options`, under that name");
            }
            return new File(entry.options.get(name));
        }

        @Override
        public MetricGroup getMetricGroup() {
            return new UnregisteredMetricsGroup();
        }
    }
}
