// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CPU time that is easy to miss, as `runwind record` reports it.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn short_threads_have_their_share_of_wall_time() {
    let mut recording = Recording::start(|record| {
        record.args(["--wall", "-F199", "--"]).arg(program("record/short_lives"));
        record.args(["threads", "600000"])
    });
    // On a slow kernel, making the threads takes most of the time, and few samples are of their work.
    // A thread's first walk costs the most, so samples in the kernel do not count.
    let works = |sample: &Sample| sample.kernel.is_empty() && sample.has("take_turn");
    recording.runwind.tell();
    let recording = recording.until(2 * ENOUGH, works);
    recording.runwind.signal(Signal::SIGINT);
    let profile = recording.end();
    let running = |function| profile.select(|sample| works(sample) && sample.has(function)).len();
    let (short, main) = (running("in_short_life"), running("in_main_thread"));
    println!("{short} and {main}");
    assert!(short < 3 * main && main < 3 * short);
}

/// The program exits if its one call returns, so every sample here has come before that.
pub fn assert_long_call_has_its_stacks() {
    const CHAIN: &str = "_start;*;*;main;fill;**";
    let mut reader = Running::spawn(&mut Command::new(program("record/long_call")));
    let pid = reader.ready();
    let is_reading = |sample: &Sample| sample.has_kernel("vfs_read");
    let recording = Recording::of_process(pid).until(ENOUGH, is_reading);
    let [group] = &stacks_now(pid, "")[..] else { panic!("it has one thread") };
    group.stack.assert_chain(CHAIN);
    assert!(group.stack.has_kernel("vfs_read"), "{}", group.stack);
    recording.runwind.signal(Signal::SIGINT);
    for sample in recording.finish().select(is_reading) {
        sample.assert_chain(CHAIN);
    }
    assert!(!reader.has_exited());
}

#[test]
fn a_thread_that_stays_in_one_system_call() {
    assert_long_call_has_its_stacks();
}

pub fn assert_two_sessions_have_their_stacks(samples: usize) {
    let mut worker = Running::spawn(&mut Command::new(program("files/chain")));
    let pid = worker.ready();
    let recordings = [pid; 2].map(Recording::of_process);
    let recordings =
        recordings.map(|recording| recording.until(samples, |sample| !sample.handed_off));
    worker.wait().success();
    for profile in recordings.map(Recording::finish) {
        let unreached = profile.samples.iter().filter(|sample| sample.end == "thread not reached");
        assert!(unreached.count() * 100 <= profile.samples.len(), "{}", profile.finished.stderr);
        profile.assert_spins_in(CHAIN);
    }
}

#[test]
fn two_sessions_at_one_rate() {
    assert_two_sessions_have_their_stacks(500);
}

/// Each read waits for the host's interrupt, and RCU frees closed files in a softirq.
#[test]
fn an_idle_cpu_is_sampled_in_interrupts_and_softirqs_only() {
    let load =
        "while :; do dd if=$RUST_UNWIND_MODULE of=/dev/null bs=512 count=500 status=none; done";
    let _load = Running::spawn(Command::new("sh").args(["-c", load]));
    // PREEMPT_RT runs both in threads, and leaves an idle CPU next to nothing.
    if fs::read_to_string("/proc/version").unwrap().contains("PREEMPT_RT") {
        let is_handler = |sample: &Sample| sample.pid != 0 && sample.has_kernel("irq_thread");
        let recording = Recording::of_machine().until(3, is_handler);
        recording.runwind.signal(Signal::SIGINT);
        recording.finish();
        return;
    }
    let idle_in = |function| move |sample: &Sample| sample.pid == 0 && sample.has_kernel(function);
    let recording = Recording::of_machine()
        .until(3, idle_in("handle_softirqs"))
        .until(3, idle_in("handle_irq_event"));
    recording.runwind.signal(Signal::SIGINT);
    for sample in recording.finish().select(|sample| sample.pid == 0) {
        assert!(sample.complete.is_none(), "{sample}");
        assert!(sample.has_kernel("softirq") || sample.has_kernel("irq_event"), "{sample}");
    }
}

#[test]
fn the_kernel_s_limit_lowers_the_default_rate_and_is_the_highest() {
    const LIMIT: &str = "/proc/sys/kernel/perf_event_max_sample_rate";
    let _undo = Undo(format!("echo {} >{LIMIT}", fs::read_to_string(LIMIT).unwrap().trim()));
    fs::write(LIMIT, "250").unwrap();
    for rate in [&[][..], &["-F", "max"]] {
        let recording = Recording::start(|record| {
            record.arg("--wall").args(rate).arg("--").arg(program("files/chain"))
        });
        let profile = recording.until(1, |sample| !sample.off_cpu).finish();
        assert!(profile.select(|sample| !sample.off_cpu).iter().all(|on| on.weight == 4_000_000));
    }
}

#[test]
fn children_that_a_process_has_already_are_mentioned() {
    let mut shell =
        Running::spawn(Command::new("sh").args(["-c", "exec 3<&0; cat <&3 & echo $!; wait"]));
    let child = shell.ready();
    let record = format!("record -o /dev/null --duration 100ms -p {}", shell.pid());
    let said = run(&mut runwind(&record)).success().stderr;
    assert!(said.contains(&format!("-p {},{child}", shell.pid())), "{said}");
    let said = run(&mut runwind(&format!("{record},{child}"))).success().stderr;
    assert!(!said.contains("warning"), "{said}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn slow_walks_lower_the_rate_and_the_summary_and_the_weights_say_so() {
    let target = program("record/huge_frame-bare");
    let recording = Recording::start(|record| record.args(["-F", "5000", "--"]).arg(target));
    let profile = recording.until(20, |sample| sample.weight > 1).finish();
    let mut lines = profile.finished.stderr.lines();
    let line = lines.find(|line| line.contains("merged into later ones")).unwrap();
    let merged: u64 = line.split_whitespace().next().unwrap().parse().unwrap();
    let extra: u64 = profile.samples.iter().map(|sample| sample.weight - 1).sum();
    assert!((merged / 2..=merged).contains(&extra), "{extra} of {merged}");
}
