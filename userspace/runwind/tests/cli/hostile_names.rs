// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The names of files, functions and types stay text in listings and in errors.

use crate::sframe::Shell;

/// `$n` is the name, and `$valid` is all of it that is UTF-8. The program `$n` has it for each PLACE.
const SET_UP: &str =
    r#"valid=$(printf '\033[2J\n;<b>"\302\233\342\200\256\r.'); n=$valid$(printf '\377')"#;
const SHOWN: &str = r#"\x1b[2J\x0a;<b>"\xc2\x9b\xe2\x80\xae\x0d.\xff"#;
const BUILD: &str = r#"
echo 'struct PLACE_OF_THE_NAME_ *hidden; struct job { int PLACE_OF_THE_NAME_; } job;
      __attribute__((noipa)) int PLACE_OF_THE_NAME_(int PLACE_OF_THE_NAME_) { return 1; }
      int main(int argc, char **argv) { return PLACE_OF_THE_NAME_(argc); }' >named.c
gcc -O2 -g -nostdlib -e main -Wa,--gsframe named.c -o out
n=$n perl -0777 -pi -e 's/PLACE_OF_THE_NAME_/$ENV{n}/g' out; cp out "$n"; cp main.c "$n.c""#;

/// The output and the errors of a command, which must be lines of printable ASCII, or U+FFFD.
fn inert(shell: &Shell, arguments: &str, status: i32) -> String {
    let (found, output, errors) = shell.try_run(&format!("{SET_UP}; runwind {arguments}"));
    let text = output + &errors;
    assert!(
        text.chars().all(|character| matches!(character, ' '..='~' | '\n' | '\u{fffd}')),
        "{arguments}: {text:?}"
    );
    assert_eq!(found, status, "{arguments}: {text}");
    text
}

fn shell() -> Shell {
    let shell = Shell::new();
    shell.run(&format!("{SET_UP}{BUILD}"));
    shell
}

#[test]
fn in_listings() {
    let shell = shell();
    for (arguments, expected) in [
        (r#"sframe dump "$n""#, format!("\n{SHOWN}:     file format")),
        (r#"sframe convert out -o "$n.table""#, format!("{SHOWN}.table: ")),
        (r#"sframe check "$n""#, "0 disagree".into()),
        ("sites out '*<b>*'", format!("  {SHOWN}+0x0  entry\n")),
        ("sites out main", format!("tail call to {SHOWN}\n")),
    ] {
        let text = inert(&shell, arguments, 0);
        assert!(text.contains(&expected), "{arguments}: {text}");
    }
    let lines = inert(&shell, "sites out main --json", 0);
    let rows: Vec<serde_json::Value> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((rows.len(), rows[1]["target"].as_str()), (2, Some(SHOWN)));
}

#[test]
fn in_errors() {
    let shell = shell();
    let valid = SHOWN.strip_suffix(r"\xff").unwrap();
    for arguments in [
        r#"sframe dump "$n.c""#,
        r#"sframe check "$n.missing""#,
        r#"sframe convert out -o "$n.missing/table""#,
        r#"sites "$n.c" main"#,
        r#"sites out "$valid""#,
        r#"report "$n""#,
        r#"probe -e "$valid:f:entry" true"#,
        "probe -e './out:*<b>*:+999' true",
        "probe -e './out:*<b>*:entry nothing' true",
        "probe -e './out:main:entry job.nothing' true",
        "probe -e './out:main:entry hidden->nothing' true",
    ] {
        let text = inert(&shell, arguments, 1);
        let lines = if text.ends_with(" ^\n") { 3 } else { 1 };
        assert!(text.lines().count() == lines && text.contains(valid), "{arguments}: {text}");
    }
    assert_eq!(inert(&shell, r#"probe -e "$valid" true"#, 1).lines().count(), 3);
    for arguments in [r#"sframe dump out "$n""#, r#"stack "$valid""#, r#""$valid""#] {
        assert!(inert(&shell, arguments, 2).contains(valid), "{arguments}");
    }
}
