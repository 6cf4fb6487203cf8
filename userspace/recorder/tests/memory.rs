// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A recording takes bounded memory. No other test can share the process whose heap is counted.

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use support::{record, sample, trace, Script};

const DEPTH: u64 = 250;
const SAMPLES_IN_A_BATCH: u64 = 50;

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static POLLS: AtomicU64 = AtomicU64::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: The system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(IN_USE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: The caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: The caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Stacks that differ from their third frame on.
struct Distinct {
    taken: u64,
    count: u64,
}

impl Script for Distinct {
    fn read(&mut self) -> Vec<u8> {
        let mut batch = Vec::new();
        if self.is_over() {
            return batch;
        }
        // A backlog would count too, so this keeps only a few batches ahead.
        let due = (POLLS.load(Relaxed) + 4) * SAMPLES_IN_A_BATCH;
        for cookie in self.taken + 1..=due.min(self.count).min(self.taken + SAMPLES_IN_A_BATCH) {
            let offsets =
                Vec::from_iter((0..DEPTH).rev().map(|depth| 1 + (cookie >> (depth % 3 * 8)) % 256));
            batch.extend([sample(cookie, cookie), trace(cookie, 1, 2, &offsets)].concat());
            self.taken = cookie;
        }
        batch
    }

    fn is_over(&self) -> bool {
        self.taken == self.count
    }
}

fn peak_mib(count: u64) -> usize {
    POLLS.store(0, Relaxed);
    PEAK.store(0, Relaxed);
    let summary = record(Distinct { taken: 0, count }, "/dev/null".as_ref(), || {
        _ = POLLS.fetch_add(1, Relaxed)
    });
    assert_eq!(summary.complete, count);
    PEAK.load(Relaxed) >> 20
}

#[test]
fn five_times_the_distinct_stacks_take_no_more_memory() {
    let (few, many) = (peak_mib(20_000), peak_mib(100_000));
    assert!(many <= few + 8 && many < 64, "{few} MiB, then {many} MiB");
}
