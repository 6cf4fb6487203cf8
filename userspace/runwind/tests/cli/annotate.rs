// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind annotate`, against objdump and addr2line.

use std::fs;

use runwind_profile::CodeAddress::{Instruction, Return};
use runwind_profile::{Frame, FrameKind};

use crate::recordings::{hex, symbol, Recording, KERNEL_TEXT};
use crate::sframe::Shell;

const PROGRAM: &str = "volatile long sink;
static inline __attribute__((always_inline)) void bump(long n) {
\tsink ^= n;
}
__attribute__((noipa)) void work(long n) {
\tfor (long i = 0; i < n; i++) {
\t\tsink = sink * 31 + i; /* hot \x1b[2J */
\t\tbump(i);
\t}
}
int main(int count, char **arguments) {
\twork(count);
\treturn 0;
}
";
const INLINED_LINE: u32 = 3;
const HOT_LINE: u32 = 7;

/// What objdump lists, and the innermost line that addr2line has for it.
struct Listed {
    address: u64,
    text: String,
    line: u32,
}

/// `prefix` is that of an architecture's tools.
fn objdump(shell: &Shell, prefix: &str, function: &str) -> Vec<Listed> {
    let listing =
        shell.run(&format!("{prefix}objdump --no-show-raw-insn --disassemble={function} prog"));
    let rows = Vec::from_iter(listing.lines().filter_map(|row| row.split_once(":\t")));
    let addresses = Vec::from_iter(rows.iter().map(|row| row.0)).join(" ");
    let lines = shell.run(&format!("{prefix}addr2line -se prog {addresses}"));
    let listed = |((address, text), line): ((&str, &str), &str)| {
        let line = line.split([':', ' ']).nth(1).unwrap().parse().unwrap_or(0);
        Listed { address: hex(address), text: text.to_owned(), line }
    };
    rows.into_iter().zip(lines.lines()).map(listed).collect()
}

/// Of 10 samples, `work` has 7 on the hot line and 2 in `bump`, and `main` has 1. Returns the
/// addresses of the hot instruction, of that in `bump`, and of the call in `main`.
fn plant(shell: &Shell, prefix: &str, options: &str) -> [u64; 3] {
    fs::write(shell.0.path().join("prog.c"), PROGRAM).unwrap();
    shell.run(&format!(
        "{prefix}gcc -O1 -g {options} prog.c -o prog; touch -d yesterday prog prog.c"
    ));
    let [work, main] = ["work", "main"].map(|function| objdump(shell, prefix, function));
    let [hot, inlined] = [HOT_LINE, INLINED_LINE]
        .map(|line| work.iter().rfind(|listed| listed.line == line).unwrap().address);
    let call = main.iter().position(|listed| listed.text.ends_with("<work>")).unwrap();

    let mut recording = Recording::new(shell);
    let caller = recording.native("prog", Return(main[call + 1].address));
    for (address, count) in [(hot, 7), (inlined, 2)] {
        let stack = [recording.native("prog", Instruction(address)), caller];
        for _ in 0..count {
            recording.add("prog", &stack);
        }
    }
    let entry = recording.native("prog", Instruction(main[0].address));
    recording.add("prog", &[entry]);
    recording.save();
    [hot, inlined, main[call].address]
}

/// The output and the warnings of a run that succeeds.
fn annotate(shell: &Shell, arguments: &str) -> (String, String) {
    let (status, out, errors) = shell.try_run(&format!("runwind annotate {arguments}"));
    assert_eq!(status, 0, "{arguments}: {errors}");
    (out, errors)
}

fn refusal(shell: &Shell, arguments: &str) -> String {
    let (status, out, errors) = shell.try_run(&format!("runwind annotate {arguments}"));
    assert_eq!((status, &*out), (1, ""), "{arguments}: {errors}");
    errors
}

/// The rows of the table with this heading: self, total, the position and the text.
fn table<'a>(out: &'a str, heading: &str) -> Vec<[&'a str; 4]> {
    let (_, rows) = out.split_once(&format!(" {heading}")).expect(out);
    let rows = rows.lines().skip(1).take_while(|row| !row.is_empty());
    let columns = |row: &'a str| [&row[..6], &row[6..14], &row[14..24], &row[24..]].map(str::trim);
    rows.map(columns).collect()
}

