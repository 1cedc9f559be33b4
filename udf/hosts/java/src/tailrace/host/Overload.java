package tailrace.host;

import java.lang.reflect.Array;
import java.lang.reflect.Method;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import org.apache.flink.table.types.DataType;
import tailrace.host.Arguments.Fit;

/** One method, and how the arguments of a call reach it. Its leading parameters, if any, are the host's to fill. */
final class Overload {
    private static final int VARIADIC = 1_000_000;

    final Method method;
    private final int leading;
    private final Fit[] fits;
    private final boolean[] isPrimitive;
    private final int width;
    private final int fixed;
    private final Class<?> repeated;
    private int cost;

    private Overload(Method method, int leading, int count) {
        this.method = method;
        this.leading = leading;
        fits = new Fit[count];
        isPrimitive = new boolean[count];
        width = method.getParameterCount();
        fixed = width - leading - (method.isVarArgs() ? 1 : 0);
        repeated = method.isVarArgs() ? method.getParameterTypes()[width - 1].getComponentType() : null;
        cost = method.isVarArgs() ? VARIADIC : 0;
    }

    /** The method that fits best, or null. {@code hints} may be null. See Arguments.fit. */
    static Overload choose(
            List<Method> methods, int leading, List<SqlType> types, List<DataType> hints, boolean settled) {
        Overload best = null;
        for (Method method : methods) {
            Overload overload = new Overload(method, leading, types.size());
            if (overload.fit(types, hints, settled) && (best == null || overload.cost < best.cost)) {
                best = overload;
            }
        }
        return best;
    }

    private boolean fit(List<SqlType> types, List<DataType> hints, boolean settled) {
        if (fixed < 0 || (repeated == null ? types.size() != fixed : types.size() < fixed)) {
            return false;
        }
        Type[] parameters = method.getGenericParameterTypes();
        for (int i = 0; i < fits.length; i++) {
            Type parameter = i < fixed ? parameters[leading + i] : JavaTypes.component(parameters[width - 1]);
            fits[i] = Arguments.fit(types.get(i), parameter, hints == null ? null : hints.get(i), settled);
            if (fits[i] == null) {
                return false;
            }
            isPrimitive[i] = JavaTypes.erase(parameter).isPrimitive();
            cost += fits[i].cost;
        }
        return true;
    }

    List<SqlType> parameters() {
        List<SqlType> types = new ArrayList<>();
        for (Fit fit : fits) {
            types.add(fit.type);
        }
        return types;
    }

    /** One row's arguments, after room for the leading ones; or null if a primitive would have to take a NULL. */
    Object[] arguments(Object[][] columns, int row) {
        Object[] arguments = new Object[width];
        if (repeated != null) {
            arguments[width - 1] = Array.newInstance(repeated, fits.length - fixed);
        }
        for (int i = 0; i < fits.length; i++) {
            Object cell = columns[i][row];
            if (cell == null && isPrimitive[i]) {
                return null;
            }
            if (i < fixed) {
                arguments[leading + i] = fits[i].apply(cell);
            } else {
                Array.set(arguments[width - 1], i - fixed, fits[i].apply(cell));
            }
        }
        return arguments;
    }

    static String show(Method method, int leading) {
        StringJoiner text = new StringJoiner(", ", "(", ")");
        Type[] parameters = method.getGenericParameterTypes();
        for (int i = leading; i < parameters.length; i++) {
            boolean repeats = method.isVarArgs() && i == parameters.length - 1;
            text.add(
                    repeats
                            ? JavaTypes.show(JavaTypes.component(parameters[i])) + "..."
                            : JavaTypes.show(parameters[i]));
        }
        return text.toString();
    }
}
