// SPDX-License-Identifier: GPL-2.0 OR MIT

/** Notes every stack that it can have, and then repeats calls of each kind. */
public class Calls {
    static boolean noting = true;
    static final long[] FROM = new long[100], TO = new long[100];
    static final Shape[] SHAPES = {new Left(), new Right(), new Copying()};
    static final Runnable CALLEE = new Callee();
    static Object kept;

    static int probe() {
        if (noting) Notes.access(Notes.note("call"));
        return 1;
    }

    static int leaf(int value) {
        return probe() + value;
    }

    interface Shape {
        int size(int value);
    }

    static class Left implements Shape {
        public int size(int value) {
            return leaf(value) + 1;
        }
    }

    static class Right implements Shape {
        public int size(int value) {
            return many(value, 2, 3, 4, 5, 6, 7, 8, 9) * 2;
        }
    }

    static class Copying implements Shape {
        public int size(int value) {
            if (noting) Notes.mayCall("java.lang.Math.sin", "java.lang.System.nanoTime");
            kept = new int[value & 3];
            return leaf((int) Math.sin(value + TO[0]) + (int) System.nanoTime()) & 1;
        }
    }

    static class Callee implements Runnable {
        public void run() {
            leaf(1);
        }
    }

    static int many(int a, int b, int c, int d, int e, int f, int g, int h, int i) {
        return leaf(a + b + c + d + e + f + g + h + i);
    }

    static synchronized int descend(int depth) {
        return depth == 0 ? leaf(0) : descend(depth - 1) + probe();
    }

    static int one_round(int length) {
        if (noting) Notes.mayCall("java.lang.System.arraycopy");
        int total = descend(2);
        for (Shape shape : SHAPES) total += shape.size(total);
        System.arraycopy(FROM, 0, TO, 0, length);
        Notes.callBack(CALLEE);
        return total;
    }

    public static void main(String[] arguments) {
        long rounds = arguments.length > 0 ? Long.parseLong(arguments[0]) : 1;
        Notes.mayCall("Notes.access");
        one_round(1);
        noting = false;
        for (int round = 0; round < 20_000; round++) one_round(round % 100);
        Notes.OUT.println("ready");
        Notes.access("/step");
        for (long round = 0; round < rounds; round++) one_round(50);
        Notes.access("/");
    }
}
