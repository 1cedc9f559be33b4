package tailrace.host;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.EOFException;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.URL;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The worker process that runs Java functions for tailrace. Its arguments are the user's jars. udf/hosts/wire.h
 * describes the protocol, and udf/hosts/process.h the descriptors.
 */
public final class Server {
    private static final int DESCRIBE = 1;
    private static final int BIND = 2;
    private static final int OPEN = 3;
    private static final int CALL = 4;
    private static final int EXPAND = 5;
    private static final int FOLD = 6;
    private static final int CLOSE = 7;

    private static final int DONE = 0;
    private static final int FAILED = 1;

    private final Map<Integer, OpenFunction> functions = new HashMap<>();
    private final Output out = new Output();
    private final ByteBuffer progress;
    private final DataInputStream requests;
    private final OutputStream replies;

    private Server(DataInputStream requests, OutputStream replies) throws IOException {
        this.requests = requests;
        this.replies = replies;
        try (FileChannel memory =
                FileChannel.open(Path.of("/proc/self/fd/5"), StandardOpenOption.READ, StandardOpenOption.WRITE)) {
            progress = memory.map(FileChannel.MapMode.READ_WRITE, 0, Long.BYTES).order(ByteOrder.nativeOrder());
        }
    }

    public static void main(String[] jars) throws IOException {
        System.setProperty("kryo.unsafe", "false");
        URL[] places = new URL[jars.length];
        for (int i = 0; i < jars.length; i++) {
            places[i] = new File(jars[i]).toURI().toURL();
        }
        Thread.currentThread().setContextClassLoader(new UserClassLoader(places));
        try (DataInputStream requests =
                        new DataInputStream(new BufferedInputStream(new FileInputStream("/proc/self/fd/3")));
                OutputStream replies = new FileOutputStream("/proc/self/fd/4")) {
            new Server(requests, replies).serve();
        } catch (EOFException daemonIsDone) {
            System.exit(0); // threads that functions left running must not keep the process
        } catch (Throwable error) {
            System.err.println(error);
            System.exit(1);
        }
    }

    private void serve() throws IOException {
        byte[] frame = new byte[1 << 16];
        while (true) {
            requests.readFully(frame, 0, Integer.BYTES);
            int length = new Input(frame, Integer.BYTES).getInt();
            frame = length > frame.length ? new byte[length + length / 2] : frame;
            requests.readFully(frame, 0, length);
            try {
                out.begin(DONE);
                perform(new Input(frame, length));
            } catch (Throwable error) {
                out.begin(FAILED);
                out.putString(Errors.explain(error));
            }
            out.send(replies);
        }
    }

    /** The request that is being performed still needs its frame, so an answer has its own. */
    private Input ask(Output question) {
        try {
            question.send(replies);
            byte[] header = requests.readNBytes(Integer.BYTES);
            byte[] frame = new byte[new Input(header, Integer.BYTES).getInt()];
            requests.readFully(frame);
            Input answer = new Input(frame, frame.length);
            answer.getByte();
            return answer;
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private void perform(Input in) throws Exception {
        int request = in.getByte();
        switch (request) {
            case DESCRIBE:
                new Definition(new Entry(in)).describe(out);
                break;
            case BIND:
                bind(in);
                break;
            case OPEN:
                functions.put(in.getInt(), open(in));
                break;
            case CALL:
                functions.get(in.getInt()).call(in, out);
                break;
            case EXPAND:
                functions.get(in.getInt()).expand(in, out);
                break;
            case FOLD:
                ((Aggregate) functions.get(in.getInt())).fold(in, out, this::ask);
                break;
            case CLOSE:
                functions.remove(in.getInt()).definition.close();
                break;
            default:
                throw new Refusal("the Java host does not know request " + request);
        }
    }

    private void bind(Input in) throws ReflectiveOperationException {
        Definition definition = new Definition(new Entry(in));
        Binding binding = new Binding(definition, new Site(in));
        if (definition.kind.aggregates()) {
            binding.retraction();
        }
        binding.write(out);
    }

    /** Binds again, since this may not be the process that did. */
    private OpenFunction open(Input in) throws Exception {
        Entry entry = new Entry(in);
        int count = in.getInt();
        List<SqlType> parameters = new ArrayList<>();
        while (parameters.size() < count) {
            parameters.add(SqlType.read(in));
        }
        SqlType result = SqlType.read(in);
        Binding binding = new Binding(new Definition(entry), new Site(in));
        if (!SqlType.list(parameters).equals(SqlType.list(binding.overload.parameters()))) {
            throw new Refusal("its class has changed since the pipeline started; start the pipeline again");
        }
        /* As in Flink, the object that runs is not the one that was asked about types. */
        Definition definition = new Definition(entry);
        OpenFunction function = definition.kind.aggregates()
                ? new Aggregate(definition, binding, result, progress)
                : definition.kind.isAsync()
                        ? new Lookup(definition, binding, result, progress)
                        : new OpenFunction(definition, binding, result, progress);
        definition.open();
        return function;
    }
}