/// The rows that have samples, without their text.
fn sampled(out: &str, heading: &str) -> Vec<String> {
    let rows = table(out, heading).into_iter().filter(|[_, total, ..]| !total.is_empty());
    rows.map(|[own, total, position, _]| format!("{position} {own}/{total}")).collect()
}

#[test]
fn the_planted_line_and_instruction_are_hot_on_each_architecture() {
    let shell = Shell::new();
    for (prefix, options) in [
        ("", ""),
        ("", "-no-pie"),
        ("", "-fuse-ld=lld"),
        ("", "-m32"),
        ("aarch64-linux-gnu-", ""),
        ("s390x-linux-gnu-", ""),
    ] {
        let [hot, inlined, call] = plant(&shell, prefix, options);
        let (out, warnings) = annotate(&shell, "work --all");
        assert_eq!(warnings, "");
        assert!(
            out.lines().next().unwrap().ends_with(": 90.0% self, 90.0% total, of 10 samples"),
            "{out}"
        );
        assert_eq!(sampled(&out, "line  /"), ["7 70.0%/70.0%", "8 20.0%/20.0%"], "{out}");
        assert!(
            out.contains("7                  sink = sink * 31 + i; /* hot \\x1b[2J */\n"),
            "{out}"
        );
        let expected = [format!("{hot:x} 70.0%/70.0%"), format!("{inlined:x} 20.0%/20.0%")];
        assert_eq!(sampled(&out, "address"), expected, "{out}");

        let (rows, truth) = (table(&out, "address"), objdump(&shell, prefix, "work"));
        assert_eq!(rows.len(), truth.len(), "{out}");
        let mut line = 0;
        for ([.., address, text], listed) in rows.into_iter().zip(truth) {
            if let Some((_, origin)) = text.split_once(" # ") {
                line = origin.rsplit_once("prog.c:").unwrap().1.parse().unwrap();
            }
            assert_eq!((hex(address), line), (listed.address, listed.line), "{out}");
            // objdump spells out the prefixes of a long no-op.
            if !prefix.starts_with("s390x") && !listed.text.contains("nop") {
                let [ours, theirs] =
                    [text, &listed.text].map(|text| text.split_whitespace().next());
                assert_eq!(ours, theirs, "{out}");
            }
        }

        let (out, _) = annotate(&shell, "main");
        assert!(sampled(&out, "line  /").contains(&"12 /90.0%".to_owned()), "{out}");
        let row = table(&out, "address").into_iter().find(|row| row[1] == "90.0%").unwrap();
        let callee = format!(" {:#x} <work>", symbol(&shell, "prog", "work").start);
        assert!(hex(row[2]) == call && row[3].contains(&callee), "{out}");
    }
}

#[test]
fn an_inlined_function_has_its_own_lines_and_instructions() {
    let shell = Shell::new();
    let [_, inlined, _] = plant(&shell, "", "");
    let (out, _) = annotate(&shell, "bump --all");
    assert_eq!(annotate(&shell, "'bump (inlined)' --all").0, out);
    assert_eq!(sampled(&out, "line  /"), ["3 20.0%/20.0%"]);
    assert_eq!(sampled(&out, "address"), [format!("{inlined:x} 20.0%/20.0%")]);
    let truth =
        objdump(&shell, "", "work").into_iter().filter(|listed| listed.line == INLINED_LINE);
    let shown = table(&out, "address").into_iter().map(|row| hex(row[2]));
    assert!(shown.eq(truth.map(|listed| listed.address)), "{out}");
    assert!(annotate(&shell, "work").0.contains("# prog.c:8, bump at prog.c:3\n"));
}

#[test]
fn rows_far_from_any_sample_are_left_out() {
    let shell = Shell::new();
    let [hot, inlined, _] = plant(&shell, "", "").map(|address| format!("{address:x}"));
    let (out, _) = annotate(&shell, "work --context 0");
    let positions =
        |out, heading| Vec::from_iter(table(out, heading).into_iter().map(|row| row[2]));
    assert_eq!(positions(&out, "address"), ["...", &hot, "...", &inlined, "..."]);
    let (out, _) = annotate(&shell, "work --context 1");
    assert_eq!(positions(&out, "line  /"), ["6", "7", "8", "9"]);
}

