// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind record -- CMD` stays out of CMD's way.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::*;

fn record_script(script: &str) -> Recording {
    Recording::start(|record| record.args(["--", "sh", "-c", script]))
}

#[test]
fn standard_streams_are_the_commands() {
    let mut recording = record_script("echo to stderr >&2; wc -c; printf 'no newline'");
    recording.runwind.tell();
    recording.runwind.tell();
    let Finished { stdout, stderr, .. } = recording.finish().finished;
    assert_eq!(stdout, "2\nno newline");
    let summary = stderr.strip_prefix("to stderr\n").expect(&stderr);
    assert!(summary.lines().next().unwrap().ends_with(" lost"), "{stderr}");
}

#[test]
fn descriptors_signals_and_limits_are_as_without_runwind() {
    let script = "ls /proc/self/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -n";
    let plain = Running::spawn(Command::new("sh").args(["-c", script])).wait().success();
    assert_eq!(record_script(script).finish().finished.stdout, plain.stdout);
}

#[test]
fn exit_code_is_returned() {
    assert_eq!(record_script("exit 42").end().finished.status.code(), Some(42));
}

#[test]
fn death_by_a_signal_is_returned_as_a_shell_would() {
    assert_eq!(record_script("kill -KILL $$").end().finished.status.code(), Some(128 + 9));
}

#[test]
fn command_that_is_not_found() {
    let finished = Recording::of("no-such-program", "").end().finished;
    finished.assert_error(127, &["no-such-program", "not found"]);
}

/// All that was recorded is kept, and the summary counts it.
fn assert_interrupted(mut recording: Recording) {
    wait_until("runwind has exited", || recording.runwind.has_exited());
    let profile = recording.end();
    profile.assert_spins_in(CHAIN);
    let Finished { status, stderr, .. } = &profile.finished;
    assert_eq!(status.code(), Some(128 + Signal::SIGINT as i32), "{stderr}");
    assert!(stderr.starts_with(&format!("{} samples, ", profile.samples.len())), "{stderr}");
}

#[test]
fn ctrl_c_at_a_terminal_keeps_the_recording() {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut session = Command::new("setsid");
    session.args(["--ctty", "runwind"]);
    let recording = Recording::with(session, terminal.slave.into(), |record| {
        record.args(["--", "env", "--default-signal=INT"]).arg(program("files/chain"))
    });
    let recording = recording.until_spinning();
    let mut keyboard = File::from(terminal.master);
    keyboard.write_all(b"\x03").unwrap();
    assert_interrupted(recording);
}

#[test]
fn sigint_to_runwind_alone_reaches_the_command() {
    let recording = Recording::start(|record| {
        record.args(["--", "env", "--default-signal=INT"]).arg(program("files/chain"))
    });
    let recording = recording.until_spinning();
    recording.runwind.signal(Signal::SIGINT);
    assert_interrupted(recording);
}

/// This format is written only at the end.
#[test]
fn interrupt_keeps_folded_output_and_spares_the_process() {
    let folder = scratch();
    let mut target = Running::spawn(&mut Command::new(program("files/chain")));
    let pid = target.ready();
    let mut record = runwind(&format!("record -o out.folded -p {pid}"));
    let mut record = Running::spawn(record.current_dir(&folder));
    wait_until("runwind samples", || {
        let caught = u64::from_str_radix(&status_field(record.pid(), "SigCgt"), 16).unwrap();
        caught & (1 << (Signal::SIGINT as u32 - 1)) != 0
    });
    let cpu_ticks = || proc_file(pid, "stat").split(' ').nth(13).unwrap().parse::<u64>().unwrap();
    let before = cpu_ticks();
    wait_until("the target has worked", || cpu_ticks() > before + 20);
    record.signal(Signal::SIGINT);
    record.wait().success();
    let stacks = read_folded(&folder.path().join("out.folded"));
    assert!(stacks.iter().any(|(stack, _)| stack.ends_with(";main;outer;middle;work;spin")));
    assert!(!target.has_exited());
}
