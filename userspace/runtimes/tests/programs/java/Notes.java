// SPDX-License-Identifier: GPL-2.0 OR MIT

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/** Notes a stack in the form that notes.rs describes. */
final class Notes {
    static final PrintStream OUT =
        new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
    private static final StackWalker WALKER = StackWalker.getInstance(StackWalker.Option.SHOW_HIDDEN_FRAMES);
    private static final Map<String, Integer> COUNTS = new HashMap<>();

    static {
        System.load(System.getProperty("natives"));
        // The VM's stubs have no file.
        OUT.println("without built-in functions");
    }

    static native void access(String path);

    /** Runs `callee` beneath a function of C. */
    static native void callBack(Runnable callee);

    /** Prints the stack of its caller, and returns the path which that must pass to `access`. */
    static String note(String key) {
        return note(key, "Notes.access");
    }

    /** Prints the stack that each of these callees, which cannot note their own, has in its caller. */
    static void mayCall(String... callees) {
        for (String callee : callees) note("callee", callee);
    }

    private static synchronized String note(String key, String callee) {
        int count = COUNTS.merge(key, 1, Integer::sum);
        String name = count > 1 ? key + "-" + count : key;
        StringBuilder line = new StringBuilder(name + "\t" + callee + "\tNotes.java\t0");
        for (StackWalker.StackFrame frame : WALKER.walk(frames -> frames.skip(2).toList())) {
            if (frame.getFileName() == null) continue;
            line.append('\t').append(frame.getClassName()).append('.').append(frame.getMethodName());
            line.append('\t').append(frame.getFileName()).append('\t').append(Math.max(frame.getLineNumber(), 0));
        }
        OUT.println(line);
        return "/noted/" + name;
    }
}
