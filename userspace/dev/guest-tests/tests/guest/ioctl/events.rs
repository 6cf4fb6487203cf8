// SPDX-License-Identifier: GPL-2.0 OR MIT

//! START_EVENT and FILTER.

use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use nix::libc;
use runwind_client::{uapi, Config, Errno, Event, Rate, Record, Records, Session, Target};

use super::weighted::*;
use super::{raw, refusal};
use crate::support::{has_pmu, take_records, wait_until, Cgroup, Running};

const EACH: Rate = Rate::Period(1);

#[test]
fn page_faults_are_sampled_at_their_period() {
    for period in [1, 10] {
        let session = session_without_handoffs();
        session.read(&mut Vec::new(), Duration::ZERO).unwrap();
        let faults = || (usage().ru_minflt + usage().ru_majflt) as u64;
        let before = faults();
        session.start_event(OWN_THREAD, Event::PAGE_FAULTS, Rate::Period(period)).unwrap();
        touch_pages(500);
        session.stop().unwrap();
        let (most, samples) = (faults() - before, finish(&session));
        assert!((500..=most).contains(&total(&samples)), "{} of {most}", total(&samples));
        assert!(samples.iter().all(|it| it.weight == period && it.user_depth > 0 && !it.is_wait));
    }
}

#[test]
fn samples_carry_the_id_of_their_event_unless_the_request_is_too_short_for_one() {
    for (size, expected) in [(40, 7), (32, 0)] {
        let session = session_without_handoffs();
        let Event { kind: type_, config, .. } = Event::PAGE_FAULTS;
        let mut request =
            uapi::rust_unwind_event { size, type_, config, period: 1, id: 7, ..Default::default() };
        raw(&session, uapi::RUST_UNWIND_START_EVENT, &mut request).unwrap();
        touch_pages(20);
        session.stop().unwrap();

        let (bytes, mut ids) = (take_records(&session), Vec::new());
        let word = |at: usize| u32::from_ne_bytes(bytes[at..at + 4].try_into().unwrap());
        let mut start = 0;
        for record in Records::new(&bytes) {
            if let Record::Weighted(_) = record.unwrap() {
                ids.push(word(start + std::mem::offset_of!(uapi::rust_unwind_weighted, event)));
            }
            start += word(start) as usize;
        }
        assert!(ids.len() >= 20 && ids.iter().all(|&id| id == expected), "{ids:?}");
    }
}

#[test]
fn an_event_can_leave_out_user_mode_or_the_kernel() {
    for exclude_user in [false, true] {
        let session = session_without_handoffs();
        let event = Event { exclude_user, exclude_kernel: !exclude_user, ..Event::PAGE_FAULTS };
        session.start_event(OWN_THREAD, event, EACH).unwrap();
        touch_pages(20);
        // The kernel is the first to write to these pages.
        let mut untouched = vec![0; 40 << 20];
        let mut zeros = File::open("/dev/zero").unwrap();
        std::io::Read::read_exact(&mut zeros, &mut untouched[..100 << 10]).unwrap();
        let samples = finish(&session);
        assert!(!samples.is_empty());
        assert!(samples.iter().all(|it| it.kernel.is_empty() != exclude_user), "{samples:?}");
    }
}

#[test]
fn each_context_switch_is_a_sample_with_both_stacks() {
    let session = session_without_handoffs();
    let switches = || (usage().ru_nvcsw + usage().ru_nivcsw) as u64;
    let first = switches();
    session.start_event(OWN_THREAD, Event::CONTEXT_SWITCHES, EACH).unwrap();
    let before = switches();
    nap(50);
    let least = switches() - before;
    session.stop().unwrap();
    let (most, samples) = (switches() - first, finish(&session));
    assert!((least..=most).contains(&total(&samples)), "{least} {} {most}", total(&samples));
    let whole = samples.iter().filter(|it| it.kernel.len() > 2 && it.user_depth > 0).count();
    assert!(whole >= 45, "{samples:?}");
}

#[test]
fn at_a_frequency_a_sample_weighs_the_period_that_the_kernel_chose() {
    let session = session_without_handoffs();
    session.start_event(OWN_THREAD, Event::PAGE_FAULTS, Rate::Frequency(500)).unwrap();
    touch_pages(20_000);
    let samples = finish(&session);
    assert!(samples.iter().any(|it| it.weight > 1), "{samples:?}");
}

/// The worst case for an event that feeds itself: each walk is a hand-off of a large stack, and
/// wakes a reader that takes the CPU at once.
#[test]
fn walks_do_not_cause_walks_without_end() {
    let starts: [fn(&Session) -> _; 4] = [
        |session| session.start_event(OWN_THREAD, Event::CONTEXT_SWITCHES, EACH),
        |session| session.start_event(OWN_THREAD, Event::PAGE_FAULTS, EACH),
        |session| session.start_waits(OWN_THREAD),
        |session| session.start_waits(OWN_THREAD),
    ];
    let (sessions, done) = (starts.map(|_| Session::open().unwrap()), AtomicBool::new(false));
    let read = |session: &Session| {
        move_to_cpu(0);
        let priority = libc::sched_param { sched_priority: 1 };
        // SAFETY: It only reads `priority`.
        assert_eq!(unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &priority) }, 0);
        let mut buffer = Vec::new();
        while !done.load(SeqCst) {
            session.read(&mut buffer, Duration::from_secs(1)).unwrap();
        }
    };
    std::thread::scope(|scope| {
        sessions.iter().for_each(|session| drop(scope.spawn(|| read(session))));
        in_new_thread(|| {
            move_to_cpu(0);
            let depth = std::hint::black_box([1u8; 300 << 10]);
            sessions.iter().zip(starts).for_each(|(session, start)| start(session).unwrap());
            for _ in 0..10 {
                nap(1);
                touch_pages(1);
            }
            assert_eq!(std::hint::black_box(&depth)[0], 1);
        });
        done.store(true, SeqCst);
    });
    for session in &sessions {
        let counters = session.counters().unwrap();
        assert!(counters.walks >= 5 && counters.walks_pending == 0, "{counters:?}");
    }
}

