// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The memory that one session may hold. Sleeping contexts only.

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::sys::cgroup::MemoryCgroup;
use crate::sys::counter::Usage;
use crate::sys::{self, charged, errno, filled};

/// Requests leave this part of the budget free, so that tables cannot starve the walks.
const WALK_FRACTION: u64 = 16;

/// Those who are not privileged share one budget, or each open would give them another.
static USED_BY_USERS: Usage = Usage::new();

/// All that one budget holds, in bytes.
fn limit() -> u64 {
    u64::from(sys::session_memory_mib()) << 20
}

pub(crate) struct Budget {
    /// `None` if this is the shared budget.
    used: Option<Usage>,
    /// The opener's memcg pays for what walks keep, as they run in the profiled threads.
    pub(crate) opener: MemoryCgroup,
}

/// Part of a budget, until it is dropped. It is taken before the memory is, and fails with EDQUOT.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Budget {
    pub(crate) fn new(is_privileged: bool) -> Result<Arc<Self>> {
        let used = is_privileged.then(Usage::new);
        Ok(Arc::new(Self { used, opener: MemoryCgroup::current() }, charged())?)
    }

    fn used(&self) -> &Usage {
        self.used.as_ref().unwrap_or(&USED_BY_USERS)
    }
}

impl Charge {
    pub(crate) fn nothing(budget: &Arc<Budget>) -> Self {
        Self { budget: budget.clone(), bytes: 0 }
    }

    /// A charge for what an ioctl asks the module to keep.
    pub(crate) fn for_request(budget: &Arc<Budget>, bytes: usize) -> Result<Self> {
        let (mut charge, limit) = (Self::nothing(budget), limit());
        charge.add(bytes, limit.saturating_sub(limit / WALK_FRACTION))?;
        Ok(charge)
    }

    /// Adds what a walk needs to keep.
    pub(crate) fn add_for_walk(&mut self, bytes: usize) -> Result {
        self.add(bytes, limit())
    }

    /// Sees that a walk can push one more to `list`, whose growth this pays for.
    pub(crate) fn make_room_in<T>(&mut self, list: &mut KVVec<T>) -> Result {
        if list.len() < list.capacity() {
            return Ok(());
        }
        let more = list.capacity().max(4);
        let bytes = more.saturating_mul(size_of::<T>());
        self.add_for_walk(bytes)?;
        self.budget.opener.pay(|flags| list.reserve(more, flags)).map_err(|_| {
            self.bytes = self.bytes.saturating_sub(bytes as u64);
            self.budget.used().give_back(bytes as u64);
            ENOMEM
        })
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    fn add(&mut self, bytes: usize, limit: u64) -> Result {
        if !self.budget.used().try_take(bytes as u64, limit) {
            return Err(errno!(EDQUOT));
        }
        self.bytes = self.bytes.saturating_add(bytes as u64);
        Ok(())
    }

    pub(crate) fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }
}

/// A buffer that few walks need, so that the first of those makes it.
#[derive(Default)]
pub(super) struct GrownBuffer<T>(Option<(KVVec<T>, Charge)>);

impl<T: Default> GrownBuffer<T> {
    #[inline(always)]
    pub(super) fn make_room(&mut self, budget: &Arc<Budget>, length: usize) -> Result {
        if self.as_slice().len() < length {
            self.grow(budget, length)?;
        }
        Ok(())
    }

    /// Its first `length` values, whatever they are, or none without that much room.
    #[inline(always)]
    pub(super) fn first(&mut self, length: usize) -> &mut [T] {
        self.0.as_mut().and_then(|(values, _)| values.get_mut(..length)).unwrap_or_default()
    }

    #[cold]
    fn grow(&mut self, budget: &Arc<Budget>, length: usize) -> Result {
        let mut charge = Charge::nothing(budget);
        charge.add_for_walk(length.saturating_mul(size_of::<T>()))?;
        self.0 = Some((budget.opener.pay(|flags| filled(length, flags, T::default))?, charge));
        Ok(())
    }

    pub(super) fn as_slice(&self) -> &[T] {
        self.0.as_ref().map_or(&[], |(values, _)| values)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used().give_back(self.bytes);
    }
}
