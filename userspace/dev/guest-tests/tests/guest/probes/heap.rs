// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `record --heap`. The sizes are those in probes/leaks.c.

use nix::sys::signal::Signal;

use super::*;

const KIB: u64 = 1024;
/// Each function, with the KiB that it leaves live and that it allocates. None is sampled.
const EXACT: [(&str, u64, u64); 6] = [
    ("zeroed", 100, 100),
    ("grown", 200, 500),
    ("aligned", 50, 120),
    ("large", 300, 812),
    ("mapped", 160, 256),
    ("remapped", 48, 64),
];

#[track_caller]
fn assert_as_planted(folder: &Path, case: &str) {
    let summary = run(runwind("report -o heap.folded").current_dir(folder)).success().stderr;
    let stacks = read_folded(&folder.join("heap.folded"));
    let of_event = |event: &str| {
        let marker = format!(";[event: {event}];");
        stacks.iter().filter(move |(stack, _)| stack.contains(&marker))
    };
    let bytes = |event, function: &str| -> u64 {
        of_event(event)
            .filter(|(stack, _)| stack.contains(&format!(";main;{function};")))
            .map(|(_, bytes)| bytes)
            .sum()
    };
    for (function, live, allocated) in EXACT {
        let found = [bytes("live", function), bytes("allocated", function)];
        assert_eq!(found, [live * KIB, allocated * KIB], "{case}, {function}: {stacks:#?}");
    }
    let (largest, leaked) = of_event("live").max_by_key(|(_, bytes)| bytes).unwrap();
    assert!(
        largest.contains(";main;leak;") && leaked.abs_diff(KIB * KIB) < 20 * KIB,
        "{case}: {largest} {leaked}"
    );
    assert!(
        bytes("live", "churn") == 0 && bytes("allocated", "churn").abs_diff(4608 * KIB) < 20 * KIB,
        "{case}: {stacks:#?}"
    );
    // The program makes 16,384 small allocations.
    let walked: u64 = summary
        .split(" allocated, from ")
        .nth(1)
        .and_then(|rest| rest.split(' ').next()?.parse().ok())
        .expect(&summary);
    assert!(walked < 3500, "{case}: {summary}");
    // On s390x, nothing shows the callers of musl's main.
    let may_be_cut = cfg!(target_arch = "s390x") && case.ends_with("musl");
    assert!(may_be_cut || summary.contains("100.0% complete"), "{case}: {summary}");
}

fn record_heap(name: &str, preloaded: &str) {
    let folder = scratch();
    let mut recording = runwind("record --heap -- env");
    let finished = run(recording
        .arg(format!("LD_PRELOAD={preloaded}"))
        .arg(program(name))
        .current_dir(&folder))
    .success();
    assert!(!finished.stderr.contains("warning"), "{finished:?}");
    assert_as_planted(folder.path(), name);
}

#[test]
fn a_leak_comes_first_with_glibc_and_with_new() {
    record_heap("probes/leaks-new", "");
}

#[test]
fn a_leak_comes_first_with_musl() {
    record_heap("probes/leaks-musl", "");
}

/// Only this guest has the library.
#[cfg(target_arch = "x86_64")]
#[test]
fn a_leak_comes_first_with_jemalloc_and_its_own_new() {
    record_heap("probes/leaks-new", "libjemalloc.so.2");
}

#[test]
fn a_leak_comes_first_in_a_static_program_that_runs_already() {
    let folder = scratch();
    let mut target = Running::spawn(Command::new(program("probes/leaks-static")).arg("wait"));
    let pid = target.ready();
    let mut recording =
        Running::spawn(runwind(&format!("record --heap -p {pid}")).current_dir(&folder));
    // runwind writes its first block once it has attached.
    let is_written = |name| folder.path().join(name).metadata().is_ok_and(|file| file.len() > 0);
    wait_until("the probes are attached", || {
        is_written("runwind.data") || is_written("runwind.data.partial")
    });
    target.tell();
    target.ready();
    recording.signal(Signal::SIGINT);
    recording.wait().success();
    assert_as_planted(folder.path(), "attached");
}
