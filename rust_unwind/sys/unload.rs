// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps the module's code in memory for as long as anything runs it.

use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

use kernel::bindings;
use kernel::prelude::*;
use kernel::workqueue::Queue;

use super::uncharged;
use crate::glue;

/// Makes rmmod refuse. A file of the device or a job of [`spawn`] may drop the last one freely. Any
/// other code must not sleep after it has: on PREEMPT_RT even freeing memory may.
pub(crate) struct ModuleRef(());

impl ModuleRef {
    /// The caller holds another, or a file of the device.
    pub(crate) fn new() -> Self {
        // SAFETY: The module's code is running, so the module is alive.
        unsafe { glue::ru_module_get() };
        Self(())
    }
}

impl Drop for ModuleRef {
    fn drop(&mut self) {
        // SAFETY: This gives back the reference that `new` took.
        unsafe { glue::ru_module_put() }
    }
}

/// A queue of the module's own, because unloading can wait for all work on such a one.
static WORKQUEUE: AtomicPtr<bindings::workqueue_struct> = AtomicPtr::new(null_mut());

/// Dropping it waits for all code that has let go of its [`ModuleRef`] and has not yet returned.
pub(crate) struct Barrier(());

impl Barrier {
    /// # Safety
    ///
    /// Call it once. The result is dropped only when no [`ModuleRef`] exists or can be made.
    pub(crate) unsafe fn new() -> Result<Self> {
        // SAFETY: It has no preconditions but a context that may sleep.
        let workqueue = unsafe { glue::ru_workqueue_create() };
        if workqueue.is_null() {
            return Err(ENOMEM);
        }
        WORKQUEUE.store(workqueue, Release);
        Ok(Self(()))
    }
}

impl Drop for Barrier {
    fn drop(&mut self) {
        // SAFETY: `new` made the queue, and nobody can add to it without a `ModuleRef`. The other
        // two only wait: the last, for tasks that leave the module's code without sleeping.
        unsafe {
            bindings::destroy_workqueue(WORKQUEUE.load(Acquire));
            glue::ru_sync_resume_interrupts();
            glue::ru_synchronize_rcu_tasks();
        }
    }
}

/// Queues `job` for a worker on any CPU. Sleeps.
pub(crate) fn spawn(_loaded: &ModuleRef, job: impl FnOnce() + Send + 'static) -> Result {
    // SAFETY: The queue is made before the device, and lasts longer than any `ModuleRef`.
    let queue = unsafe { Queue::from_raw(WORKQUEUE.load(Acquire)) };
    Ok(queue.try_spawn(uncharged(), job)?)
}