#[test]
fn only_the_recorded_build_gives_instructions() {
    let shell = Shell::new();
    let [hot, ..] = plant(&shell, "", "-Wl,--build-id=0x01020304");
    let (whole, _) = annotate(&shell, "work");
    let offset = format!("+{:#x} 70.0%/70.0%", hot - symbol(&shell, "prog", "work").start);
    for (change, cause) in [
        ("mv prog moved", "No such file"),
        (
            "gcc -g -Wl,--build-id=0x0a0b0c0d prog.c -o prog",
            "its build ID is 0a0b0c0d, and the recording has 01020304",
        ),
        ("echo text >prog", "ELF"),
        ("rm prog; mkfifo prog", "not a regular file"),
    ] {
        shell.run(change);
        let (out, warnings) = annotate(&shell, "work");
        assert!(
            warnings.contains("no instructions from /") && warnings.contains(cause),
            "{warnings}"
        );
        assert_eq!(sampled(&out, "line  /"), ["7 70.0%/70.0%", "8 20.0%/20.0%"]);
        assert!(sampled(&out, "offset").contains(&offset) && !out.contains("instruction"), "{out}");
        assert!(refusal(&shell, "work --binary prog").contains(cause));
        assert_eq!(annotate(&shell, "work --binary moved"), (whole.clone(), String::new()));
    }
}

#[test]
fn a_file_without_a_build_id_is_trusted_only_while_it_is_older_than_the_recording() {
    let shell = Shell::new();
    plant(&shell, "", "-Wl,--build-id=none");
    let (out, warnings) = annotate(&shell, "work");
    assert!(out.contains("instruction") && warnings.contains("has no build ID"), "{warnings}");
    shell.run("touch -d tomorrow prog");
    let (out, warnings) = annotate(&shell, "work");
    assert!(!out.contains("instruction") && warnings.contains("written after"), "{warnings}");
    shell.run("gcc -static -Wl,--build-id=none prog.c -o other");
    assert!(refusal(&shell, "work --binary other").contains("its segments differ"));
}

#[test]
fn source_that_is_missing_or_changed_is_named() {
    let shell = Shell::new();
    plant(&shell, "", "");
    shell.run("mkdir src; mv prog.c src");
    let (out, warnings) = annotate(&shell, "work");
    assert!(
        warnings.contains("no source from /") && warnings.contains("prog.c: No such file"),
        "{warnings}"
    );
    assert_eq!(table(&out, "line  /"), [["70.0%", "70.0%", "7", ""], ["20.0%", "20.0%", "8", ""]]);
    let (out, warnings) = annotate(&shell, "work --source-dir src");
    assert!(
        out.contains("line  src/prog.c\n") && out.contains("/* hot") && warnings.is_empty(),
        "{out}"
    );
    for (change, cause) in
        [("touch -d tomorrow", "lines may have moved"), ("echo >", "has no line 10")]
    {
        shell.run(&format!("{change} src/prog.c"));
        let (_, warnings) = annotate(&shell, "work --source-dir src");
        assert!(warnings.contains(cause), "{warnings}");
    }
    assert!(refusal(&shell, "work --source-dir absent").contains("cannot read absent"));
}

#[test]
fn a_stripped_function_has_instructions_and_gains_lines_with_its_debug_file() {
    let shell = Shell::new();
    let [hot, ..] = plant(&shell, "", "");
    let (start, count) = (symbol(&shell, "prog", "work").start, objdump(&shell, "", "work").len());
    shell.run("objcopy --only-keep-debug prog debug; objcopy -S --add-gnu-debuglink=debug prog; mv debug away");
    let mut recording = Recording::new(&shell);
    let frame = recording.native("prog", Instruction(hot));
    recording.add("prog", &[frame]);
    recording.save();
    let arguments = format!("'[prog+{start:#x}]' --all");
    let (out, warnings) = annotate(&shell, &arguments);
    assert!(warnings.contains("no source lines are known"), "{warnings}");
    assert_eq!(table(&out, "address").len(), count);
    shell.run("mv away debug");
    assert_eq!(sampled(&annotate(&shell, &arguments).0, "line  /"), ["7 100.0%/100.0%"]);
}

