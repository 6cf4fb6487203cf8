// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Threads as the scheduler knows them.

use core::ptr::NonNull;
use core::sync::atomic::{fence, Ordering::SeqCst};

use kernel::bindings::{task_struct, TASK_NEW, TASK_RUNNING};
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::task::Task;

use super::mm::AddressSpace;
use super::task::Thread;
use crate::glue;

/// Whether `test` holds of all threads. It runs under `rcu_read_lock`. Not in interrupts.
pub(crate) fn all_threads(test: impl FnMut(Thread<'_>) -> bool) -> bool {
    test_threads(false, test)
}

/// Whether `test` holds of any thread that may share the caller's address space. It runs under
/// `rcu_read_lock`. Not in interrupts.
pub(crate) fn any_thread_in(own: &AddressSpace<'_>, test: impl Fn(Thread<'_>) -> bool) -> bool {
    // More users than threads mean that another process may share the mm, as after a vfork.
    // SAFETY: The mm is alive.
    let only_own_process = unsafe { glue::ru_mm_users(own.raw()) <= glue::ru_own_thread_count() };
    !test_threads(only_own_process, |thread| !test(thread))
}

fn test_threads<F: FnMut(Thread<'_>) -> bool>(only_own_process: bool, mut test: F) -> bool {
    /// # Safety
    ///
    /// `test` is an `F` that nothing else uses meanwhile, and `task` outlasts the call.
    unsafe extern "C" fn call<F: FnMut(Thread<'_>) -> bool>(
        test: *mut c_void,
        task: *mut task_struct,
    ) -> bool {
        // SAFETY: The caller's promise.
        unsafe { (*test.cast::<F>())(Thread(&*task.cast())) }
    }
    // SAFETY: The glue calls back only before it returns, with tasks that RCU keeps alive.
    unsafe { glue::ru_for_each_thread(only_own_process, Some(call::<F>), (&raw mut test).cast()) }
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

/// The thread with this number in the initial PID namespace. Sleeps.
pub(crate) fn find_thread(tid: u32) -> Option<ARef<Task>> {
    next_thread(tid).filter(|&(found, _)| found == tid)?.1
}

/// Proof that a thread was not running: the number of times it had left a CPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SwitchCount(u64);

impl Thread<'_> {
    /// Its number in the initial PID namespace. An idle CPU's is 0.
    pub(crate) fn global_tid(self) -> u32 {
        self.0.pid() as u32
    }

    /// Its process's number in the initial PID namespace.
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
        unsafe { glue::ru_task_state(self.raw()) == TASK_NEW }
    }

    /// `PF_EXITING`.
    pub(crate) fn is_exiting(self) -> bool {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_is_exiting(self.raw()) }
    }

    /// The [`id`](super::mm::id) of its address space, or 0.
    pub(crate) fn space_id(self) -> usize {
        // SAFETY: The task is alive, and the pointer is not followed.
        unsafe { glue::ru_task_mm(self.raw()) }.addr()
    }

    /// Whether it has to be woken and then switched to, before it runs again.
    pub(crate) fn is_asleep(self) -> bool {
        // Pairs with the barrier that the scheduler has between queueing a thread and switching to
        // it: either this sees it queued, or that switch sees what the caller has written.
        fence(SeqCst);
        // SAFETY: The task is alive.
        unsafe { !glue::ru_task_is_queued(self.raw()) && !glue::ru_task_on_cpu(self.raw()) }
    }

    /// Whether it runs, or would if it had a CPU.
    pub(crate) fn is_runnable(self) -> bool {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_state(self.raw()) == TASK_RUNNING }
    }

    /// Whether it is off the CPU, or has begun to go to sleep.
    pub(crate) fn is_waiting(self) -> bool {
        // SAFETY: The task is alive.
        !self.is_runnable() || !unsafe { glue::ru_task_on_cpu(self.raw()) }
    }

    /// `in_iowait`, which stays set until its call of the scheduler has returned.
    pub(crate) fn waits_for_io(self) -> bool {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_is_in_iowait(self.raw()) }
    }

    /// Whether it has never left a CPU.
    pub(crate) fn is_new(self) -> bool {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_switches(self.raw()) == 0 }
    }

    pub(crate) fn cpu(self) -> u32 {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_cpu(self.raw()) }
    }

    /// Two equal results show that the thread did not run between them. The fences keep the
    /// reads of its stack between the two, and pair with the release of `on_cpu` in `finish_task`.
    pub(crate) fn at_rest(self) -> Option<SwitchCount> {
        fence(SeqCst);
        // SAFETY: The task is alive. The count is read second, so a whole run between the two
        // reads changes it.
        let rest = unsafe {
            (!glue::ru_task_on_cpu(self.raw()))
                .then(|| SwitchCount(glue::ru_task_switches(self.raw())))
        };
        fence(SeqCst);
        rest
    }
}

/// The start of a span of the current thread's CPU time. Any context.
pub(crate) struct CpuTime {
    now: u64,
    runtime: u64,
}

impl CpuTime {
    #[inline(always)]
    pub(crate) fn start(current: Thread<'_>) -> Self {
        Self { now: super::now(), runtime: current.runtime() }
    }

    /// Roughly how long the thread has run since, up to the time `end`. Its runtime advances only at
    /// ticks and switches, so while that stands still, it has been on the CPU throughout.
    #[inline(always)]
    pub(crate) fn until(self, current: Thread<'_>, end: u64) -> u64 {
        let elapsed = end.saturating_sub(self.now);
        match current.runtime().wrapping_sub(self.runtime) {
            0 => elapsed,
            accounted => elapsed.min(accounted),
        }
    }
}
