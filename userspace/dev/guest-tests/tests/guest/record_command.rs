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
fn ignored_signals_stay_ignored_for_the_command() {
    let ignored = |wrapper: &str| {
        let line =
            format!("--ignore-signal=INT,USR1,RTMIN {wrapper} grep SigIgn /proc/self/status");
        run(Command::new("env").args(line.split_whitespace())).success().stdout
    };
    assert_eq!(ignored("runwind record -o /dev/null --"), ignored(""));
}

#[test]
fn the_command_s_output_stays_out_of_a_profile_on_standard_output() {
    let script = "runwind record -qo - -- echo noise | runwind report -q - --format folded
        runwind probe -qe libc:exit:entry -o /dev/stdout -- echo noise";
    let Finished { stdout, stderr, .. } = run(Command::new("sh").args(["-ec", script])).success();
    assert!(stdout.contains(" libc:exit:entry\n") && !stdout.contains("noise"), "{stdout}");
    assert_eq!(stderr, "noise\nnoise\n");
}

#[test]
fn duration_ends_a_command_that_ignores_sigterm() {
    let line = "record -o /dev/null --duration 100ms -- sleep 1000";
    // The command holds the pipes, so this returns only once it has ended.
    let finished =
        run(Command::new("env").args(["--ignore-signal=TERM", "runwind"]).args(line.split(' ')));
    assert!(finished.success().stderr.contains("is killed"));
}

/// Folded stacks are written only at the end.
#[test]
fn any_signal_keeps_the_recording_and_ends_the_command() {
    for (signal, status) in [("QUIT", 3), ("USR1", 15), ("SEGV", 15), ("RTMAX", 15)] {
        let folder = scratch();
        let script = format!("ulimit -c 0; kill -s {signal} $PPID; exec sleep 1000");
        let mut record = Command::new("env");
        record.args(["--default-signal", "runwind", "record", "-o", "out.folded"]);
        let finished = run(record.args(["--", "sh", "-c", &script]).current_dir(&folder));
        assert_eq!(finished.status.code(), Some(128 + status), "{signal}: {finished:?}");
        let stacks = read_folded(&folder.path().join("out.folded"));
        let total: u64 = stacks.iter().map(|(_, count)| count).sum();
        assert!(
            total > 0 && finished.stderr.starts_with(&format!("{total} sample")),
            "{finished:?}"
        );
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    }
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
