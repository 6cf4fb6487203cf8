// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Sessions that look at a process while it changes all that a walk depends on.

use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{scope, sleep};
use std::time::Instant;

use nix::sys::signal::Signal;

use super::storm::{Observer, Storm};
use super::{effort, figure, is_long, leaving_nothing, random, repeat_for};
use crate::support::*;

/// Has all `observers` and a bare session look at `storm` at once, again and again, for as long as
/// `meanwhile` runs and until the storm has gone round. Returns each one's complete stacks, and the
/// bare sessions' walks.
fn observe_during(storm: &Storm, observers: &[Observer], meanwhile: impl FnOnce()) -> Vec<u64> {
    let is_over = &AtomicBool::new(false);
    let total = |look: &mut dyn FnMut() -> u64| {
        let (mut total, mut tries_left) = (0, 20);
        while !is_over.load(SeqCst) || (total == 0 && tries_left > 0) {
            (total, tries_left) = (total + look(), tries_left - 1);
        }
        total
    };
    scope(|scope| {
        let mut threads = Vec::new();
        for &observer in observers {
            threads.push(scope.spawn(move || total(&mut || storm.observe(observer))));
        }
        let mut random = random(0);
        threads.push(scope.spawn(move || total(&mut || storm.observe_and_leave(&mut random))));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            meanwhile();
            wait_until("the storm has gone round", || storm.has_gone_round());
        }));
        is_over.store(true, SeqCst);
        let totals: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
        assert!(outcome.is_ok() && !totals.contains(&0), "{totals:?}");
        totals
    })
}

#[test]
fn five_sessions_at_once() {
    leaving_nothing(|folder| {
        let storm = Storm::start(folder);
        let wait = || sleep(std::time::Duration::from_secs(effort(1, 60)));
        let seen = observe_during(&storm, &Observer::ALL, wait);
        figure("stacks of record -a, record -p, probe and stack; walks of bare sessions", seen);
        figure("rounds on stacks, mappings, libraries, threads and children", storm.finish());
    });
}

#[test]
fn cpus_come_and_go() {
    leaving_nothing(|folder| {
        let (storm, mut random) = (Storm::start(folder), random(1));
        let cpus = std::thread::available_parallelism().unwrap().get();
        let observers = if is_long() { &[Observer::RecordAll, Observer::Probe][..] } else { &[] };
        observe_during(&storm, observers, || {
            let rounds = repeat_for(effort(1, 30), || {
                let online = format!("/sys/devices/system/cpu/cpu{}/online", random.usize(1..cpus));
                for state in ["0", "1"] {
                    fs::write(&online, state).unwrap();
                    sleep(std::time::Duration::from_millis(random.u64(..200)));
                }
            });
            figure("CPUs taken away and put back", rounds);
        });
        storm.finish();
    });
}

#[test]
fn runwind_is_killed_at_any_moment() {
    leaving_nothing(|folder| {
        let (storm, mut killed) = (Storm::start(folder), 0);
        let observers = if is_long() { &Observer::ALL[..] } else { &[Observer::Probe] };
        let kill_often = |index: usize| {
            let (observer, mut random, start) =
                (observers[index], random(index as u64), Instant::now());
            storm.observe(observer);
            let (whole_run, mut killed) = (start.elapsed(), 1);
            let mut is_killed_in_time = || {
                let mut runwind = Running::spawn(&mut storm.command(observer));
                sleep(whole_run.mul_f64(random.f64()));
                runwind.signal(Signal::SIGKILL);
                runwind.wait().status.code().is_none()
            };
            wait_until("a run has been killed before its end", &mut is_killed_in_time);
            repeat_for(effort(0, 60), || killed += u64::from(is_killed_in_time()));
            killed
        };
        scope(|scope| {
            let threads: Vec<_> =
                (0..observers.len()).map(|index| scope.spawn(move || kill_often(index))).collect();
            killed = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
        });
        figure("runs of runwind that were killed", killed);
        wait_until("the storm has gone round", || {
            if !storm.has_gone_round() {
                storm.observe(Observer::Probe);
            }
            storm.has_gone_round()
        });
        // The target outlives its sessions, and keeps none of them.
        wait_until_module_is_unused();
        storm.finish();
    });
}

#[test]
#[ignore = "the suite sends each signal once; scripts/stress runs it"]
fn a_signal_that_can_be_caught_leaves_a_whole_recording_and_the_last() {
    use Signal::*;
    leaving_nothing(|folder| {
        let (storm, mut random, outputs) = (Storm::start(folder), random(2), scratch());
        let names = || {
            let entries = fs::read_dir(&outputs).unwrap();
            BTreeSet::from_iter(
                entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()),
            )
        };
        let record = |command: &str| {
            let mut record = runwind("record -a -F97 --ring 4 -o all.data -- sh -c");
            Running::spawn(record.arg(command).current_dir(&outputs))
        };
        record("true").wait().success();
        let rounds = repeat_for(effort(1, 30), || {
            let mut recording = record("echo $$; exec cat");
            recording.ready();
            sleep(std::time::Duration::from_millis(random.u64(..500)));
            let signal =
                *random.choice(&[SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGALRM]).unwrap();
            recording.signal(signal);
            let finished = recording.wait();
            assert_eq!(
                names(),
                ["all.data", "all.data.old"].map(String::from).into(),
                "{finished:?}"
            );
            for name in names() {
                let said = run(runwind("report").arg(name).current_dir(&outputs)).success().stderr;
                assert!(!said.contains("warning"), "{signal}: {said}");
            }
        });
        figure("recordings that a signal ended", rounds);
        wait_until("the storm has gone round", || storm.has_gone_round());
        storm.finish();
    });
}