#[test]
fn a_period_of_one_on_all_cpus_loses_samples_and_blocks_nobody() {
    for event in [Event::PAGE_FAULTS, Event::CONTEXT_SWITCHES] {
        let session = Session::open().unwrap();
        session.configure(Config { ring_size: 64 << 10, ..Config::default() }).unwrap();
        session.start_event(Target::AllCpus, event, EACH).unwrap();
        while session.counters().unwrap().samples_lost < 50 {
            assert!(Command::new("true").status().unwrap().success());
        }
        let samples = finish(&session);
        // A thread has no number by its last switch, if it has been reaped.
        let is_idle = |comm: &[u8]| comm.starts_with(b"swapper");
        assert!(samples
            .iter()
            .all(|it| it.fields.pid != std::process::id() && !is_idle(&it.fields.comm)));
    }
}

#[test]
fn a_filter_keeps_to_its_cpus() {
    let session = session_without_handoffs();
    session.filter(&[1], None).unwrap();
    in_new_thread(|| {
        session.start_event(OWN_THREAD, Event::PAGE_FAULTS, EACH).unwrap();
        for cpu in [0, 1] {
            move_to_cpu(cpu);
            touch_pages(100);
        }
    });
    let samples = finish(&session);
    assert!(samples.len() >= 100 && samples.iter().all(|it| it.fields.cpu == 1), "{samples:?}");
}

#[test]
fn a_filter_keeps_to_its_cgroup_and_those_beneath() {
    let outer = Cgroup::new("filtered");
    let inner = Cgroup::new("filtered/inner");
    let spin = || Running::spawn(Command::new("sh").args(["-c", "while :; do :; done"]));
    let (inside, _outside) = (spin(), spin());
    inner.add(inside.pid());
    let session = session_without_handoffs();
    session.filter(&[], Some(File::open(&outer.0).unwrap().as_fd())).unwrap();
    session.start(Target::AllCpus, 200).unwrap();
    session.start_waits(Target::AllCpus).unwrap();
    wait_until("there are samples", || session.counters().unwrap().samples >= 100);
    let samples = finish(&session);
    assert!(samples.iter().all(|it| it.fields.pid == inside.pid()), "{samples:?}");
    assert!(samples.iter().filter(|it| !it.is_wait).all(|it| it.weight == 5_000_000));
}

#[test]
fn a_bad_event_is_refused() {
    let session = Session::open().unwrap();
    let start = |event, rate| session.start_event(OWN_THREAD, event, rate);
    let too_often = Rate::Frequency(session.info().unwrap().max_frequency + 1);
    for rate in [Rate::Period(0), Rate::Period(1 << 63), Rate::Frequency(0), too_often] {
        assert_eq!(refusal(start(Event::PAGE_FAULTS, rate)), Errno::ERANGE);
    }
    assert_eq!(refusal(start(Event::CPU_CLOCK, EACH)), Errno::ERANGE);
    for (kind, config) in [(1, 9), (1, 12), (2, 0), (5, 0)] {
        assert_eq!(refusal(start(Event::new(kind, config), EACH)), Errno::EINVAL);
    }
    let mut both = uapi::rust_unwind_event {
        size: 32,
        frequency: 1,
        type_: 1,
        period: 1,
        ..Default::default()
    };
    assert_eq!(raw(&session, uapi::RUST_UNWIND_START_EVENT, &mut both), Err(Errno::EINVAL));
    if !has_pmu() {
        for target in [OWN_THREAD, Target::AllCpus] {
            let cycles = session.start_event(target, Event::CYCLES, Rate::Frequency(99));
            assert_eq!(refusal(cycles), Errno::EOPNOTSUPP);
        }
    }
    start(Event::PAGE_FAULTS, Rate::Period(1000)).unwrap();
    assert_eq!(refusal(start(Event::PAGE_FAULTS, EACH)), Errno::EEXIST);
    assert_eq!(refusal(start(Event::CONTEXT_SWITCHES, EACH)), Errno::EBUSY);
    assert_eq!(refusal(session.filter(&[0], None)), Errno::EBUSY);
}

#[test]
fn a_bad_filter_is_refused() {
    let session = Session::open().unwrap();
    assert_eq!(refusal(session.filter(&[1 << 20], None)), Errno::ERANGE);
    assert_eq!(refusal(session.filter(&vec![0; 1 << 16], None)), Errno::ERANGE);
    assert_eq!(refusal(session.filter(&[], Some(session.as_fd()))), Errno::EBADF);
    session.filter(&[0], None).unwrap();
    assert_eq!(refusal(session.filter(&[0], None)), Errno::EEXIST);
}
