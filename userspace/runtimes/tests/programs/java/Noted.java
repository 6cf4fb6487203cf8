// SPDX-License-Identifier: GPL-2.0 OR MIT

import java.io.InputStream;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.function.IntSupplier;

/** Notes its stack beneath each kind of frame. */
public class Noted {
    static String key;

    public static int probe() {
        if (key != null) Notes.access(Notes.note(key));
        return 1;
    }

    static int at(String name, IntSupplier work) {
        key = name;
        try {
            return work.getAsInt();
        } finally {
            key = null;
        }
    }

    static int inner(int value) {
        return probe() + value;
    }

    static int middle(int value) {
        return inner(value + 1) * 2;
    }

    static int outer(int value) {
        return middle(value)
            + 3;
    }

    static void atEachTier() {
        for (int tier = 0; tier < 8; tier++) {
            at("inlined", () -> outer(1));
            for (int call = 0; call < 50 << tier; call++) outer(call);
        }
    }

    static int descend(int depth) {
        return depth == 0 ? probe() : descend(depth - 1) + 1;
    }

    static int größe𝒳() {
        return probe();
    }

    static int throwing() {
        try {
            throw new IllegalStateException() {
                @Override
                public Throwable fillInStackTrace() {
                    probe();
                    return this;
                }
            };
        } catch (IllegalStateException caught) {
            return probe();
        }
    }

    static class Initialised {
        static final int VALUE = probe();
    }

    static class Base {
        int size() {
            return 1;
        }
    }

    static class Late extends Base {
        @Override
        int size() {
            return 2;
        }
    }

    /** Its compiled code relies on Base having no subclass, and is on the stack when one is loaded. */
    static int trusting(Base base) {
        return base.size() + invalidate() + base.size();
    }

    static int invalidate() {
        try {
            if (key != null) Class.forName("Noted$Late");
        } catch (ClassNotFoundException missing) {
            throw new AssertionError(missing);
        }
        return probe();
    }

    static int looping() {
        int total = 0;
        for (int round = 0; round <= 200_000; round++) total += round % 100_000 == 0 ? probe() : round;
        return total;
    }

    public static class Made000 implements IntSupplier {
        public int getAsInt() {
            return probe();
        }
    }

    /** Each class has a name of its own, is compiled, and is unloaded before the next is made. */
    static void makeAndFree() throws Exception {
        String template;
        try (InputStream file = Noted.class.getResourceAsStream("Noted$Made000.class")) {
            template = new String(file.readAllBytes(), "ISO-8859-1");
        }
        for (int count = 100; count < 112; count++) {
            byte[] bytes = template.replace("Made000", "Made" + count).getBytes("ISO-8859-1");
            IntSupplier made = (IntSupplier) new ClassLoader() {
                Class<?> make() {
                    return defineClass(null, bytes, 0, bytes.length);
                }
            }.make().getConstructor().newInstance();
            at("made", made);
            for (int call = 0; call < 1000; call++) made.getAsInt();
            at("made", made);
            made = null;
            System.gc();
        }
    }

    interface Risky {
        Object call() throws Throwable;
    }

    static IntSupplier safe(Risky work) {
        return () -> {
            try {
                work.call();
                return 0;
            } catch (Throwable thrown) {
                throw new AssertionError(thrown);
            }
        };
    }

    public static void main(String[] arguments) throws Exception {
        at("plain", Noted::probe);
        at("names", Noted::größe𝒳);
        at("deep", () -> descend(900));
        at("thrown", Noted::throwing);
        at("initialiser", () -> Initialised.VALUE);
        at("reflection", safe(() -> Noted.class.getMethod("probe").invoke(null)));
        at("handle", safe(() -> MethodHandles.lookup()
            .findStatic(Noted.class, "probe", MethodType.methodType(int.class)).invoke()));
        at("native", safe(() -> {
            Notes.callBack(() -> Notes.callBack(Noted::probe));
            return null;
        }));
        at("thread", safe(() -> {
            Thread thread = new Thread(Noted::probe);
            thread.start();
            thread.join();
            return null;
        }));
        atEachTier();
        at("deep", () -> descend(900));
        at("loop", Noted::looping);
        Base base = new Base();
        for (int call = 0; call < 20_000; call++) trusting(base);
        at("invalid", () -> trusting(base));
        makeAndFree();
    }
}
