// SPDX-License-Identifier: GPL-2.0 OR MIT

//! task_work: work that a thread runs on its way back to user mode, or as it exits.

use core::cell::UnsafeCell;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use kernel::bindings::{callback_head, task_struct};
use kernel::sync::{rcu, Arc, ArcBorrow};
use kernel::task::Task;

use super::task_list;
use super::unload::ModuleRef;
use crate::glue;

/// The bit of a task's address which says that its work holds a count of the owner.
const HOLDS_COUNT: usize = 1;

/// What a [`TaskWork`] is part of, and what says what it does.
///
/// Queueing takes no count of the owner, since all CPUs would write to that.
///
/// # Safety
///
/// An owner is only ever in an `Arc`, and holds a [`ModuleRef`]. Every `TaskWork<Self>` that is
/// queued for it stays at its address until it is dropped. Whoever queues one holds a count, or
/// knows of one, that lasts until a later call of [`TaskWork::keep_alive`] for that work.
pub(crate) unsafe trait Owner: Send + Sync + Sized {
    /// What each piece of work carries.
    type Data: Default + Sync;

    /// Runs in the thread, and may sleep. `runner` is where the kernel called the work from.
    fn run(this: ArcBorrow<'_, Self>, data: &Self::Data, runner: u64);
}

/// A slot for one piece of work, so that queueing allocates nothing. The release that frees it
/// pairs with the acquire that claims it, so each user sees the last one's writes.
///
/// # Invariants
///
/// `task` is null when the slot is free. Otherwise that task has claimed it, and has not finished
/// running the work, so it has not finished exiting. With [`HOLDS_COUNT`] in `task`, `owner`
/// holds a count.
#[repr(C, align(64))]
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
        self.task.load(Relaxed).addr() & !HOLDS_COUNT == Task::current_raw().addr()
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

    /// Gives queued work a count of `owner`, for which it was queued. Nobody claims the slot
    /// meanwhile. Any context.
    pub(crate) fn keep_alive(&self, owner: &Arc<O>) {
        let task = self.task.load(Acquire);
        if task.is_null() || task.addr() & HOLDS_COUNT != 0 {
            return;
        }
        let count = owner.clone().into_raw();
        self.owner.store(count.cast_mut(), Release);
        // INVARIANT: The count goes with the bit.
        let holding = task.map_addr(|address| address | HOLDS_COUNT);
        if self.task.compare_exchange(task, holding, AcqRel, Acquire).is_err() {
            // SAFETY: The work has ended without it. It is not the last, as the caller has one.
            drop(unsafe { Arc::from_raw(count) });
        }
    }

    /// Takes the work off its thread's list, unless the thread has begun to run that list.
    /// Returns whether it has. The caller holds a count of the owner. Not in interrupts.
    pub(crate) fn cancel(&self) -> bool {
        let _rcu = rcu::read_lock();
        let task = self.task.load(Acquire).map_addr(|address| address & !HOLDS_COUNT);
        // SAFETY: By the invariant the task had not finished exiting within this RCU section, and
        // a task is freed a grace period after that.
        let removed = !task.is_null() && unsafe { task_list::unlink(task, self.link.get().cast()) };
        if removed {
            // SAFETY: It was queued, and now can never run.
            drop(unsafe { Self::vacate(self) });
        }
        removed
    }

    /// Frees the slot, and returns the count that it held, if any. Without one, the work may be
    /// gone as soon as its slot is free.
    ///
    /// # Safety
    ///
    /// `work` is queued or running, and nobody else can run, cancel or vacate it.
    unsafe fn vacate(work: *const Self) -> Option<Arc<O>> {
        // SAFETY: By `Owner` the work lasts until this swap, or has been given a count before it.
        // That count is from `into_raw`, and a later user of the slot has the same owner.
        unsafe {
            let holds_count = (*work).task.swap(null_mut(), AcqRel).addr() & HOLDS_COUNT != 0;
            holds_count.then(|| Arc::from_raw((*work).owner.load(Acquire)))
        }
    }

    /// # Safety
    ///
    /// `link` is that of a `Self` that was queued, and has just left its thread's list.
    unsafe extern "C" fn run(link: *mut callback_head, runner: u64) {
        let work = link.cast::<Self>();
        // SAFETY: `link` is the first field. By `Owner`, the owner and the work last until the
        // slot is free, which is after the last use of either. The owner is in an `Arc`.
        let count = unsafe {
            O::run(ArcBorrow::from_raw((*work).owner.load(Acquire)), &(*work).data, runner);
            Self::vacate(work)
        };
        if let Some(last) = count.and_then(Arc::into_unique_or_drop) {
            // The owner's own reference ends before its memory is freed, which may sleep.
            let loaded = ModuleRef::new();
            drop(last);
            drop(loaded);
        }
    }
}

impl<O: Owner> Claim<'_, O> {
    /// Queues the work on the current thread, unless that is exiting. Only where preemption is off.
    #[inline(always)]
    pub(crate) fn queue(self, owner: &O) -> bool {
        let work = self.0;
        work.owner.store(core::ptr::from_ref(owner).cast_mut(), Release);
        // SAFETY: The claim makes `link` ours, and `Owner` promises that it stays in place while
        // it is queued. `run` gets what it asks for.
        let queued = unsafe {
            glue::ru_task_work_init(work.link.get().cast(), Some(TaskWork::<O>::run));
            task_list::push(work.link.get().cast())
        };
        if queued {
            core::mem::forget(self);
        }
        queued
    }
}

impl<O: Owner> Drop for Claim<'_, O> {
    fn drop(&mut self) {
        self.0.task.store(null_mut(), Release);
    }
}
