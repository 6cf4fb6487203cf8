// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A task's list of work for its way back to user mode: `task_struct::task_works`.
//!
//! Upstream exports no function that adds to this list or cancels from it, and nothing else that
//! lets a module sleep in a thread before it returns to user mode. So this file changes the list
//! itself, in the same way on every kernel. It relies on these facts of kernel/task_work.c and
//! kernel/exit.c, which must be read again for each new series:
//!
//! 1. An entry is a `callback_head`, which begins with the pointer to the next. Anyone may push one
//!    with a compare-and-swap of the head, in any context.
//! 2. A task with `TIF_NOTIFY_RESUME` set runs its list before it returns to user mode. It looks at
//!    the flag for the last time with interrupts off, and again after any interrupt of user mode.
//! 3. Only the task itself closes its list, by putting a private marker at the head, and only after
//!    it has set `PF_EXITING`. It first runs every entry.
//! 4. To run its list, a task takes all of it with a compare-and-swap, and then passes through its
//!    `pi_lock`. So no entry runs or is freed while another task follows the list under that lock.

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use kernel::bindings::{callback_head, task_struct};
use kernel::prelude::*;
use kernel::task::Task;

use super::task::Thread;
use crate::glue;

/// An attempt fails only if another CPU changes the same list in that instant.
const PUSH_ATTEMPTS: usize = 256;

/// Has the current thread run `entry` before it returns to user mode, or as it exits. Returns false
/// if it is too late for that. Any context in which preemption is off.
///
/// # Safety
///
/// `entry` has its function set, and is on no list. It stays valid until it
/// has run or been unlinked.
pub(super) unsafe fn push(entry: *mut callback_head) -> bool {
    if Thread(current!()).is_exiting() {
        return false;
    }
    // SAFETY: The current task is alive, and by 1 the entry begins with a pointer. The kernel's
    // accesses to both are atomic.
    let (head, next) = unsafe {
        let head = glue::ru_task_work_list(Task::current_raw());
        (AtomicPtr::from_ptr(head), AtomicPtr::<callback_head>::from_ptr(entry.cast()))
    };
    // By 3 the list is open, and stays so: its task is running this. The release pairs with
    // the compare-and-swap of `task_work_run`, and with the acquires of `unlink_locked`.
    let pushed = (0..PUSH_ATTEMPTS).any(|_| {
        let first = head.load(Relaxed);
        next.store(first, Relaxed);
        head.compare_exchange(first, entry, AcqRel, Relaxed).is_ok()
    });
    if pushed {
        // SAFETY: It has no preconditions.
        unsafe { glue::ru_notify_resume() };
    }
    pushed
}

/// Takes `entry` off the list of `task`, unless that has begun to run it. Not in interrupts.
///
/// # Safety
///
/// `task` is not freed during the call.
pub(super) unsafe fn unlink(task: *mut task_struct, entry: *mut callback_head) -> bool {
    // SAFETY: The task is alive, and its lock is held around `unlink_locked`.
    unsafe {
        let flags = glue::ru_task_work_lock(task);
        let removed = unlink_locked(glue::ru_task_work_list(task), entry);
        glue::ru_task_work_unlock(task, flags);
        removed
    }
}

/// # Safety
///
/// `head` is a task's list, and the caller holds that task's `pi_lock`. By 4 the entries then stay
/// valid, though others may push onto the head or take the whole list away.
unsafe fn unlink_locked(head: *mut *mut callback_head, target: *mut callback_head) -> bool {
    let mut link = head;
    loop {
        // SAFETY: `link` is the head, or the first field of an entry. All accesses are atomic.
        let pointer = unsafe { AtomicPtr::from_ptr(link) };
        let entry = pointer.load(Acquire);
        if entry.is_null() {
            return false;
        }
        if entry != target {
            link = entry.cast();
            continue;
        }
        // SAFETY: As above.
        let next = unsafe { AtomicPtr::<callback_head>::from_ptr(entry.cast()) }.load(Acquire);
        if pointer.compare_exchange(entry, next, AcqRel, Acquire).is_ok() {
            return true;
        }
    }
}
