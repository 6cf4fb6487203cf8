// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Every period of CPU time is sampled or counted, by the kernel's own accounting.

use std::mem::offset_of;
use std::process::Command;
use std::time::Duration;

use nix::libc::{CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID};
use runwind_client::{uapi, Config, Errno, Place, Record, Records, Session, Target};

use super::weighted::*;
use super::{raw, refusal};
use crate::support::*;

const FREQUENCY: u32 = 100;
const PERIOD: u64 = 1_000_000_000 / FREQUENCY as u64;

/// The CPU time that a session has accounted for. A loaded host makes the guest miss periods.
fn accounted(session: &Session) -> u64 {
    let counters = session.counters().unwrap();
    assert!(counters.samples > counters.periods_missed / 4, "{counters:?}");
    (counters.samples + counters.periods_missed) * PERIOD
}

#[track_caller]
pub fn assert_within_5_percent(measured: u64, truth: u64) {
    println!("{measured} for {truth}");
    assert!(measured.abs_diff(truth) <= truth / 20, "{measured} for {truth}");
}

pub fn assert_short_lives_are_sampled(kind: &str, milliseconds: u64) {
    // A process's own clock misses what its threads did after their last tick.
    let cgroup = Cgroup::new("short_lives");
    let used = || {
        let figures = std::fs::read_to_string(cgroup.0.join("cpu.stat")).unwrap();
        figures.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() * 1000
    };
    let mut command = Command::new(program("record/short_lives"));
    command.arg(kind).arg(milliseconds.to_string());
    // The kernel bills a thread for the time that an idle CPU takes to wake, which is long in QEMU.
    let mut parent = in_new_thread(|| {
        move_to_cpu(0);
        Running::spawn(&mut command)
    });
    let (tid, session) = (parent.ready(), session_without_handoffs());
    session.start(Target::Thread { tid, inherit: true, on_exec: false }, FREQUENCY).unwrap();
    cgroup.add(tid);
    parent.tell();
    parent.ready();
    wait_for_state(tid, 'S');
    assert_within_5_percent(accounted(&session), used());
}

#[test]
fn threads_and_children_that_live_less_than_a_period() {
    assert_short_lives_are_sampled("threads", 500);
    assert_short_lives_are_sampled("children", 500);
}

fn work_for(nanoseconds: u64) {
    let end = clock(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
    while clock(CLOCK_THREAD_CPUTIME_ID) < end {}
}

#[test]
fn a_thread_is_followed_as_far_as_its_flags_say() {
    let threads_seen = |inherit, on_exec| {
        let session = session_without_handoffs();
        in_new_thread(|| {
            session.start(Target::Thread { tid: 0, inherit, on_exec }, FREQUENCY).unwrap();
            work_for(10 * PERIOD);
            in_new_thread(|| work_for(10 * PERIOD));
        });
        work_for(10 * PERIOD);
        let records = take_records(&session);
        let mut threads: Vec<_> = Records::new(&records)
            .filter_map(|record| match record.unwrap() {
                Record::Sample(sample) => Some(sample.fields.tid),
                _ => None,
            })
            .collect();
        threads.sort_unstable();
        threads.dedup();
        threads.len()
    };
    assert_eq!(threads_seen(false, false), 1);
    assert_eq!(threads_seen(true, false), 2);
    assert_eq!(threads_seen(true, true), 0);
}

/// Takes CPU 1 away and puts it back, and has both kinds of source sample on it afterwards.
#[cfg(target_arch = "x86_64")]
pub fn assert_replugged_cpu_is_sampled() {
    use runwind_client::{Event, Rate};
    const ONLINE: &str = "/sys/devices/system/cpu/cpu1/online";
    let _undo = Undo(format!("echo 1 >{ONLINE}"));
    let [clock, faults, late] = [(); 3].map(|()| session_without_handoffs());
    clock.start_event(Target::AllCpus, Event::CPU_CLOCK, Rate::Period(PERIOD)).unwrap();
    faults.start_event(Target::AllCpus, Event::PAGE_FAULTS, Rate::Period(10)).unwrap();
    std::fs::write(ONLINE, "0").unwrap();
    late.start_event(Target::AllCpus, Event::CPU_CLOCK, Rate::Period(PERIOD)).unwrap();
    std::fs::write(ONLINE, "1").unwrap();
    take_records(&faults);
    let worker = Forked::start(|_| {
        move_to_cpu(1);
        touch_pages(2000);
        work_for(50 * PERIOD);
    });
    let pid = worker.pid();
    worker.finish();
    let of_worker = |session| {
        let samples = finish(session);
        total(samples.iter().filter(|sample| sample.fields.pid == pid && sample.fields.cpu == 1))
    };
    assert!(of_worker(&faults) >= 1900);
    for session in [&clock, &late] {
        let sampled = of_worker(session);
        let missed = session.counters().unwrap().periods_missed * PERIOD;
        assert!(sampled > 0 && sampled + missed >= 48 * PERIOD, "{sampled} and {missed}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_cpu_that_comes_online_is_sampled() {
    assert_replugged_cpu_is_sampled();
}

#[test]
fn lost_waits_are_counted_with_their_time() {
    let session = Session::open().unwrap();
    session
        .configure(Config { ring_size: 64 << 10, no_handoff: true, ..Config::default() })
        .unwrap();
    let away = in_new_thread(|| {
        session.start_waits(OWN_THREAD).unwrap();
        while session.counters().unwrap().samples_lost == 0 {
            std::thread::sleep(Duration::from_micros(100));
        }
        let began = clock(CLOCK_MONOTONIC);
        let before = session.counters().unwrap().wait_time_lost;
        std::thread::sleep(Duration::from_millis(300));
        let lost = session.counters().unwrap().wait_time_lost - before;
        (lost, clock(CLOCK_MONOTONIC) - began)
    });
    assert!((280_000_000..=away.1).contains(&away.0), "{away:?}");
}

#[test]
fn counters_of_the_first_size_are_filled_in_and_no_further() {
    let session = Session::open().unwrap();
    session.unwind_self(4).unwrap();
    let size = offset_of!(uapi::rust_unwind_counters, wait_time_lost) as u32;
    assert_eq!(size, 96);
    let mut counters = uapi::rust_unwind_counters { size, wait_time_lost: 7, ..Default::default() };
    raw(&session, uapi::RUST_UNWIND_COUNTERS, &mut counters).unwrap();
    assert_eq!((counters.walks, counters.wait_time_lost), (1, 7));
}

#[test]
fn each_thread_has_its_own_frequency_up_to_a_limit() {
    let session = session_without_handoffs();
    let start = |frequency| in_new_thread(|| session.start(OWN_THREAD, frequency));
    (1..=16).for_each(|frequency| start(frequency).unwrap());
    assert_eq!(refusal(start(17)), Errno::ENOSPC);
    start(16).unwrap();
}

/// The test kernels have no security module that could say no.
#[test]
fn perf_s_policy_is_asked() {
    let watcher = session_without_handoffs();
    watcher.watch(OWN_THREAD).unwrap();
    watcher.attach(Place::Kernel(kernel_symbol("perf_allow_kernel")), 0, &[]).unwrap();
    let session = session_without_handoffs();
    assert_eq!(watcher.counters().unwrap().samples, 0);
    session.start(OWN_THREAD, 1).unwrap();
    assert_ne!(watcher.counters().unwrap().samples, 0);
}
