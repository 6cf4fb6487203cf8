// SPDX-License-Identifier: GPL-2.0 OR MIT

//! task_work: work that a thread runs on its way back to user mode, or as it exits.

use core::cell::UnsafeCell;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use kernel::bindings::{callback_head, task_struct};
use kernel::sync::{rcu, Arc, ArcBorrow};
use kernel::task::Task;

use super::task_list;
use super::unload::ModuleRef;
use crate::glue;

/// What keeps a [`TaskWork`] alive, and says what it does.
///
/// # Safety
///
/// Every `TaskWork<Self>` that is queued for an owner stays at its address until that owner is
/// dropped, and the owner is not dropped by the caller of [`Claim::queue`] in an interrupt. The
/// owner holds a [`ModuleRef`].
pub(crate) unsafe trait Owner: Send + Sync + Sized {
    /// What each piece of work carries.
    type Data: Default + Sync;

    /// Runs in the thread, and may sleep. `runner` is where the kernel called the work from.
    fn run(&self, data: &Self::Data, runner: u64);
}

/// A slot for one piece of work, so that queueing allocates nothing. The release that frees it
/// pairs with the acquire that claims it, so each user sees the last one's writes.
///
/// # Invariants
///
/// `task` is null when the slot is free. Otherwise that task has claimed it, and has not finished
/// running the work, so it has not finished exiting. While it is queued, `owner` holds a count.
#[repr(C)]
pub(crate) struct TaskWork<O: Owner> {
    /// The glue's `struct ru_work`.
    link: UnsafeCell<[usize; 3]>,
    task: AtomicPtr<task_struct>,
    owner: AtomicPtr<O>,
    pub(crate) data: O::Data,
}

// SAFETY: Only the holder of the claim, and then the kernel under its own rules, touch `link`.
unsafe impl<O: Owner> Sync for TaskWork<O> {}

/// The current thread's hold on a slot that is not queued yet.
pub(crate) struct Claim<'a, O: Owner>(&'a TaskWork<O>, core::marker::PhantomData<*mut ()>);

impl<O: Owner> TaskWork<O> {
    pub(crate) fn new() -> Self {
        Self {
            link: UnsafeCell::default(),
            task: AtomicPtr::default(),
            owner: AtomicPtr::default(),
            data: O::Data::default(),
        }
    }

    /// Any context.
    pub(crate) fn belongs_to_current(&self) -> bool {
        self.task.load(Relaxed) == Task::current_raw()
    }

    /// Any context.
    pub(crate) fn is_claimed(&self) -> bool {
        !self.task.load(Acquire).is_null()
    }

    /// Takes the slot for the current thread, if it is free. Any context.
    pub(crate) fn claim(&self) -> Option<Claim<'_, O>> {
        let current = Task::current_raw();
        self.task.compare_exchange(null_mut(), current, Acquire, Relaxed).ok()?;
        Some(Claim(self, core::marker::PhantomData))
    }

    /// Takes the work off its thread's list, unless the thread has begun to run that list.
    /// Returns the count that the work held. Not in interrupts.
    pub(crate) fn cancel(&self) -> Option<Arc<O>> {
        let _rcu = rcu::read_lock();
        let task = self.task.load(Acquire);
        if task.is_null() {
            return None;
        }
        // SAFETY: By the invariant the task had not finished exiting within this RCU section, and
        // a task is freed a grace period after that.
        let removed = unsafe { task_list::unlink(task, self.link.get().cast()) };
        // SAFETY: It was queued, and now can never run.
        removed.then(|| unsafe { self.vacate() })
    }

    /// Frees the slot, and returns the count that it held.
    ///
    /// # Safety
    ///
    /// `owner` holds a count, and nobody else can run, cancel or vacate this work.
    unsafe fn vacate(&self) -> Arc<O> {
        // SAFETY: The caller's promise: `queue` made the pointer with `into_raw`.
        let owner = unsafe { Arc::from_raw(self.owner.load(Acquire)) };
        self.task.store(null_mut(), Release);
        owner
    }

    /// # Safety
    ///
    /// `link` is that of a `Self` that was queued, and has just left its thread's list.
    unsafe extern "C" fn run(link: *mut callback_head, runner: u64) {
        let work = link.cast::<Self>();
        // SAFETY: `link` is the first field. The work's count keeps the owner alive, and the
        // owner the work, until the result of `vacate` is dropped, after the last use of either.
        let owner = unsafe {
            (*(*work).owner.load(Acquire)).run(&(*work).data, runner);
            (*work).vacate()
        };
        if let Some(last) = Arc::into_unique_or_drop(owner) {
            // The owner's own reference ends before its memory is freed, which may sleep.
            let loaded = ModuleRef::new();
            drop(last);
            drop(loaded);
        }
    }
}

impl<O: Owner> Claim<'_, O> {
    /// Queues the work on the current thread, unless that is exiting. Only where preemption is off.
    pub(crate) fn queue(self, owner: ArcBorrow<'_, O>) -> bool {
        let work = self.0;
        core::mem::forget(self);
        work.owner.store(Arc::from(owner).into_raw().cast_mut(), Release);
        // SAFETY: The claim makes `link` ours, and `Owner` promises that it stays in place while
        // the count lasts. `run` gets what it asks for.
        let queued = unsafe {
            glue::ru_task_work_init(work.link.get().cast(), Some(TaskWork::<O>::run));
            task_list::push(work.link.get().cast())
        };
        if !queued {
            // SAFETY: It is on no list. The count is not the last, as `owner` borrows another.
            drop(unsafe { work.vacate() });
        }
        queued
    }
}

impl<O: Owner> Drop for Claim<'_, O> {
    fn drop(&mut self) {
        self.0.task.store(null_mut(), Release);
    }
}