#[test]
fn an_interpreted_function_has_its_lines_and_its_interpreter_s_time() {
    let shell = Shell::new();
    shell.run(r"printf 'import a\ndef fib(n):\n    n += 1\n    return fib(n)\nfib(1)\n' >a.py; touch -d yesterday a.py");
    let mut recording = Recording::new(&shell);
    let [adding, calling] = [3, 4].map(|line| recording.python("Math.fib", "a.py", [2, line]));
    let library = recording.named(FrameKind::Generated, "deflate", 0x1000);
    let hidden =
        Frame { is_interpreter: true, ..recording.named(FrameKind::Generated, "eval", 0x2000) };
    recording.add("python3", &[hidden, adding, hidden, calling, calling]).weight = 3;
    recording.add("python3", &[library, calling, calling]);
    recording.save();
    let (out, warnings) = annotate(&shell, "fib");
    assert_eq!(warnings, "");
    assert!(out.contains("/a.py:2: 75.0% self, 100.0% total, of 2 samples\n"), "{out}");
    assert_eq!(
        table(&out, "line  /"),
        [
            ["", "", "2", "def fib(n):"],
            ["75.0%", "75.0%", "3", "n += 1"],
            ["", "100.0%", "4", "return fib(n)"]
        ]
    );
}

#[test]
fn a_kernel_function_has_offsets() {
    let shell = Shell::new();
    let mut recording = Recording::new(&shell);
    let read = recording.named(FrameKind::Kernel, "ksys_read", KERNEL_TEXT);
    recording.add("prog", &[read]);
    recording.save();
    let (out, warnings) = annotate(&shell, "ksys_read");
    assert_eq!(sampled(&out, "offset"), ["+0x8 100.0%/100.0%"]);
    assert!(warnings.contains("no instructions"), "{warnings}");
}

#[test]
fn an_unknown_name_gets_the_nearest_and_an_ambiguous_one_the_choices() {
    let shell = Shell::new();
    let mut recording = Recording::new(&shell);
    for (name, file, weight) in [
        ("save", "a.py", 1),
        ("save", "\x1b.py", 2),
        ("Db.save_all", "a.py", 1),
        ("load", "a.py", 1),
    ] {
        let call = recording.python(name, file, [1, 2]);
        recording.add("python3", &[call]).weight = weight;
    }
    recording.save();
    for (wanted, nearest) in [("laod", "is load"), ("sav", "are save, Db.save_all")] {
        let expected =
            format!("runwind: no sample has a function called {wanted}; the nearest {nearest}\n");
        assert_eq!(refusal(&shell, wanted), expected);
    }
    let folder = shell.0.path().display();
    assert_eq!(
        refusal(&shell, "save"),
        format!(
            "runwind: several functions are called save; choose one with --pick N:
   1   40.0%  save at {folder}/\\x1b.py:1
   2   20.0%  save at {folder}/a.py:1\n"
        )
    );
    let (second, _) = annotate(&shell, "save --pick 2");
    assert!(second.starts_with(&format!("save at {folder}/a.py:1: 20.0% self")), "{second}");
    assert_eq!(annotate(&shell, "'save (a.py)'").0, second);
    assert!(refusal(&shell, "save --pick 3").contains("no choice 3: save names 2 functions"));
}

#[test]
fn the_arguments_of_templates_may_be_left_out() {
    let shell = Shell::new();
    let mut recording = Recording::new(&shell);
    let names =
        ["std::sort<std::less<int> >", "Set<int>::operator<", "Set<int>::add", "<T as Add>::add2"];
    for name in names {
        let frame = recording.named(FrameKind::Generated, name, 0x1000);
        recording.add("prog", &[frame]);
    }
    recording.save();
    for (wanted, name) in ["sort", "operator<", "Set::add", "add2"].into_iter().zip(names) {
        let (out, _) = annotate(&shell, &format!("'{wanted}'"));
        assert!(out.starts_with(&format!("{name} at ")), "{out}");
    }
}

#[test]
fn old_recordings_pipes_and_late_lines_work() {
    let (shell, data) =
        (Shell::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../profile/tests/data"));
    let (out, _) = annotate(&shell, &format!("work -i {data}/version-1.data"));
    assert!(out.contains(": 25.0% self, 25.0% total, of 4 samples\n"), "{out}");
    let out = shell.run(&format!("cat {data}/version-2.data | runwind annotate get -"));
    assert_eq!(table(&out, "line  a.c")[0][2], "3");
    assert!(refusal(&shell, "main").contains("runwind.data does not exist"));
    assert!(refusal(&shell, "main main.c").contains("cannot read main.c"));
    Recording::new(&shell).save();
    assert_eq!(refusal(&shell, "main"), "runwind: no sample has a function called main\n");
}
