// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Records and counters.

use std::collections::HashMap;
use std::time::Duration;

use runwind_client::{uapi, Config, Record, Records, Session, Target};

use super::stub::{unwind, Pages};

const OWN_THREAD: Target = Target::Thread { tid: 0, inherit: false, on_exec: false };

fn work_until(mut done: impl FnMut() -> bool) {
    while !done() {
        (0..20_000).for_each(|count| _ = std::hint::black_box(count));
    }
}

/// By cookie: the samples that came, and how many their trace says there are.
fn drain(session: &Session) -> HashMap<u64, (u64, Option<u64>)> {
    let (mut buffer, mut cookies) = (Vec::new(), HashMap::<_, (u64, _)>::new());
    loop {
        let batch = session.read(&mut buffer, Duration::ZERO).unwrap();
        if batch.is_empty() {
            return cookies;
        }
        for record in Records::new(batch) {
            match record.unwrap() {
                Record::Sample(it) => cookies.entry(it.fields.cookie).or_default().0 += 1,
                Record::Trace(it) => {
                    cookies.entry(it.fields.cookie).or_default().1 = Some(it.fields.sample_count);
                }
                other => panic!("{other:?}"),
            }
        }
    }
}

#[test]
fn with_a_slow_reader_delivered_plus_lost_equals_taken() {
    let session = Session::open().unwrap();
    session.configure(Config { ring_size: 64 << 10, ..Config::default() }).unwrap();
    session.start(OWN_THREAD, 2000).unwrap();
    work_until(|| session.counters().unwrap().samples_lost >= 50);
    session.stop().unwrap();

    let (counters, cookies) = (session.counters().unwrap(), drain(&session));
    let delivered: u64 = cookies.values().map(|it| it.0).sum();
    assert_eq!(delivered + counters.samples_lost, counters.samples);
    assert!(counters.handoffs_lost > 0 && counters.walks_pending == 0, "{counters:?}");
    for (cookie, (samples, claimed)) in cookies {
        assert_eq!(Some(samples), claimed, "cookie {cookie}");
    }

    work_until({
        let mut rounds = 0..200;
        move || rounds.next().is_none()
    });
    assert_eq!(session.counters().unwrap().samples, counters.samples, "it sampled after the stop");
}

#[test]
fn a_trace_that_lost_its_hand_off_says_that_there_was_no_room() {
    let session = Session::open().unwrap();
    session.configure(Config { ring_size: 256 << 10, ..Config::default() }).unwrap();
    // Under KASAN and emulation, the interrupts alone can take all of a shorter period.
    let frequency = if crate::support::is_debug_kernel() { 149 } else { 1000 };
    session.start(OWN_THREAD, frequency).unwrap();
    work_until(|| session.counters().unwrap().handoffs_lost >= 5);
    session.stop().unwrap();

    let (mut buffer, mut ends) = (vec![0; 256 << 10], Vec::new());
    for record in Records::new(session.read(&mut buffer, Duration::ZERO).unwrap()) {
        match record.unwrap() {
            Record::Trace(it) if it.handoff().is_none() => ends.push(it.fields.end),
            _ => {}
        }
    }
    let lost = session.counters().unwrap().handoffs_lost as usize;
    assert_eq!(ends, vec![uapi::RUST_UNWIND_END_NO_ROOM; lost]);
}

#[test]
fn two_fast_sessions_do_not_keep_a_thread_in_the_kernel() {
    let sessions = [Session::open().unwrap(), Session::open().unwrap()];
    for session in &sessions {
        session.start(OWN_THREAD, 1500).unwrap();
    }
    // With no tables, each walk is a hand-off, and this makes it slower than the timers.
    let depth = std::hint::black_box([1u8; 900 << 10]);
    work_until(|| sessions.iter().all(|it| it.counters().unwrap().walks >= 20));
    assert_eq!(std::hint::black_box(&depth)[0], 1);
    for session in &sessions {
        session.stop().unwrap();
        assert_eq!(session.counters().unwrap().walks_pending, 0);
    }
}

#[test]
fn a_rule_is_decoded_once() {
    let session = Session::open().unwrap();
    let (_section, stack) =
        (Pages::anonymous(1).registered(&session), Pages::anonymous(5).into_stack());
    for _ in 0..10 {
        assert_eq!(unwind(&session, stack.address), (6, uapi::RUST_UNWIND_END_OUTERMOST));
    }
    let counters = session.counters().unwrap();
    // The topmost instruction, the return into the stub, and the return into the root.
    assert_eq!((counters.walks_complete, counters.frames, counters.cache_misses), (10, 60, 3));
}

#[test]
fn a_record_that_does_not_fit_stays_in_the_ring() {
    let session = Session::open().unwrap();
    let cookie = session.unwind_thread(1).unwrap();
    let mut read = uapi::rust_unwind_read { size: 32, timeout_ms: 60_000, ..Default::default() };
    super::raw(&session, uapi::RUST_UNWIND_READ, &mut read).unwrap();
    assert!(read.length == 0 && read.next_size > 0, "{read:?}");
    work_until(|| session.counters().unwrap().walks_pending == 0);
    assert_eq!(drain(&session), HashMap::from([(cookie, (1, Some(1)))]));
}
