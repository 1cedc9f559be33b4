package tailrace.host;

import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;

/** As in Flink, a user's jars win over the host's libraries, except for the classes that both sides must share. */
final class UserClassLoader extends URLClassLoader {
    static final String NAME = "functions";

    private static final String[] SHARED = {
        "java.", "javax.xml.", "org.w3c.", "org.xml.", "org.apache.flink.", "org.slf4j.", "com.esotericsoftware."
    };

    static {
        registerAsParallelCapable();
    }

    UserClassLoader(URL[] jars) {
        super(NAME, jars, UserClassLoader.class.getClassLoader());
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        for (String prefix : SHARED) {
            if (name.startsWith(prefix)) {
                return super.loadClass(name, resolve);
            }
        }
        synchronized (getClassLoadingLock(name)) {
            Class<?> loaded = findLoadedClass(name);
            try {
                return loaded != null ? loaded : findClass(name);
            } catch (ClassNotFoundException notOurs) {
                return getParent().loadClass(name);
            }
        }
    }

    @Override
    protected Class<?> findClass(String name) throws ClassNotFoundException {
        URL place = findResource(name.replace('.', '/') + ".class");
        if (place == null) {
            throw new ClassNotFoundException(name);
        }
        byte[] bytes;
        try (InputStream stream = place.openStream()) {
            bytes = stream.readAllBytes();
        } catch (IOException error) {
            throw new ClassNotFoundException(name, error);
        }
        String constants = new String(bytes, StandardCharsets.ISO_8859_1);
        if (!constants.contains(OldDataViews.PACKAGE) || !constants.contains("/TypeInformation;)V")) {
            return super.findClass(name);
        }
        byte[] adapted = OldDataViews.adapt(bytes);
        return defineClass(name, adapted, 0, adapted.length);
    }
}
