// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Control groups of the version 2 hierarchy.

use kernel::error::from_err_ptr;
use kernel::prelude::*;

use super::glue;
use super::task::Thread;

/// # Invariants
///
/// The pointer owns a count of a cgroup.
pub(crate) struct Cgroup(*mut c_void);

// SAFETY: Any thread may drop the count.
unsafe impl Send for Cgroup {}
// SAFETY: What `has` reads of a cgroup never changes.
unsafe impl Sync for Cgroup {}

impl Cgroup {
    /// The one whose folder the caller has open, or else EBADF. Sleeps.
    pub(crate) fn open(descriptor: i32) -> Result<Self> {
        // SAFETY: It checks the descriptor.
        from_err_ptr(unsafe { glue::ru_cgroup_get(descriptor) }).map(Self)
    }

    /// Whether `thread` is in it, or in one beneath it. Any context.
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
