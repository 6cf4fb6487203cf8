// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Threads as the scheduler knows them.

use core::ops::ControlFlow;
use core::ptr::NonNull;
use core::sync::atomic::{fence, Ordering::SeqCst};

use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::task::Task;

use super::glue;
use super::mm::AddressSpace;
use super::task::Thread;

/// Shows `visit` every thread, under `rcu_read_lock`. Not in interrupts.
pub(crate) fn for_each_thread(visit: impl FnMut(Thread<'_>) -> ControlFlow<()>) -> ControlFlow<()> {
    visit_threads(false, visit)
}

/// Whether `test` holds of any thread that may share the caller's address space. It runs under
/// `rcu_read_lock`. Not in interrupts.
pub(crate) fn any_thread_in(_own: &AddressSpace<'_>, test: impl Fn(Thread<'_>) -> bool) -> bool {
    // SAFETY: The caller has an address space.
    let only_own_process = !unsafe { glue::ru_mm_has_other_users() };
    let visit = |thread: Thread<'_>| {
        if test(thread) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    visit_threads(only_own_process, visit).is_break()
}

fn visit_threads<F>(only_own_process: bool, mut visit: F) -> ControlFlow<()>
where
    F: FnMut(Thread<'_>) -> ControlFlow<()>,
{
    /// # Safety
    ///
    /// `visit` is an `F` that nothing else uses meanwhile, and `task` outlasts the call.
    unsafe extern "C" fn call<F>(visit: *mut c_void, task: *mut c_void) -> bool
    where
        F: FnMut(Thread<'_>) -> ControlFlow<()>,
    {
        // SAFETY: The caller's promise.
        unsafe { (*visit.cast::<F>())(Thread(&*task.cast())) }.is_continue()
    }
    // SAFETY: The glue calls back only before it returns, with tasks that RCU keeps alive.
    if unsafe {
        glue::ru_for_each_thread(only_own_process, Some(call::<F>), (&raw mut visit).cast())
    } {
        ControlFlow::Continue(())
    } else {
        ControlFlow::Break(())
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

    pub(crate) fn is_idle(self) -> bool {
        self.global_tid() == 0
    }

    pub(crate) fn is_current(self) -> bool {
        self.0.as_ptr() == Task::current_raw()
    }

    /// `TASK_NEW`: its parent has not woken it yet.
    pub(crate) fn is_being_forked(self) -> bool {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_is_being_forked(self.raw()) }
    }

    /// `PF_EXITING`.
    pub(crate) fn is_exiting(self) -> bool {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_is_exiting(self.raw()) }
    }

    /// The [`id`](AddressSpace::id) of its address space, or 0.
    pub(crate) fn space_id(self) -> usize {
        // SAFETY: The task is alive, and the pointer is not followed.
        unsafe { glue::ru_task_mm(self.raw()) }.addr()
    }

    /// Whether it has to be woken and then switched to, before it runs again.
    pub(crate) fn is_asleep(self) -> bool {
        // A later switch to the thread must see what the caller has written.
        fence(SeqCst);
        // SAFETY: The task is alive.
        unsafe { !glue::ru_task_is_queued(self.raw()) && !glue::ru_task_on_cpu(self.raw()) }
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
