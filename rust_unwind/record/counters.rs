// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What became of a session's samples. Any context.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::sys::counter::Counter;

/// See `struct rust_unwind_counters`.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) samples: Counter,
    pub(crate) samples_lost: Counter,
    pub(crate) wait_time_lost: Counter,
    pub(crate) periods_missed: Counter,
    pub(crate) throttles: Counter,
    pub(crate) programs_unsampled: Counter,
    last_unsampled: AtomicU64,
}

impl Counters {
    /// Each source of a session reports the same exec, one after the other.
    pub(crate) fn count_unsampled_program(&self, tid: u32, exec_id: u64) {
        let exec = (exec_id << 32) | u64::from(tid);
        if self.last_unsampled.swap(exec, Relaxed) != exec {
            self.programs_unsampled.add(1);
        }
    }

    /// Counts samples that were never written.
    pub(crate) fn count_lost(&self, samples: u64) {
        self.samples.add(samples);
        self.samples_lost.add(samples);
    }
}
