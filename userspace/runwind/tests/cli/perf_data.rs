// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `--format perf.data`, as perf reads it.

use std::fs;

use runwind_profile::CodeAddress::{Instruction, Return};
use runwind_profile::{Description, End, EventId, Frame, FrameKind, Quantity, Rate};

use crate::recordings::{symbol, Recording, KERNEL_TEXT};
use crate::sframe::Shell;

/// `fail` ends in a call, so its return address is in whatever follows it.
const PROGRAM: &str = "void abort(void);
void fail(void) { abort(); }
int WORK(int n) { return n + 1; }
int main(int n) { return WORK(n); }
";

const CONVERT: &str = "runwind report -q --format perf.data -o perf.data";

/// Builds [`PROGRAM`] with a function called `work`, and gives a stack in that.
fn build(
    shell: &Shell,
    recording: &mut Recording,
    command: &str,
    [program, work]: [&str; 2],
) -> [Frame; 2] {
    fs::write(shell.0.path().join("prog.c"), PROGRAM).unwrap();
    shell.run(&format!("{command} -w -g -DWORK={work} prog.c -o {program}"));
    let [work, main] = [work, "main"].map(|name| symbol(shell, program, name).start);
    [recording.native(program, Instruction(work)), recording.native(program, Return(main + 8))]
}

/// The output of a perf command that must not warn. Each run of blanks is one space.
fn perf(shell: &Shell, command: &str) -> String {
    let script = format!("{CONVERT}; HOME=$PWD DEBUGINFOD_URLS= perf {command} -i perf.data");
    let (status, out, errors) = shell.try_run(&script);
    assert_eq!((status, &*errors), (0, ""), "{command}: {out}");
    let lines = out.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n");
    lines.collect()
}

/// A line for each sample: its `fields`, and then its functions from the innermost.
fn script(shell: &Shell, fields: &str) -> Vec<String> {
    let text = perf(shell, &format!("script --max-stack 5000 -F {fields},ip,sym"));
    let sample = |paragraph: &str| {
        let (header, frames) = paragraph.split_once('\n').unwrap();
        let names = frames.lines().map(|line| line.split_once(' ').unwrap().1);
        format!("{header} {}", Vec::from_iter(names).join(";"))
    };
    text.split_terminator("\n\n").map(sample).collect()
}

#[test]
fn perf_names_programs_from_their_files() {
    let shell = Shell::new();
    for command in [
        "gcc",
        "gcc -no-pie",
        "gcc -static",
        "gcc -shared -fPIC",
        "gcc -fuse-ld=lld",
        "gcc -m32",
        "aarch64-linux-gnu-gcc",
        "s390x-linux-gnu-gcc",
    ] {
        let mut recording = Recording::new(&shell);
        let [work, main] = build(&shell, &mut recording, command, ["prog", "work"]);
        let fail = recording.native("prog", Return(symbol(&shell, "prog", "fail").end));
        recording.add("prog", &[work, fail, main]);
        recording.save();
        assert_eq!(script(&shell, "comm"), ["prog work;fail;main"], "{command}");
        let objects = perf(&shell, "script -F ip,dso");
        assert_eq!(objects.matches("/prog)\n").count(), 3, "{command}: {objects}");
    }
}

#[test]
fn perf_finds_lines_and_build_ids() {
    let shell = Shell::new();
    let mut recording = Recording::new(&shell);
    // perf 7.3 finds no lines in a small position-independent program, even in its own recordings.
    let command = "gcc -no-pie -Wl,--build-id=0x0123456789abcdef";
    let [work, main] = build(&shell, &mut recording, command, ["prog", "work"]);
    let read = recording.named(FrameKind::Kernel, "ksys_read", KERNEL_TEXT);
    recording.add("prog", &[read, work, main]);
    recording.save();
    let lines = perf(&shell, "script -F ip,sym,symoff,srcline");
    for expected in ["ffffffff81000008 ksys_read+0x8\n", " work+0x0\nprog.c:3\n", "prog.c:4\n"] {
        assert!(lines.contains(expected), "{expected} in {lines}");
    }
    let ids = perf(&shell, "buildid-list");
    assert!(
        ids.contains(&format!("0123456789abcdef {}/prog\n", shell.0.path().display())),
        "{ids}"
    );
    assert!(ids.contains(&format!("{} [kernel.kallsyms]\n", "ab".repeat(20))), "{ids}");
}

