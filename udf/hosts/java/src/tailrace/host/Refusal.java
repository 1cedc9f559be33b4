package tailrace.host;

/** A fault that the host found itself. Its text is the whole message. */
final class Refusal extends RuntimeException {
    private static final long serialVersionUID = 1;

    Refusal(String message) {
        super(message, null, false, false);
    }
}
