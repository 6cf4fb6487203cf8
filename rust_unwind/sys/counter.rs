// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Counts that any CPU may change. Any context.

use core::sync::atomic::{AtomicU64, Ordering};

use kernel::sync::atomic::{Acquire, Atomic, Full, Relaxed};

/// A statistic, which only grows and orders nothing.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    /// Returns the new value.
    pub(crate) fn add(&self, amount: u64) -> u64 {
        self.0.fetch_add(amount, Ordering::Relaxed).wrapping_add(amount)
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// How much of something is in use. Every change is fully ordered, and pairs with the acquire in
/// [`Usage::get`]: whoever sees a share given back also sees all that its holder did.
pub(crate) struct Usage(Atomic<u64>);

impl Usage {
    pub(crate) const fn new() -> Self {
        Self(Atomic::new(0))
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Acquire)
    }

    /// Takes `amount`, unless the total would exceed `limit`. Returns whether it has.
    pub(crate) fn try_take(&self, amount: u64, limit: u64) -> bool {
        let mut used = self.0.load(Relaxed);
        while let Some(total) = used.checked_add(amount).filter(|&total| total <= limit) {
            match self.0.cmpxchg(used, total, Full) {
                Ok(_) => return true,
                Err(newer) => used = newer,
            }
        }
        false
    }

    pub(crate) fn take(&self, amount: u64) {
        self.0.fetch_add(amount, Full);
    }

    pub(crate) fn give_back(&self, amount: u64) {
        self.0.fetch_add(amount.wrapping_neg(), Full);
    }
}
