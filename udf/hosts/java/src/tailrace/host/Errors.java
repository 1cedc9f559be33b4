package tailrace.host;

import java.lang.reflect.InvocationTargetException;
import java.util.concurrent.CompletionException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Messages for the user. */
final class Errors {
    private static final int MESSAGE_LIMIT = 1000;
    private static final int FRAME_LIMIT = 10;
    private static final int CAUSE_LIMIT = 4;
    private static final int FIRST_CLASS_FILE_VERSION = 44;

    private Errors() {}

    /** The exception and its causes, each with the frames of the user's code. */
    static String explain(Throwable error) {
        StringBuilder text = new StringBuilder();
        int shown = 0;
        for (Throwable cause = error; cause != null && shown < CAUSE_LIMIT; cause = cause.getCause()) {
            boolean wraps = cause instanceof InvocationTargetException || cause instanceof CompletionException;
            if (wraps && cause.getCause() != null) {
                continue;
            }
            text.append(shown++ == 0 ? "" : "\ncaused by ");
            if (cause instanceof Refusal) {
                return text.append(cause.getMessage()).toString();
            }
            String linkage = explainLinkage(cause);
            String summary = linkage != null ? linkage : cause.toString();
            text.append(summary, 0, Math.min(summary.length(), MESSAGE_LIMIT));
            addFrames(text, cause.getStackTrace());
            if (linkage != null) {
                break;
            }
        }
        return text.toString();
    }

    private static String explainLinkage(Throwable error) {
        String message = String.valueOf(error.getMessage());
        if (error instanceof UnsupportedClassVersionError) {
            Matcher found =
                    Pattern.compile("^(\\S+) .*class file version (\\d+)").matcher(message);
            if (found.find()) {
                int needed = Integer.parseInt(found.group(2)) - FIRST_CLASS_FILE_VERSION;
                int running = Runtime.version().feature();
                return "the class file of " + found.group(1).replace('/', '.') + " is too new: it is for Java " + needed
                        + ", and this is Java " + running + "; set JAVA_HOME to Java " + needed
                        + " or later, or compile with --release " + running;
            }
        }
        if (error instanceof NoClassDefFoundError && error.getCause() instanceof ClassNotFoundException) {
            return "it needs the class " + message.replace('/', '.') + ", which is in no jar; add its jar with --jar";
        }
        return null;
    }

    /** The frames from the throw down to the user's method that the host called. */
    private static void addFrames(StringBuilder text, StackTraceElement[] frames) {
        int end = 0;
        for (int i = 0; i < frames.length; i++) {
            end = UserClassLoader.NAME.equals(frames[i].getClassLoaderName()) ? i + 1 : end;
        }
        int shown = 0;
        for (int i = 0; i < end && shown < FRAME_LIMIT; i++) {
            StackTraceElement frame = frames[i];
            boolean isUsers = UserClassLoader.NAME.equals(frame.getClassLoaderName());
            if (isUsers || (i < 3 && !frame.getClassName().startsWith("tailrace.host."))) {
                text.append("\n  at ").append(frame.getClassName()).append('.').append(frame.getMethodName());
                text.append('(').append(frame.getFileName() == null ? "unknown source" : frame.getFileName());
                text.append(frame.getLineNumber() > 0 ? ":" + frame.getLineNumber() : "")
                        .append(')');
                shown++;
            }
        }
    }

    /** The innermost cause, where Flink puts what is really wrong. */
    static Throwable root(Throwable error) {
        Throwable cause = error;
        for (int depth = 0; cause.getCause() != null && depth < 100; depth++) {
            cause = cause.getCause();
        }
        return cause;
    }
}
