// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Many CPUs, many rules, changing mappings and slow walks.

use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::time::Duration;

use nix::libc::{self, CLOCK_THREAD_CPUTIME_ID};
use runwind_client::{uapi, Event, Rate, Record, Records, Session};
use runwind_core::address::FunctionOffset;
use runwind_core::arch::Arch;
use runwind_elf::encode::{Encoder, Format, Function};

use super::stub::{rule, unwind_copy, Native, Pages, FRAME, PAGE};
use super::stub_file::{StubFile, CODE_OFFSET, SEGMENTS};
use super::weighted::*;
use crate::support::*;

#[test]
fn the_records_of_a_thread_stay_in_order_as_it_moves_between_cpus() {
    let session = session_without_handoffs();
    in_new_thread(|| {
        session.start_event(OWN_THREAD, Event::PAGE_FAULTS, Rate::Period(1)).unwrap();
        for round in 0..100 {
            move_to_cpu(round % 2);
            touch_pages(3);
        }
    });
    let samples = finish(&session);
    let moves = samples.windows(2).filter(|pair| pair[0].fields.cpu != pair[1].fields.cpu);
    assert!(moves.count() >= 99);
    assert!(samples.is_sorted_by_key(|sample| sample.fields.time));
}

#[test]
fn slow_walks_lower_the_rate_and_the_weights_make_up_for_it() {
    const PERIOD: u64 = 200_000;
    let session = Session::open().unwrap();
    let (mut buffer, mut weights) = (Vec::new(), Vec::new());
    let mut read = || {
        for record in Records::new(session.read(&mut buffer, Duration::ZERO).unwrap()) {
            if let Record::Sample(sample) = record.unwrap() {
                weights.push(sample.length.unwrap_or(PERIOD));
            }
        }
    };
    // With no tables, each walk is a hand-off, which copies this.
    let stack = black_box([1u8; 900 << 10]);
    session.start(OWN_THREAD, (1_000_000_000 / PERIOD) as u32).unwrap();
    wait_until("the rate is lowered", || {
        let start = clock(CLOCK_THREAD_CPUTIME_ID);
        while clock(CLOCK_THREAD_CPUTIME_ID) < start + 1000 * PERIOD {
            read();
        }
        session.counters().unwrap().samples_merged >= 5000
    });
    session.stop().unwrap();
    (0..10).for_each(|_| read());
    assert_eq!(black_box(&stack)[0], 1);

    let counters = session.counters().unwrap();
    assert_eq!((weights.len() as u64, counters.samples_lost), (counters.samples, 0));
    // The periods since the last sample are in no weight yet.
    let (weighed, heaviest) = (weights.iter().sum::<u64>(), weights.iter().max().unwrap());
    let ended = (counters.samples + counters.samples_merged) * PERIOD;
    assert!((ended - 4 * heaviest..=ended).contains(&weighed), "{weighed}: {counters:?}");
}

#[test]
fn a_region_outlasts_other_mappings_but_not_another_file_in_its_place() {
    let (session, [known, unknown]) =
        (Session::open().unwrap(), [&[]; 2].map(|code| StubFile::new(code)));
    known.upload(&session, rule()).unwrap();
    let map_over = |file: &StubFile| {
        let (Pages { address, size, .. }, fd) =
            (&known.pages, file.pages.file.as_ref().unwrap().as_raw_fd());
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_FIXED);
        // SAFETY: The new pages have the same bytes.
        let mapped = unsafe { libc::mmap(*address as _, *size, access, flags, fd, 0) };
        assert_eq!(mapped as u64, *address);
    };
    in_new_thread(|| {
        move_to_cpu(0);
        for _ in 0..20 {
            assert_eq!(known.unwind(&session), (2, uapi::RUST_UNWIND_END_OUTERMOST));
            drop(Pages::anonymous(1));
            assert_eq!(known.unwind(&session), (2, uapi::RUST_UNWIND_END_OUTERMOST));
            in_child(|| {
                map_over(&unknown);
                assert_eq!(known.unwind(&session), (1, uapi::RUST_UNWIND_END_NO_UNWIND_DATA));
            });
            assert_eq!(known.unwind(&session), (2, uapi::RUST_UNWIND_END_OUTERMOST));
            // The second mapping often gets the very structures of the one that was walked.
            map_over(&unknown);
            map_over(&unknown);
            assert_eq!(known.unwind(&session), (1, uapi::RUST_UNWIND_END_NO_UNWIND_DATA));
            map_over(&known);
        }
    });
}

#[test]
fn a_rule_cache_grows_until_it_holds_the_rules_in_use() {
    let (session, library) = (Session::open().unwrap(), StubFile::new(&[]));
    let mut table = Encoder::new(Format::new(Native::ABI));
    table.add(&Function::new(0, PAGE as u32, &[(FunctionOffset(0), rule())])).unwrap();
    let table = table.finish(PAGE as u64).unwrap();
    session.upload_table(library.object(&session).unwrap(), &SEGMENTS, &table).unwrap();
    let (start, mut stack) = (library.pages.address, Pages::anonymous(2));
    // A table of one row begins with room for 512.
    let mut misses_of_900_callers = || {
        let before = session.counters().unwrap().cache_misses;
        for caller in (start + 256..).step_by(4).take(900) {
            stack.bytes()[FRAME - 8..FRAME].copy_from_slice(&caller.to_ne_bytes());
            assert_eq!(unwind_copy(start + CODE_OFFSET, &session, stack.address).unwrap().0, 2);
        }
        session.counters().unwrap().cache_misses - before
    };
    assert!(misses_of_900_callers() >= 900);
    assert!(misses_of_900_callers() < 45);
}