#[test]
fn samples_keep_their_threads_times_and_weights() {
    let shell = Shell::new();
    let mut recording = Recording::new(&shell);
    let stack = build(&shell, &mut recording, "gcc", ["prog", "work"]);
    recording.add("prog", &stack).weight = 3;
    let worker = recording.add("a worker", &stack);
    (worker.tid, worker.cpu) = (43, 5);
    recording.add("renamed", &stack[1..]);
    recording.add("early", &stack[1..]).time = 1_000_000_007;
    recording.save();
    assert_eq!(
        script(&shell, "comm,pid,tid,cpu,time,period,event"),
        [
            "early 42/42 [000] 1.000000: 1000000 cpu-clock: main",
            "prog 42/42 [000] 1.001000: 3000000 cpu-clock: work;main",
            "a worker 42/43 [005] 1.002000: 1000000 cpu-clock: work;main",
            "renamed 42/42 [000] 1.003000: 1000000 cpu-clock: main",
        ]
    );
    let report = perf(&shell, "report --stdio -g none --sort symbol");
    for expected in ["\n100.00% 33.33% [.] main", "\n66.67% 66.67% [.] work"] {
        assert!(report.contains(expected), "{expected} in {report}");
    }
}

#[test]
fn frames_without_a_file_and_markers_stand_in_place() {
    let shell = Shell::new();
    let mut recording = Recording::new(&shell);
    recording.description =
        Description::starting_now("wall", Quantity::WallTime, Rate::Frequency(99));
    let [work, main] = build(&shell, &mut recording, "gcc", ["prog", "work"]);
    let schedule = recording.named(FrameKind::Kernel, "schedule", KERNEL_TEXT);
    let generated = recording.named(FrameKind::Generated, "jitted", 0x7000_0000);
    let save = recording.python("save", "store.py", [40, 41]);
    let wait = recording.add("prog", &[schedule, work, save, generated, main]);
    (wait.off_cpu, wait.weight) = (true, 750);
    let cut = recording.add("prog", &[work, Frame::gap()]);
    (cut.end, cut.weight) = (End::NoUnwindData.into(), 249);
    recording.add("prog", &[]);
    recording.save();
    assert_eq!(
        script(&shell, "period,event"),
        [
            "750 wall: [off CPU];schedule;work;save (store.py);jitted;main",
            "249 wall: work;[frames may be missing];[incomplete: no unwind data]",
            "1 wall: [no frames]",
        ]
    );
    let report = perf(&shell, "report --stdio -g folded,0,caller --no-children --sort comm");
    let path = "75.00% main;jitted;save (store.py);work;schedule;[off CPU]";
    assert!(report.contains(path), "{report}");
}

#[test]
fn code_that_takes_the_place_of_other_code_has_its_own_name() {
    let shell = Shell::new();
    let mut recording = Recording::new(&shell);
    let mut stacks = Vec::new();
    for name in ["first", "second"] {
        let [work, _] = build(&shell, &mut recording, "gcc -no-pie", [name, name]);
        let module = recording.named(FrameKind::Kernel, format!("{name}_module"), KERNEL_TEXT);
        let generated = recording.named(FrameKind::Generated, format!("{name}_jit"), 0x7000_0000);
        stacks.push([module, work, generated]);
    }
    // An exec, and one back; then TID 43 goes to another process, and becomes a process itself.
    let threads = [(42, 42, 0), (42, 42, 1), (42, 43, 0), (50, 43, 1), (43, 43, 0), (50, 50, 1)];
    let expected = threads.map(|(pid, tid, program)| {
        let name = ["first", "second"][program];
        let sample = recording.add(name, &stacks[program]);
        (sample.pid, sample.tid) = (pid, tid);
        format!("{name} {pid}/{tid} {name}_module;{name};{name}_jit")
    });
    recording.save();
    assert_eq!(script(&shell, "comm,pid,tid"), expected);
}

#[test]
fn a_program_that_is_gone_or_rebuilt_keeps_its_names() {
    let shell = Shell::new();
    for (command, change) in [
        ("gcc", "rm prog"),
        ("gcc", "rm prog; mkfifo prog"),
        ("gcc", "gcc -w -DWORK=wrong prog.c -o prog"),
        ("gcc -Wl,--build-id=none", "gcc -w -Wl,--build-id=none -DWORK=wrong prog.c -o prog"),
    ] {
        let mut recording = Recording::new(&shell);
        let stack =
            build(&shell, &mut recording, &format!("rm -f prog; {command}"), ["prog", "work"]);
        recording.add("prog", &stack);
        recording.save();
        shell.run(change);
        assert_eq!(script(&shell, "comm"), ["prog work;main"], "{change}");
    }
}

#[test]
fn code_after_a_symbol_without_a_size_does_not_get_its_name() {
    let shell = Shell::new();
    let source = ".globl empty; .type empty, @function; empty: ret
hidden: .cfi_startproc; nop; ret; .cfi_endproc; .size hidden, 2
.globl last; .type last, @function; last: ret; .size last, 1\n";
    fs::write(shell.0.path().join("a.s"), source).unwrap();
    shell.run("gcc -shared -nostdlib a.s -o full; strip -o prog full");
    let (mut recording, start) = (Recording::new(&shell), symbol(&shell, "full", "hidden").start);
    let hidden = recording.native("prog", Instruction(start));
    recording.add("prog", &[hidden]);
    recording.save();
    assert_eq!(script(&shell, "comm"), [format!("prog [prog+{start:#x}]")]);
}

