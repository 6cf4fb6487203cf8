// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lowers the rate of samples on a CPU whose walks take too much of the targets' time. Needs no kernel.
//!
//! Walks run up a debt, and a share of the time that passes pays it off. Past an allowance, the
//! debt sets a least time between samples. A sample that comes sooner adds its weight to the next.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// In the long run, walks take at most this part of the time.
pub(crate) const WALK_FRACTION: u64 = 4;
/// The nanoseconds that they may take beyond that, as the hand-offs of a new program do.
pub(crate) const ALLOWANCE: u64 = 500_000_000;
/// The debt is spread over this many samples. If one slow walk alone set the gap, the weight of
/// that gap would go to whatever follows such walks.
const SMOOTHING: u64 = 8;

/// The nanoseconds of one session's walks on one CPU that are not paid off yet.
#[derive(Default)]
pub(crate) struct Debt(AtomicU64);

impl Debt {
    pub(crate) fn add(&self, walk_time: u64) {
        self.0.fetch_add(walk_time, Relaxed);
    }

    /// Returns the rest. In an interrupt of that CPU, so little can get between the two accesses.
    #[inline(always)]
    fn pay(&self, elapsed: u64) -> u64 {
        let rest = self.0.load(Relaxed).saturating_sub(elapsed / WALK_FRACTION);
        self.0.store(rest, Relaxed);
        rest
    }
}

/// The samples that one source has left out on one CPU, since its last there.
#[derive(Default)]
pub(crate) struct Pace {
    held_time: AtomicU64,
    held_weight: AtomicU64,
}

impl Pace {
    /// Judges a sample of this `weight` that comes `elapsed` nanoseconds after the one before.
    /// Returns the weight to record it with, if any.
    #[inline(always)]
    pub(crate) fn admit(&self, debt: &Debt, elapsed: u64, weight: u64) -> Option<u64> {
        let least_gap = debt.pay(elapsed).saturating_sub(ALLOWANCE) / (SMOOTHING / WALK_FRACTION);
        let time = self.held_time.load(Relaxed).saturating_add(elapsed);
        let weight = self.held_weight.load(Relaxed).saturating_add(weight);
        let is_due = time >= least_gap;
        self.held_time.store(if is_due { 0 } else { time }, Relaxed);
        self.held_weight.store(if is_due { 0 } else { weight }, Relaxed);
        is_due.then_some(weight)
    }
}
