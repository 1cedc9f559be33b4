package tailrace.host;

import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Modifier;
import java.math.BigDecimal;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.function.Function;
import org.apache.commons.lang3.ClassUtils;

/** Makes a function from its class and the entry's `arguments`, which are text. */
final class Constructors {
    /** Where several constructors could take the arguments, the earlier class wins. */
    private static final List<Map.Entry<Class<?>, Function<String, Object>>> PARSERS = List.of(
            Map.entry(Boolean.class, Constructors::parseBoolean),
            Map.entry(Integer.class, Integer::valueOf),
            Map.entry(Long.class, Long::valueOf),
            Map.entry(Short.class, Short::valueOf),
            Map.entry(Byte.class, Byte::valueOf),
            Map.entry(Double.class, Double::valueOf),
            Map.entry(Float.class, Float::valueOf),
            Map.entry(BigDecimal.class, BigDecimal::new),
            Map.entry(String.class, text -> text),
            Map.entry(Character.class, Constructors::parseCharacter));

    private Constructors() {}

    static Object construct(Class<?> type, List<String> texts) throws ReflectiveOperationException {
        if (Modifier.isAbstract(type.getModifiers())) {
            throw new Refusal("no usable constructor: " + type.getName() + " is abstract");
        }
        Constructor<?>[] constructors = Arrays.stream(type.getDeclaredConstructors())
                .filter(constructor -> !Modifier.isPrivate(constructor.getModifiers()))
                .sorted(Comparator.comparing(Constructors::rank).thenComparing(Constructor::toString))
                .toArray(Constructor<?>[]::new);
        StringJoiner known = new StringJoiner(" or ").setEmptyValue("only private ones");
        for (Constructor<?> constructor : constructors) {
            Object[] arguments = parseAll(constructor, texts);
            if (arguments != null) {
                constructor.setAccessible(true);
                return constructor.newInstance(arguments);
            }
            StringJoiner parameters = new StringJoiner(", ", "(", ")");
            Arrays.stream(constructor.getParameterTypes()).forEach(each -> parameters.add(each.getSimpleName()));
            known.add(parameters.toString());
        }
        throw new Refusal("no usable constructor: " + type.getName() + " has " + known + ", and "
                + (texts.isEmpty()
                        ? "the entry has no `arguments`"
                        : "the " + texts.size() + " in `arguments` fit none"));
    }

    private static int rank(Constructor<?> constructor) {
        int rank = constructor.isVarArgs() ? 1000 : 0;
        for (Class<?> parameter : constructor.getParameterTypes()) {
            rank += parserIndex(parameter);
        }
        return rank;
    }

    private static int parserIndex(Class<?> type) {
        int index = 0;
        while (index < PARSERS.size() && PARSERS.get(index).getKey() != ClassUtils.primitiveToWrapper(type)) {
            index++;
        }
        return index;
    }

    /** Null if they do not fit. */
    private static Object[] parseAll(Constructor<?> constructor, List<String> texts) {
        Class<?>[] parameters = constructor.getParameterTypes();
        int fixed = parameters.length - (constructor.isVarArgs() ? 1 : 0);
        if (constructor.isVarArgs() ? texts.size() < fixed : texts.size() != fixed) {
            return null;
        }
        Object[] arguments = new Object[parameters.length];
        try {
            for (int i = 0; i < fixed; i++) {
                arguments[i] = parse(texts.get(i), parameters[i]);
            }
            if (constructor.isVarArgs()) {
                Class<?> repeated = parameters[fixed].getComponentType();
                arguments[fixed] = Array.newInstance(repeated, texts.size() - fixed);
                for (int i = fixed; i < texts.size(); i++) {
                    Array.set(arguments[fixed], i - fixed, parse(texts.get(i), repeated));
                }
            }
            return arguments;
        } catch (IllegalArgumentException misfit) {
            return null;
        }
    }

    private static Object parse(String text, Class<?> type) {
        int index = parserIndex(type);
        if (index < PARSERS.size()) {
            return PARSERS.get(index).getValue().apply(text);
        }
        for (Object constant : type.isEnum() ? type.getEnumConstants() : new Object[0]) {
            if (((Enum<?>) constant).name().equalsIgnoreCase(text)) {
                return constant;
            }
        }
        throw new IllegalArgumentException();
    }

    private static Boolean parseBoolean(String text) {
        if (!text.equalsIgnoreCase("true") && !text.equalsIgnoreCase("false")) {
            throw new IllegalArgumentException();
        }
        return Boolean.valueOf(text);
    }

    private static Character parseCharacter(String text) {
        if (text.length() != 1) {
            throw new IllegalArgumentException();
        }
        return text.charAt(0);
    }
}
