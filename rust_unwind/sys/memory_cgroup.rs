// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Charging memory to a cgroup that need not be the running thread's. Sleeping contexts only.

use kernel::alloc::Flags;
use kernel::prelude::*;

use super::{charged, glue, uncharged};

/// # Invariants
///
/// The pointer holds a count on a memory cgroup, or is null if the kernel has none.
pub(crate) struct MemoryCgroup(*mut c_void);

// SAFETY: Any thread may charge a cgroup, and give back its count.
unsafe impl Send for MemoryCgroup {}
// SAFETY: As above.
unsafe impl Sync for MemoryCgroup {}

impl MemoryCgroup {
    /// The caller's.
    pub(crate) fn current() -> Self {
        // SAFETY: It has no preconditions.
        Self(unsafe { glue::ru_memcg_get() })
    }

    /// Charges it for what `allocate` allocates with the flags that it gets. That must not touch
    /// user memory, or the cgroup would pay for the page tables too.
    pub(crate) fn pay<T>(&self, allocate: impl FnOnce(Flags) -> T) -> T {
        // SAFETY: The count keeps the cgroup alive until the earlier one is put back.
        let earlier = unsafe { glue::ru_memcg_set_active(self.0) };
        let result = allocate(charged() | uncharged());
        // SAFETY: Whoever set the earlier one keeps it alive.
        unsafe { glue::ru_memcg_set_active(earlier) };
        result
    }
}

impl Drop for MemoryCgroup {
    fn drop(&mut self) {
        // SAFETY: This gives back the count of the invariant.
        unsafe { glue::ru_memcg_put(self.0) }
    }
}
