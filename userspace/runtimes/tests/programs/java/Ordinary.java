// SPDX-License-Identifier: GPL-2.0 OR MIT

import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.zip.Deflater;

/** Ordinary work with the standard library, until it is killed. */
public class Ordinary {
    record Row(String name, Set<Integer> tags) {}

    static final Pattern SIGN = Pattern.compile("[<>]");
    /** What survives for a while has the collector move old objects too. */
    static final Map<Integer, List<Row>> RECENT = new HashMap<>();

    static String render(Row row) {
        return "<p>" + SIGN.matcher(row.name()).replaceAll(sign -> "&#" + (int) sign.group().charAt(0) + ";") + "</p>";
    }

    static String handle(int number) throws Exception {
        List<Row> rows = IntStream.range(0, 200)
            .mapToObj(n -> new Row(String.format("<row %d>", n * 7919 % 100), Set.of(n + 5, n % 5)))
            .sorted(Comparator.comparing(Row::name))
            .toList();
        RECENT.put(number % 500, rows);
        String page = rows.stream().map(Ordinary::render).collect(Collectors.joining()) + rows.get(0);
        Deflater deflater = new Deflater();
        deflater.setInput(page.getBytes(StandardCharsets.UTF_8));
        deflater.finish();
        byte[] packed = new byte[8192];
        deflater.deflate(packed);
        deflater.end();
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(packed));
    }

    static void serve() throws Exception {
        Notes.OUT.println("ready");
        for (int number = 0; ; number++) handle(number);
    }

    public static void main(String[] arguments) throws Exception {
        serve();
    }
}
