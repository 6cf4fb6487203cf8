// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The table of the threads that are off the CPU.

use std::sync::atomic::AtomicU64;

use crate::limits::WAITING_THREADS;
use crate::table::{Timestamp, Wait, WaitTable};

const TICK: u64 = 1024;

fn table() -> WaitTable<Vec<AtomicU64>> {
    WaitTable((0..WAITING_THREADS).map(|_| AtomicU64::new(0)).collect())
}

fn at(ticks: u64) -> Timestamp {
    Timestamp::new(ticks * TICK)
}

#[test]
fn a_wait_is_measured_across_the_wrap_of_its_clock() {
    let wrap = 1 << 42;
    let wait = Wait::new((1 << 22) - 1, at(wrap - 3));
    assert_eq!(wait.tid(), (1 << 22) - 1);
    assert_eq!(wait.length_at(at(wrap + 2)), Some(5 * TICK));
    assert_eq!(wait.length_at(at(wrap - 3)), Some(0));
    assert_eq!(wait.length_at(at(wrap - 4)), None);
}

#[test]
fn a_thread_that_was_noted_twice_has_one_wait_from_the_later_start() {
    let table = table();
    assert!(table.insert(Wait::new(7, at(20))) && table.insert(Wait::new(7, at(10))));
    assert_eq!(table.take(7).unwrap().length_at(at(30)), Some(10 * TICK));
    assert!(table.take(7).is_none());
}

#[test]
fn a_full_row_refuses_only_its_own_threads() {
    let (table, rows) = (table(), WAITING_THREADS as u32 / 16);
    let in_row = |index: u32| Wait::new(5 + index * rows, at(1));
    assert!((0..16).all(|index| table.insert(in_row(index))));
    assert!(!table.insert(in_row(16)));
    assert!(table.insert(Wait::new(6, at(1))));
    assert_eq!(table.take(in_row(3).tid()).unwrap().tid(), in_row(3).tid());
    assert!(table.insert(in_row(16)) && table.has(in_row(4)) && !table.has(in_row(3)));
}

#[test]
fn either_the_sweep_or_the_thread_gets_each_stretch_of_a_wait() {
    let (table, wait, rest) = (table(), Wait::new(7, at(10)), Wait::new(7, at(25)));
    table.insert(wait);
    assert!(table.replace(wait, Some(rest)));
    assert!(!table.replace(wait, None));
    assert_eq!(table.take(7).unwrap().length_at(at(30)), Some(5 * TICK));
    assert!(!table.replace(rest, None));
}

#[test]
fn a_sweep_goes_on_after_the_last_wait_that_it_saw() {
    let table = table();
    assert!([1, 2, 3].iter().all(|&tid| table.insert(Wait::new(tid, at(1)))));
    let (position, first) = table.iter_from(0).next().unwrap();
    let rest: Vec<_> = table.iter_from(position).map(|(_, wait)| wait.tid()).collect();
    assert_eq!((first.tid(), rest), (1, vec![2, 3]));
}