#[test]
fn a_stripped_go_program_keeps_its_names() {
    let shell = Shell::new();
    fs::write(shell.0.path().join("a.go"), "package main\nfunc main() {}\n").unwrap();
    shell.run("go build -ldflags=-B=0x01020304 -o full a.go; strip -o prog full");
    let mut recording = Recording::new(&shell);
    let main = recording.native("prog", Instruction(symbol(&shell, "full", "main.main").start));
    recording.add("prog", &[main]);
    recording.save();
    assert_eq!(script(&shell, "comm"), ["prog main.main"]);
}

#[test]
fn each_probe_is_an_event() {
    let shell = Shell::new();
    let mut recording = Recording::new(&shell);
    let specs = ["libc:read:entry", "libc:read:return"];
    recording.description = Description::of_probes(specs.map(str::to_owned).into());
    let stack = build(&shell, &mut recording, "gcc", ["prog", "work"]);
    recording.add("prog", &stack).event = EventId(1);
    recording.add("prog", &stack[1..]);
    recording.save();
    let expected = ["1 libc:read:return: work;main", "1 libc:read:entry: main"];
    assert_eq!(script(&shell, "period,event"), expected);
}

#[test]
fn hostile_names_stay_text() {
    let shell = Shell::new();
    let mut recording = Recording::new(&shell);
    let [work, _] = build(&shell, &mut recording, "gcc", ["prog", "work"]);
    fs::copy(shell.0.path().join("prog"), shell.0.path().join("\x1b[2J")).unwrap();
    let start = symbol(&shell, "prog", "work").start;
    let mut stack = vec![work, recording.native("\x1b[2J", Instruction(start))];
    let long = "é".repeat(40_000);
    for name in ["a\n\x1b[2J\0b", "$Proxy", "L0", "/dev/stdin", &long] {
        stack.push(recording.named(FrameKind::Generated, name, 0x7000_0000));
    }
    recording.add(b"\x1b[2J\xff", &stack);
    recording.save();
    let names = r"work;work;a\x0a\x1b[2J\x00b;\x24Proxy;\x4c0;\x2fdev/stdin";
    assert_eq!(script(&shell, "comm"), [format!(r"\x1b[2J\xff {names};{}...", &long[..500])]);
    for command in ["script", "report --stdio", "buildid-list"] {
        assert!(!perf(&shell, command).contains('\x1b'), "{command}");
    }
}

#[test]
fn a_stack_that_fits_no_record_is_marked() {
    let shell = Shell::new();
    let mut recording = Recording::new(&shell);
    let [_, main] = build(&shell, &mut recording, "gcc", ["prog", "work"]);
    let generated = recording.named(FrameKind::Generated, "jit", 0x7000_0000);
    recording.add("prog", &[generated, main].repeat(3000));
    recording.save();
    let expected = format!("prog {}[incomplete: depth limit]", "jit;main;".repeat(2000));
    assert!(script(&shell, "comm") == [expected]);
}

#[test]
fn many_samples_come_in_order_and_lost_ones_are_counted() {
    let shell = Shell::new();
    let mut recording = Recording::new(&shell);
    let generated = recording.named(FrameKind::Generated, "jit", 0x7000_0000);
    for second in (1..=5000).rev() {
        recording.add("prog", &[generated]).time = second * 1_000_000_000;
    }
    recording.losses.samples = 7;
    recording.save();
    let expected = Vec::from_iter((1..=5000).map(|second| format!("{second}.000000: jit")));
    assert!(script(&shell, "time") == expected);
    assert!(perf(&shell, "report --stdio").contains("Total Lost Samples: 7\n"));
}

#[test]
fn empty_and_old_recordings_convert() {
    let shell = Shell::new();
    Recording::new(&shell).save();
    assert_eq!(perf(&shell, "script"), "");
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/../profile/tests/data");
    shell.run(&format!("cp {data}/version-1.data runwind.data"));
    let text = shell.run(&format!("{CONVERT}; perf script -i perf.data -F ip,sym"));
    assert!(
        text.contains(" work\n") && text.contains(" [incomplete: stack copy too short]\n"),
        "{text}"
    );
    shell.run(&format!("cp {data}/version-2.data runwind.data"));
    let text = shell.run(&format!("{CONVERT}; perf script -i perf.data -F ip,sym"));
    assert!(text.contains(" [ab+0x1200]\n") && text.contains(" main\n"), "{text}");
}

#[test]
fn only_the_option_selects_it() {
    let shell = Shell::new();
    Recording::new(&shell).save();
    for name in ["perf.data", "x.perf.data"] {
        let (_, magic, errors) =
            shell.try_run(&format!("runwind report -o {name}; head -c 7 {name}"));
        assert_eq!(magic, "RUNWIND");
        assert!(
            errors.contains(&format!("perf cannot read {name} unless you give --format perf.data"))
        );
    }
    let piped = shell.run("runwind report --format perf.data >piped; perf evlist -i piped");
    assert_eq!(piped, "cpu-clock\n");
}
