// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What all commands do with the name of an output, and when writing it fails.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{kill, Signal};
use nix::unistd::Pid;

use crate::sframe::Shell;

const RECORDING: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../profile/tests/data/version-1.data");

#[test]
fn an_unknown_extension_is_refused_before_anything_runs() {
    let shell = Shell::new();
    let before = shell.run("ls -A; cat main.c");
    for name in ["main.c", "flame.html"] {
        for line in [
            format!("record -o {name} -- touch ran"),
            format!("probe -e libc:malloc:entry -o {name} -- touch ran"),
            format!("report {RECORDING} -o {name}"),
        ] {
            let (status, _, errors) = shell.try_run(&format!("runwind {line}"));
            assert_eq!((status, errors.lines().count()), (1, 1), "{errors}");
            assert!([name, ".folded, .svg", "--format"].iter().all(|word| errors.contains(word)));
        }
    }
    assert_eq!(shell.run("ls -A; cat main.c"), before);
}

/// No PID reaches 2^22, so that error shows that all before it was accepted.
#[test]
fn usual_names_and_the_options_of_perf_are_accepted() {
    let shell = Shell::new();
    for line in [
        "record -o profile",
        "record -o perf.data.old",
        "record -o run-1.2",
        "record -o $(mktemp -p .)",
        "record -o flame.html --format svg",
        "record -g -q",
        "record --call-graph dwarf,8192",
        "probe -e libc:malloc:entry -q -o hits.txt",
        "probe -e libc:malloc:entry -o hits.c --format text",
        "stack",
    ] {
        let (_, _, errors) = shell.try_run(&format!("runwind {line} -p 4194304"));
        assert!(errors.contains("no process 4194304"), "{line}: {errors}");
    }
}

#[test]
fn a_failure_to_write_is_an_error() {
    let shell = Shell::new();
    for line in [
        "--help",
        "--version",
        "completions bash",
        "doctor",
        "sites libc malloc",
        "sframe check /bin/true",
        "sframe convert /bin/true -o -",
        &format!("report {RECORDING}"),
        &format!("report {RECORDING} --format pprof"),
    ] {
        let (status, _, errors) = shell.try_run(&format!("runwind {line} >/dev/full"));
        assert!(status == 1 && errors.contains("No space left"), "{line}: {errors}");
    }
    let before = shell.run("ls -A");
    for line in [&format!("report {RECORDING} -o a.svg"), "sframe convert /bin/sh -o table"] {
        let (status, _, errors) = shell.try_run(&format!("ulimit -f 1; runwind {line}"));
        assert!(status == 1 && errors.contains("File too large"), "{line}: {errors}");
    }
    assert_eq!(shell.run("ls -A"), before);
}

#[test]
fn a_signal_leaves_no_file_behind() {
    // A name and many samples, of which the pipe holds too few for report not to have written some.
    let sample = [4, 9, 0, 1, 0, 0, 1, 0, 0, 0, 0];
    let recording = [&b"RUNWIND\0\x02\0\0\0\x01\x01a"[..], &sample.repeat(50_000)].concat();
    for signal in [Signal::SIGTERM, Signal::SIGUSR1, Signal::SIGKILL] {
        let folder = tempfile::tempdir().unwrap();
        let mut report = Command::new(env!("CARGO_BIN_EXE_runwind"));
        report.args(["report", "-", "-o", "copy.data"]).current_dir(&folder).stdin(Stdio::piped());
        let mut report = report.spawn().unwrap();
        let mut input = report.stdin.take().unwrap();
        input.write_all(&recording).unwrap();
        kill(Pid::from_raw(report.id() as i32), signal).unwrap();
        assert_eq!(report.wait().unwrap().signal(), Some(signal as i32));
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
    }
}
