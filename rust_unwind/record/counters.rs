// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What became of a session's samples. Any context.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel::prelude::*;

use super::pace::Debt;
use crate::sys::counter::Counter;
use crate::sys::per_cpu::PerCpu;

/// The counts that any sample may change.
#[derive(Default)]
pub(crate) struct CpuCounters {
    pub(crate) samples: Counter,
    pub(crate) samples_merged: Counter,
    pub(crate) periods_missed: Counter,
    pub(super) debt: Debt,
}

/// See `struct rust_unwind_counters`.
pub(crate) struct Counters {
    pub(crate) cpus: PerCpu<CpuCounters>,
    pub(crate) samples_lost: Counter,
    pub(crate) wait_time_lost: Counter,
    pub(crate) throttles: Counter,
    pub(crate) programs_unsampled: Counter,
    last_unsampled: AtomicU64,
}

impl Counters {
    /// Sleeps.
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            cpus: PerCpu::new()?,
            samples_lost: Counter::default(),
            wait_time_lost: Counter::default(),
            throttles: Counter::default(),
            programs_unsampled: Counter::default(),
            last_unsampled: AtomicU64::new(0),
        })
    }

    #[inline(always)]
    pub(super) fn count_taken(&self, samples: u64) {
        if let Some(own) = self.cpus.here() {
            own.samples.add(samples);
        }
    }

    /// Each source of a session reports the same exec, one after the other.
    pub(crate) fn count_unsampled_program(&self, tid: u32, exec_id: u64) {
        let exec = (exec_id << 32) | u64::from(tid);
        if self.last_unsampled.swap(exec, Relaxed) != exec {
            self.programs_unsampled.add(1);
        }
    }

    /// Counts samples that were never written.
    pub(crate) fn count_lost(&self, samples: u64) {
        self.count_taken(samples);
        self.samples_lost.add(samples);
    }
}
