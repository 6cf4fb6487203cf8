// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Hooks on both sides of the scheduler, and threads by the numbers that it knows them by.

use core::ptr::NonNull;

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::{aref::ARef, Arc};
use kernel::task::Task;

use super::task::Thread;
use super::{charged, glue};

/// Both methods run in the thread concerned, with preemption off and the runqueue unlocked.
pub(crate) trait Handler: Send + Sync {
    /// The thread may be about to leave its CPU.
    fn leaving(&self);

    /// It goes on, or runs for the first time. `away` is `None` if it kept its CPU.
    fn back(&self, away: Option<Away>);
}

/// The current thread's return from a context switch.
pub(crate) struct Away {
    /// Where the hook was called from.
    caller: u64,
}

impl Away {
    /// Its kernel stack as it would have been read at rest: without the hook and the scheduler.
    pub(crate) fn kernel_stack<'a>(&self, buffer: &'a mut [u64]) -> &'a [u64] {
        // SAFETY: It only compares the address.
        let is_ours = |&frame: &u64| unsafe { glue::ru_is_module_address(frame) };
        let frames = Thread(current!()).kernel_stack(buffer);
        let mut hook = frames.iter().enumerate().skip_while(|(_, frame)| !is_ours(frame));
        let first = hook.find(|&(_, frame)| !is_ours(frame) && *frame != self.caller);
        first.and_then(|(index, _)| frames.get(index..)).unwrap_or_default()
    }
}

#[repr(C)]
struct Target<H> {
    base: glue::ru_sched_target,
    handler: Arc<H>,
}

/// Calls a handler for every thread, until it is dropped. Sleeping contexts only.
pub(crate) struct Hooks<H: Handler>(Pin<KBox<Target<H>>>);

impl<H: Handler> Hooks<H> {
    pub(crate) fn new(handler: Arc<H>) -> Result<Self> {
        let base = glue::ru_sched_target { leaving: Some(Self::leaving), back: Some(Self::back) };
        let target = KBox::pin(Target { base, handler }, charged())?;
        // SAFETY: The target stays in place until `drop` has unhooked it. A failure leaves no hook.
        to_result(unsafe { glue::ru_sched_hook(Self::raw(&target)) })?;
        Ok(Self(target))
    }

    fn raw(target: &Target<H>) -> *const glue::ru_sched_target {
        core::ptr::from_ref(target).cast()
    }

    /// # Safety
    ///
    /// `target` is that of a live `Self`.
    unsafe extern "C" fn leaving(target: *const glue::ru_sched_target) {
        // SAFETY: The caller's promise.
        unsafe { &*target.cast::<Target<H>>() }.handler.leaving();
    }

    /// # Safety
    ///
    /// `target` is that of a live `Self`.
    unsafe extern "C" fn back(target: *const glue::ru_sched_target, switched: bool, caller: u64) {
        // SAFETY: The caller's promise.
        unsafe { &*target.cast::<Target<H>>() }.handler.back(switched.then_some(Away { caller }));
    }
}

impl<H: Handler> Drop for Hooks<H> {
    fn drop(&mut self) {
        // SAFETY: The hooks are in place, and it waits for those that are running.
        unsafe { glue::ru_sched_unhook(Self::raw(&self.0)) }
    }
}

/// Leaves the CPU now, if the thread would have to before it reaches user mode. Sleeps.
pub(crate) fn yield_if_due() {
    // SAFETY: It has no preconditions but a context that may sleep.
    unsafe { glue::ru_sched_yield_if_due() }
}

/// The lowest number from `tid` on that is in use in the initial PID namespace, and its thread if
/// it still has one. Sleeps.
pub(crate) fn next_thread(mut tid: u32) -> Option<(u32, Option<ARef<Task>>)> {
    // SAFETY: `tid` is writable.
    let task = NonNull::new(unsafe { glue::ru_task_next(&mut tid) });
    // SAFETY: The lookup returned a counted reference, which this takes over.
    let task = task.map(|task| unsafe { ARef::from_raw(task.cast()) });
    (tid != 0).then_some((tid, task))
}

impl Thread<'_> {
    /// Its number in the initial PID namespace. An idle CPU's is 0.
    pub(crate) fn global_tid(self) -> u32 {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_global_tid(self.raw()) }
    }

    /// That of its process.
    pub(crate) fn global_pid(self) -> u32 {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_global_pid(self.raw()) }
    }

    /// Whether it is off the CPU, or has begun to go to sleep.
    pub(crate) fn is_waiting(self) -> bool {
        // SAFETY: The task is alive.
        unsafe { !glue::ru_task_is_runnable(self.raw()) || !glue::ru_task_on_cpu(self.raw()) }
    }

    /// Whether it has never left a CPU.
    pub(crate) fn is_new(self) -> bool {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_switches(self.raw()) == 0 }
    }
}
