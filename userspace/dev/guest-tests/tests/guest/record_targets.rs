// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `runwind record` samples.

use std::collections::HashSet;
use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::*;

/// At 200 Hz, the 300 ms of CPU time of each relative in `family.c` give 60 samples. A second
/// timer on one would give 120.
const FAMILY_FREQUENCY: &str = "-F200";
const MOST_PER_RELATIVE: usize = 75;

fn assert_family_was_sampled_once(profile: &Profile, pid: u32) {
    let mut tids = HashSet::from([pid]);
    for (relative, root) in [("old_thread", "*;*"), ("new_thread", "*;*"), ("child", MAIN)] {
        let samples = profile.select(|sample| sample.has(relative) && sample.has("work_for"));
        assert!(samples.len() <= MOST_PER_RELATIVE, "{relative} has {} samples", samples.len());
        assert!(tids.insert(samples[0].tid));
        for sample in &samples {
            sample.assert_chain(&format!("{root};{relative};work_for;**"));
            assert_eq!((sample.tid, sample.pid == pid), (samples[0].tid, relative != "child"));
        }
    }
}

#[test]
fn command_with_its_threads_and_children() {
    let mut recording =
        Recording::start(|it| it.args([FAMILY_FREQUENCY, "--"]).arg(program("record/family")));
    let pid = recording.runwind.ready();
    assert_family_was_sampled_once(&recording.finish(), pid);
}

/// It is named twice, and through its other thread too. Nothing but its exit ends the recording.
#[test]
fn process_with_old_and_new_threads_until_it_exits() {
    let mut family = Running::spawn(&mut Command::new(program("record/family")));
    let pid = family.ready();
    let names = format!("-p{pid},{pid},{}", threads_of(pid)[1]);
    let recording = Recording::start(|record| record.args([FAMILY_FREQUENCY, &names]));
    let recording = recording.until(1, |sample| sample.is_in("spin"));
    family.wait().success();
    assert_family_was_sampled_once(&recording.finish(), pid);
}

#[test]
fn nothing_but_the_target() {
    let mut bystander = Running::spawn(&mut Command::new(program("files/other")));
    bystander.ready();
    let mut recording = Recording::of(program("files/chain"), "");
    let pid = recording.runwind.ready();
    assert!(recording.until_spinning().finish().samples.iter().all(|sample| sample.pid == pid));
}

#[test]
fn whole_machine_with_its_kernel_threads() {
    let mut chain = Running::spawn(&mut Command::new(program("files/chain")));
    chain.ready();
    // Each read of this file gives every CPU's kworker something to do.
    let mut reader = Command::new(program("record/in_kernel"));
    let _reader = Running::spawn(reader.arg("/proc/sys/vm/stat_refresh"));
    let is_worker = |sample: &Sample| sample.process.starts_with("kworker");
    let recording = Recording::start(|record| record.args(["-F299", "-a"]))
        .until(10, |sample| is_worker(sample) && sample.has_kernel("worker_thread"))
        .until_spinning();
    recording.runwind.signal(Signal::SIGINT);
    let profile = recording.finish();

    profile.assert_spins_in(CHAIN);
    for sample in profile.select(is_worker) {
        assert!(sample.user.is_empty() && !sample.kernel.is_empty(), "{sample}");
        assert_eq!((sample.complete, sample.end.as_str()), (None, "no user stack"));
    }
    let apart = profile.select(|sample| sample.complete.is_none()).len();
    assert!(profile.finished.stderr.contains(&format!(", {apart} without a user stack")));
}

#[test]
fn process_of_5_ms_is_complete_from_its_first_sample() {
    let record = || {
        let cache = scratch();
        // Behind `env`, runwind cannot prepare for it. It is static, so no known library helps.
        let recording = Recording::start(|record| {
            record.args(["-F4000", "--", "env"]).arg(program("files/static")).arg("5");
            record.env("RUNWIND_CACHE", cache.path())
        });
        let profile = recording.finish();
        // At this rate, QEMU can take a whole period to finish one walk, again and again.
        let samples = profile.select(|sample| {
            sample.process == "static"
                && sample.complete.is_some()
                && !sample.has_kernel("profiler")
        });
        assert!(samples.iter().any(|sample| sample.handed_off));
        for sample in samples {
            assert_eq!(sample.complete, Some(true), "{sample}");
        }
        profile
    };
    // In a slow guest, one walk can use up the 5 ms.
    let is_working = |sample: &Sample| sample.has("work_for");
    let mut profiles = std::iter::repeat_with(record).take(10);
    let profile = profiles.find(|it| it.samples.iter().any(is_working)).unwrap();
    for sample in profile.select(is_working) {
        sample.assert_chain(&format!("{MAIN};outer;middle;work_for;**"));
    }
}

#[test]
fn damaged_cache_entries_are_rebuilt() {
    let cache = scratch();
    let record_and_list = || {
        let recording = Recording::start(|record| {
            record.arg("--").arg(program("files/chain")).env("RUNWIND_CACHE", cache.path())
        });
        recording.until_warm().finish().assert_spins_in(CHAIN);
        let paths = fs::read_dir(&cache).unwrap().map(|entry| entry.unwrap().path());
        let tables = paths.filter(|path| path.extension().is_some_and(|it| it == "table"));
        Vec::from_iter(tables.map(|path| (fs::read(&path).unwrap(), path)))
    };
    let mut entries = record_and_list();
    // The largest is that of libc, and every stack goes through it.
    entries.sort_by_key(|(bytes, _)| bytes.len());
    let (good, path) = entries.pop().unwrap();

    let mut flipped = good.clone();
    flipped[good.len() / 2..].iter_mut().step_by(7).for_each(|byte| *byte ^= 8);
    for damaged in [&flipped, &good[..good.len() / 2]] {
        fs::write(&path, damaged).unwrap();
        assert!(record_and_list().contains(&(good.clone(), path.clone())));
    }
}
