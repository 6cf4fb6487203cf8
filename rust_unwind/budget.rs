// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The memory that one session may hold. Sleeping contexts only.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::limits;
use crate::sys::charged;
use crate::sys::errno;
use crate::sys::memory_cgroup::MemoryCgroup;

/// Requests leave this part of the budget free, so that tables cannot starve the walks.
const WALK_FRACTION: u64 = 16;

/// Those who are not privileged share one budget, or each open would give them another.
static USED_BY_USERS: AtomicU64 = AtomicU64::new(0);

pub(crate) struct Budget {
    /// `None` if it is the shared one.
    used: Option<AtomicU64>,
    /// It pays for what walks keep, as they run in the profiled threads.
    pub(crate) opener: MemoryCgroup,
}

/// Part of a budget, until it is dropped. It is taken before the memory is, and fails with EDQUOT.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Budget {
    pub(crate) fn new(is_privileged: bool) -> Result<Arc<Self>> {
        let used = is_privileged.then(AtomicU64::default);
        Ok(Arc::new(Self { used, opener: MemoryCgroup::current() }, charged())?)
    }

    fn used(&self) -> &AtomicU64 {
        self.used.as_ref().unwrap_or(&USED_BY_USERS)
    }
}

impl Charge {
    pub(crate) fn nothing(budget: &Arc<Budget>) -> Self {
        Self { budget: budget.clone(), bytes: 0 }
    }

    /// For what an ioctl asks the module to keep.
    pub(crate) fn for_request(budget: &Arc<Budget>, bytes: usize) -> Result<Self> {
        let (mut charge, limit) = (Self::nothing(budget), limits::session_memory());
        charge.add(bytes, limit.saturating_sub(limit / WALK_FRACTION)).map(|()| charge)
    }

    /// Adds what a walk needs to keep.
    pub(crate) fn add_for_walk(&mut self, bytes: usize) -> Result {
        self.add(bytes, limits::session_memory())
    }

    fn add(&mut self, bytes: usize, limit: u64) -> Result {
        let admit = |used: u64| used.checked_add(bytes as u64).filter(|&total| total <= limit);
        self.budget.used().fetch_update(Relaxed, Relaxed, admit).map_err(|_| errno!(EDQUOT))?;
        self.bytes = self.bytes.saturating_add(bytes as u64);
        Ok(())
    }

    pub(crate) fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used().fetch_sub(self.bytes, Relaxed);
    }
}
