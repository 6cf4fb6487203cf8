// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Control groups that filter samples or pay for memory.

use kernel::alloc::Flags;
use kernel::error::from_err_ptr;
use kernel::prelude::*;

use super::task::Thread;
use super::{charged, uncharged};
use crate::glue;

/// A cgroup of the version 2 hierarchy.
///
/// # Invariants
///
/// The pointer owns a count of a cgroup.
pub(crate) struct Cgroup(*mut glue::cgroup);

// SAFETY: Any thread may drop the count.
unsafe impl Send for Cgroup {}
// SAFETY: What `has` reads of a cgroup never changes.
unsafe impl Sync for Cgroup {}

impl Cgroup {
    /// The cgroup whose folder the caller has open, or else EBADF. Sleeps.
    pub(crate) fn open(descriptor: i32) -> Result<Self> {
        // SAFETY: It checks the descriptor.
        from_err_ptr(unsafe { glue::ru_cgroup_get(descriptor) }).map(Self)
    }

    /// Whether `thread` is in this cgroup, or in one beneath it. Any context.
    pub(crate) fn has(&self, thread: Thread<'_>) -> bool {
        // SAFETY: Both are alive.
        unsafe { glue::ru_cgroup_has(self.0, thread.raw()) }
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // SAFETY: This gives back the count that `open` took.
        unsafe { glue::ru_cgroup_put(self.0) }
    }
}

/// The path of `thread`'s cgroup, padded with zeros. It is empty if it does not fit. Any context.
pub(crate) fn path_of<'a>(thread: Thread<'_>, zeros: &'a mut [u64]) -> &'a [u64] {
    let size = size_of_val(zeros) as u32;
    // SAFETY: The task is alive, and the buffer has `size` bytes.
    let length = unsafe { glue::ru_cgroup_path(thread.raw(), zeros.as_mut_ptr().cast(), size) };
    zeros.get(..length.div_ceil(8) as usize).unwrap_or_default()
}

/// A memcg that need not be the running thread's. Sleeping contexts only.
///
/// # Invariants
///
/// The pointer holds a count on a memory cgroup, or is null if the kernel has none.
pub(crate) struct MemoryCgroup(*mut glue::mem_cgroup);

// SAFETY: Any thread may charge a cgroup, and give back its count.
unsafe impl Send for MemoryCgroup {}
// SAFETY: As above.
unsafe impl Sync for MemoryCgroup {}

impl MemoryCgroup {
    /// The caller's memcg.
    pub(crate) fn current() -> Self {
        // SAFETY: It has no preconditions.
        Self(unsafe { glue::ru_memcg_get() })
    }

    /// Charges this memcg for what `allocate` allocates with the flags that it gets. That must not
    /// touch user memory, or the cgroup would pay for the page tables too.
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
