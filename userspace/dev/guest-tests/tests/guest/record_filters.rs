// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `--tid`, `--cpu`, `--cgroup` and `--duration`, for `record` and `probe`.

use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::support::*;

fn chain_on_cpu(cpu: &str) -> Running {
    let mut chain =
        Running::spawn(Command::new("taskset").args(["-c", cpu]).arg(program("files/chain")));
    chain.ready();
    chain
}

fn record_until_spinning(flags: &[&str]) -> Profile {
    let recording = Recording::start(|record| record.arg("-F299").args(flags)).until_spinning();
    recording.runwind.signal(Signal::SIGINT);
    recording.finish()
}

#[test]
fn a_thread_is_followed_alone_and_without_its_children() {
    let mut family = Running::spawn(&mut Command::new(program("record/family")));
    let pid = family.ready();
    let recording = Recording::start(|record| record.arg(format!("-t{pid}"))).until_spinning();
    family.wait().success();
    assert!(recording.finish().samples.iter().all(|sample| sample.tid == pid));
}

#[test]
fn cpus_are_sampled_whatever_runs_there() {
    let (_other, wanted) = (chain_on_cpu("0"), chain_on_cpu("1"));
    let profile = record_until_spinning(&["-C", "1"]);
    assert!(profile.samples.iter().all(|sample| sample.cpu == 1 && sample.weight == 1));
    assert!(profile.spinning().iter().all(|sample| sample.pid == wanted.pid()));
}

#[test]
fn a_cgroup_is_sampled_under_each_form_of_its_name() {
    let cgroup = Cgroup::new("service");
    let (_other, wanted) = (chain_on_cpu("0"), chain_on_cpu("1"));
    cgroup.add(wanted.pid());
    for name in ["service", "/service", "/sys/fs/cgroup/service"] {
        let profile = record_until_spinning(&["-G", name]);
        assert!(profile.samples.iter().all(|sample| sample.pid == wanted.pid()));
    }
}

#[test]
fn a_probe_keeps_to_the_same_filters() {
    let cgroup = Cgroup::new("probed");
    let (_other, wanted) = (chain_on_cpu("0"), chain_on_cpu("1"));
    cgroup.add(wanted.pid());
    let (folder, spec) = (scratch(), format!("{}:spin:entry", program("files/chain").display()));
    for filter in ["-G probed".into(), "-C 1".into(), format!("-t {}", wanted.pid())] {
        let mut probe = runwind(&format!("probe {filter} --duration 500ms -o hits.jsonl -e"));
        run(probe.arg(&spec).current_dir(&folder)).success();
        let hits = std::fs::read_to_string(folder.path().join("hits.jsonl")).unwrap();
        let pids = Vec::from_iter(hits.lines().map(|line| Sample::parse(line).pid));
        assert!(!pids.is_empty() && pids.iter().all(|&pid| pid == wanted.pid()), "{filter}");
    }
}

#[test]
fn a_duration_ends_the_command_unless_that_ends_first() {
    let (folder, start) = (scratch(), Instant::now());
    run(runwind("record --duration 1.5s sleep 100000").current_dir(&folder)).success();
    assert!(start.elapsed() >= Duration::from_millis(1500));
    let early = run(runwind("record --duration 10h false").current_dir(&folder));
    assert_eq!(early.status.code(), Some(1));
}

#[test]
fn the_status_line_is_for_terminals_only() {
    let folder = scratch();
    let record = || {
        let mut record = runwind("record -a -F99 --duration 2");
        record.current_dir(&folder).env("TERM", "xterm");
        record
    };
    assert!(!run(&mut record()).success().stderr.contains(['\r', '\x1b']));

    let terminal = nix::pty::openpty(None, None).unwrap();
    assert!(record().stderr(terminal.slave).status().unwrap().success());
    let mut shown = Vec::new();
    // The end of a terminal's output is an error.
    let _ = std::io::Read::read_to_end(&mut std::fs::File::from(terminal.master), &mut shown);
    let shown = String::from_utf8(shown).unwrap();
    let (live, summary) = shown.rsplit_once("\r\x1b[K").unwrap();
    assert!(live.contains("recording: ") && live.contains(" samples, 0 lost"), "{shown:?}");
    assert!(summary.contains(" sample") && !summary.contains("recording: "), "{shown:?}");
}
