// SPDX-License-Identifier: GPL-2.0 OR MIT

//! START_WAITS and SWEEP_WAITS.

use std::collections::HashSet;
use std::process::Command;
use std::sync::Barrier;
use std::time::Duration;

use nix::libc::{CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID};
use runwind_client::{Config, Errno, Session, Target};

use super::refusal;
use super::weighted::*;
use crate::support::{wait_for_state, wait_until, Running};

/// A program that sleeps until it is dropped.
fn sleeper() -> Running {
    let mut shell = Running::spawn(Command::new("sh").args(["-c", "echo $$; read -r line"]));
    wait_for_state(shell.ready(), 'S');
    shell
}

#[test]
fn waits_add_up_to_the_time_that_a_thread_did_not_run() {
    let session = session_without_handoffs();
    let (began, ended, cpu) = in_new_thread(|| {
        session.start_waits(OWN_THREAD).unwrap();
        let (cpu, began) = (clock(CLOCK_THREAD_CPUTIME_ID), clock(CLOCK_MONOTONIC));
        (0..10).for_each(|_| std::thread::sleep(Duration::from_millis(100)));
        (began, clock(CLOCK_MONOTONIC), clock(CLOCK_THREAD_CPUTIME_ID) - cpu)
    });
    let mut samples = finish(&session);
    samples.retain(|it| (began..ended).contains(&it.fields.time));
    // A CPU that the host holds up within the scheduler is charged to the thread as well.
    let truth = (ended - began - cpu) * 95 / 100..=ended - began;
    assert!(truth.contains(&total(&samples)), "{} for {truth:?}", total(&samples));
    let sleeps: Vec<_> = samples.iter().filter(|it| it.weight > 90_000_000).collect();
    assert!(sleeps.len() >= 9 && sleeps.iter().all(|it| it.is_wait && it.user_depth > 0));
    for pair in samples.windows(2) {
        assert!(pair[0].fields.time + pair[0].weight <= pair[1].fields.time, "{pair:?}");
    }
}

#[test]
fn a_thread_that_never_wakes_is_swept_once_for_each_moment() {
    let sleeper = sleeper();
    let thread = Target::Thread { tid: sleeper.pid(), inherit: false, on_exec: false };
    for target in [thread, Target::AllCpus] {
        let session = session_without_handoffs();
        let first = clock(CLOCK_MONOTONIC);
        session.start_waits(target).unwrap();
        let started = clock(CLOCK_MONOTONIC);
        nap(20);
        wait_until("the sweep is over", || session.sweep_waits(false).unwrap() == 0);
        nap(20);
        let ending = clock(CLOCK_MONOTONIC);
        session.sweep_waits(true).unwrap();
        let last = clock(CLOCK_MONOTONIC);

        let mut samples = finish(&session);
        assert!(samples.iter().all(|it| it.fields.pid != std::process::id()));
        samples.retain(|it| it.fields.tid == sleeper.pid());
        assert_eq!(samples.len(), 2, "{samples:?}");
        assert!((ending - started..=last - first).contains(&total(&samples)), "{samples:?}");
        assert!(samples.iter().all(|it| it.kernel.len() > 2 && it.user_depth > 0), "{samples:?}");
        assert_eq!(session.counters().unwrap().samples_lost, 0);
    }
}

#[test]
fn a_wait_has_the_same_kernel_stack_whether_it_ends_or_is_swept() {
    let (session, mut sleeper) = (session_without_handoffs(), sleeper());
    let thread = Target::Thread { tid: sleeper.pid(), inherit: false, on_exec: false };
    session.start_waits(thread).unwrap();
    wait_until("the sweep is over", || session.sweep_waits(false).unwrap() == 0);
    sleeper.wait();
    let samples = finish(&session);
    assert!(!samples[0].kernel.is_empty());
    assert_eq!(samples[0].kernel, samples[1].kernel);
}

#[test]
fn a_sweep_waits_for_the_reader() {
    const THREADS: usize = 200;
    let session = Session::open().unwrap();
    session.configure(Config { ring_size: 1 << 20, ..Config::default() }).unwrap();
    let (gate, tids) = (Barrier::new(THREADS + 1), std::sync::mpsc::channel());
    let (mut expected, mut samples) = (HashSet::new(), Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                // SAFETY: It has no preconditions.
                tids.0.send(unsafe { nix::libc::gettid() } as u32).unwrap();
                gate.wait();
            });
        }
        expected.extend(tids.1.iter().take(THREADS));
        let started = expected.iter().try_for_each(|&tid| {
            wait_for_state(tid, 'S');
            session.start_waits(Target::Thread { tid, inherit: false, on_exec: false })
        });
        let swept = std::panic::catch_unwind(|| finish(&session));
        gate.wait();
        samples = started.map(|()| swept.unwrap()).unwrap();
    });
    assert_eq!(samples.iter().map(|it| it.fields.tid).collect::<HashSet<_>>(), expected);
    assert!(samples.iter().all(|it| it.user_depth > 0));
}

#[test]
fn what_the_last_sweep_does_not_reach_is_lost() {
    let _sleepers: Vec<_> = (0..20).map(|_| sleeper()).collect();
    let session = Session::open().unwrap();
    session.configure(Config { ring_size: 64 << 10, ..Config::default() }).unwrap();
    session.start_waits(Target::AllCpus).unwrap();
    while session.counters().unwrap().samples_lost == 0 {
        assert!(Command::new("true").status().unwrap().success());
    }
    assert!(session.sweep_waits(true).unwrap() >= 20);
    let lost = session.counters().unwrap().samples_lost;
    assert_eq!(refusal(session.start_waits(OWN_THREAD)), Errno::EBUSY);
    session.stop().unwrap();
    assert!(session.counters().unwrap().samples_lost >= lost + 20);
    finish(&session);
}

#[test]
fn no_thread_is_timed_twice_over() {
    for (first, second) in
        [(OWN_THREAD, OWN_THREAD), (OWN_THREAD, Target::AllCpus), (Target::AllCpus, OWN_THREAD)]
    {
        let session = session_without_handoffs();
        session.start_waits(first).unwrap();
        assert_eq!(refusal(session.start_waits(second)), Errno::EEXIST);
    }
}
