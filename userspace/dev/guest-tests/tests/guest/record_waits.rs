// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind record --off-cpu` and `--wall`, against what programs measure with their own clocks.

use std::process::Command;
use std::time::Instant;

use crate::support::*;

const SECOND: u64 = 1_000_000_000;

fn record_waits(flags: &[&str]) -> Profile {
    Recording::start(|it| it.args(flags).arg("--").arg(program("record/waits"))).finish()
}

/// The program's own nanoseconds in `function`: by the clock, and on the CPU.
fn truth(profile: &Profile, function: &str) -> (u64, u64) {
    let line = profile.finished.stdout.lines().find_map(|line| line.strip_prefix(function));
    let (wall, cpu) = line.unwrap().trim().split_once(' ').unwrap();
    (wall.parse().unwrap(), cpu.parse().unwrap())
}

/// When a loaded host holds up a CPU within the scheduler, the guest charges the thread for that as
/// CPU time. So the truth lies between the program's time off the CPU and its whole time.
fn assert_waits_are_within_5_percent(profile: &Profile) {
    for (function, in_kernel) in
        [("sleeping", "nanosleep"), ("locking", "futex"), ("reading", "pipe")]
    {
        let (wall, cpu) = truth(profile, function);
        let samples = profile.select(|sample| sample.off_cpu && sample.has(function));
        let measured = total_weight(&samples);
        println!("{function}: {measured} ns, of {wall} with {cpu} on the CPU");
        assert!(((wall - cpu) * 95 / 100..=wall * 105 / 100).contains(&measured));
        let longest = samples.iter().max_by_key(|sample| sample.weight).unwrap();
        longest.assert_chain(&format!("{MAIN};measure;{function};**"));
        assert!(longest.has_kernel(in_kernel), "{longest}");
    }
}

#[test]
fn sleeps_lock_waits_and_pipe_reads_weigh_what_they_took() {
    let profile = record_waits(&["--off-cpu"]);
    assert_waits_are_within_5_percent(&profile);
    assert!(profile.samples.iter().all(|sample| sample.off_cpu));
    assert!(profile.finished.stderr.contains(" s off the CPU"), "{}", profile.finished.stderr);
}

#[test]
fn wall_time_has_the_work_too() {
    let profile = record_waits(&["--wall", "-F200"]);
    assert_waits_are_within_5_percent(&profile);
    let running = profile.select(|sample| !sample.off_cpu && sample.has("working"));
    assert!(running.iter().all(|sample| sample.weight == SECOND / 200));
    let (measured, (_, cpu)) = (total_weight(&running), truth(&profile, "working"));
    println!("working: {measured} ns, of {cpu} on the CPU");
    // A timer skips the periods for which the host holds up its CPU, so the lower bound is loose.
    assert!((cpu / 4..=cpu * 110 / 100).contains(&measured));
}

#[test]
fn a_thread_that_never_wakes_appears_for_the_whole_recording() {
    let mut shell = Running::spawn(Command::new("sh").args(["-c", "echo $$; read -r line"]));
    let pid = shell.ready();
    wait_for_state(pid, 'S');
    let switches = status_field(pid, "voluntary_ctxt_switches");
    for target in [format!("-p{pid}"), format!("-t{pid}"), "-a".into()] {
        let start = Instant::now();
        let profile = Recording::start(|it| it.args(["--off-cpu", "--duration", "1s", &target]));
        let (profile, most) = (profile.finish(), start.elapsed().as_nanos() as u64);
        let samples = profile.select(|sample| sample.tid == pid);
        assert!(
            (SECOND..=most).contains(&total_weight(&samples)),
            "{target}: {}",
            samples[0].weight
        );
        for sample in samples {
            assert!(sample.complete == Some(true) && sample.has_kernel("vfs_read"), "{sample}");
        }
    }
    assert_eq!(status_field(pid, "voluntary_ctxt_switches"), switches, "it was woken");
}

#[test]
fn a_command_that_is_cut_short_keeps_the_wait_that_it_was_in() {
    let profile = Recording::start(|it| it.args(["--wall", "--duration", "3", "sleep", "1000"]));
    let profile = profile.finish();
    let last = profile.select(|sample| sample.off_cpu).pop().unwrap();
    assert!(last.has("clock_nanosleep") && last.complete == Some(true), "{last}");
}
