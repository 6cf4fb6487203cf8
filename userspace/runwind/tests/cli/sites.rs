// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind sites`.

use crate::sframe::Shell;

/// Builds `out`, with `f` at 0x1000.
pub const BUILD: &str = r"
echo '.type f, @function; .type g, @function
      f: test %edi, %edi; jz g; js 1f; jmp *%rsi; 1: mov $1, %eax; ret; .size f, . - f
      g: ret; .size g, 1' | as -o in
ld in -e 0 -Ttext 0x1000 -o out";

#[test]
fn text_and_json() {
    let shell = Shell::new();
    shell.run(BUILD);
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let expected = [
        "0x1000 f+0x0 entry",
        "0x1002 f+0x2 tail call to g, conditional",
        "0x1006 f+0x6 tail call, indirect",
        "0x100d f+0xd return",
    ];
    assert_eq!(shell.run("runwind sites out f").lines().map(words).collect::<Vec<_>>(), expected);

    let rows = shell.run("runwind sites out '*' --json");
    let rows: Vec<serde_json::Value> =
        rows.lines().map(|row| serde_json::from_str(row).unwrap()).collect();
    let second = serde_json::json!({
        "function": "f", "site": "tail call", "offset": "+0x2", "address": "0x1002",
        "conditional": true, "indirect": false, "target": "g",
    });
    assert_eq!((rows.len(), &rows[1]), (6, &second));
}

#[test]
fn an_installed_library_is_found_by_name() {
    let shell = Shell::new();
    let address = shell.run(
        "nm -D /usr/lib/x86_64-linux-gnu/libc.so.6 | sed -n 's/^0*\\(.*\\) T malloc@.*/\\1/p'",
    );
    let listing = shell.run("runwind sites libc malloc");
    assert!(listing.starts_with(&format!("0x{}  malloc+0x0", address.trim())), "{listing}");
    assert!(listing.contains("return"), "{listing}");
}

#[test]
fn errors_name_their_cause() {
    let shell = Shell::new();
    shell.run(BUILD);
    shell.run("head -c -100 out >cut; strip out -o stripped");
    for (arguments, words) in [
        ("out h", "no function matches h"),
        ("cut f", "the file is truncated"),
        ("stripped f", "the file is stripped"),
        ("in f", "link it first"),
        ("main.c f", "not an ELF file"),
        ("missing f", "cannot read missing: No such file"),
    ] {
        let (status, output, errors) = shell.try_run(&format!("runwind sites {arguments}"));
        assert!(status == 1 && output.is_empty() && errors.contains(words), "{errors}");
    }
}
