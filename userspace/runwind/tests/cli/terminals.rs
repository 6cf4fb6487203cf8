// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What differs between a terminal, a pipe, and a pipe that nobody reads.

use std::fs::File;
use std::io::Read;
use std::process::Command;

use nix::sys::signal::{kill, Signal};
use nix::unistd::Pid;

const RECORDING: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../profile/tests/data/version-1.data");

fn runwind(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_runwind"));
    command.args(arguments).env_clear().env("TERM", "xterm");
    command
}

/// All that `command` writes to a terminal. `meanwhile` is given the process.
fn on_a_terminal(mut command: Command, meanwhile: impl FnOnce(Pid)) -> String {
    let terminal = nix::pty::openpty(None, None).unwrap();
    command.stdout(terminal.slave.try_clone().unwrap()).stderr(terminal.slave);
    let mut child = command.spawn().unwrap();
    drop(command);
    meanwhile(Pid::from_raw(child.id() as i32));
    let mut shown = Vec::new();
    // The end of a terminal's output is an error.
    let _ = File::from(terminal.master).read_to_end(&mut shown);
    child.wait().unwrap();
    String::from_utf8(shown).unwrap()
}

#[test]
fn colour_is_for_terminals_without_no_color() {
    for arguments in [&["--help"][..], &["doctor"], &["no-such-command"]] {
        assert!(on_a_terminal(runwind(arguments), drop).contains('\x1b'), "{arguments:?}");
        let mut plain = runwind(arguments);
        plain.env("NO_COLOR", "1");
        assert!(!on_a_terminal(plain, drop).contains('\x1b'), "{arguments:?}");
        let piped = runwind(arguments).output().unwrap();
        assert!(![piped.stdout, piped.stderr].concat().contains(&0x1b), "{arguments:?}");
    }
}

#[test]
fn a_pipe_that_nobody_reads_ends_it_quietly() {
    let closed = || std::io::pipe().unwrap().1;
    for arguments in [
        &["--help"][..],
        &["completions", "zsh"],
        &["doctor"],
        &["report", RECORDING],
        &["report", RECORDING, "--format", "jsonl"],
        &["report", RECORDING, "--format", "svg"],
        &["sframe", "check", "/bin/true"],
        &["sites", "libc", "malloc"],
    ] {
        let ended = runwind(arguments).stdout(closed()).output().unwrap();
        assert!(ended.status.success() && ended.stderr.is_empty(), "{arguments:?}: {ended:?}");
    }
    let status = |arguments| runwind(arguments).stderr(closed()).output().unwrap().status.code();
    assert_eq!(status(&["report", RECORDING]), Some(0));
    assert_eq!(status(&["report", "missing.data"]), Some(1));
}

#[test]
fn top_refuses_a_pipe() {
    let ended = runwind(&["top", "-a"]).output().unwrap();
    assert_eq!((ended.status.code(), &*ended.stdout), (Some(1), &[][..]));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("top needs a terminal"));
}

/// Makes the work long on any machine, by letting the process run only now and then.
fn hold_back(process: Pid, pause: u64) {
    let stat = || std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    while !stat().contains(") Z ") {
        for (signal, milliseconds) in [(Signal::SIGSTOP, pause), (Signal::SIGCONT, 1)] {
            kill(process, signal).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(milliseconds));
        }
    }
}

#[test]
fn a_long_conversion_has_a_bar_that_is_erased() {
    let shell = crate::sframe::Shell::new();
    let function =
        ".cfi_startproc; .rept 10; nop; .cfi_adjust_cfa_offset 8; .endr; ret; .cfi_endproc";
    shell.run(&format!(
        "echo '.rept 100000; {function}; .endr' | gcc -shared -x assembler - -o large"
    ));
    let convert = |term| {
        let mut command = runwind(&["sframe", "convert", "large", "-o", "table"]);
        command.current_dir(&shell.0).env("TERM", term);
        command
    };
    let held = |term, pause| on_a_terminal(convert(term), |process| hold_back(process, pause));
    // A busy machine lets few pauses fall within the work. One of the longest outlasts the bar's delay.
    let mut runs = [20, 80, 300, 300].into_iter().map(|pause| (pause, held("xterm", pause)));
    let (pause, shown) = runs.find(|run| !run.1.starts_with("table: ")).expect("a bar");
    let (bar, rest) = shown.rsplit_once("\x1b[2K").expect(&shown);
    assert!(bar.contains("converting [") && rest.starts_with("table: "), "{shown:?}");
    assert!(held("dumb", pause).starts_with("table: "));
}
