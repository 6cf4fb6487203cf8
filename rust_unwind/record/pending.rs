// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Walks that wait, as task_work, for their thread to return to user mode.
//!
//! A thread's user stack does not change while it is in the kernel, so all the samples of one
//! stay share one walk, and one cookie.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicU8};

use kernel::prelude::*;
use kernel::sync::Arc;

use super::reentry::rule::OwnWalk;
use crate::limits;
use crate::sys::task::{self, Thread};
use crate::sys::task_work::{Owner, TaskWork};
use crate::sys::{charged, filled};

/// The number of places that one thread's walk may wait in.
const WAYS: usize = 16;
/// One place in this many is kept from walks that may have to wait long, so that threads which have
/// gone to sleep cannot take the places of all that run.
const KEPT_EVERY: usize = 8;

/// The few entries of `table` that the current thread may use.
#[inline(always)]
pub(super) fn ways<T>(table: &[T]) -> impl Iterator<Item = &T> {
    let first = task::current_hash().checked_rem(table.len().saturating_sub(WAYS - 1)).unwrap_or(0);
    table.get(first..).and_then(<[T]>::first_chunk::<WAYS>).map_or(&[][..], |ways| ways).iter()
}

/// One waiting walk. Only its thread, and interrupts on top of that thread, change it. `is_open` and
/// `samples` are `SeqCst`, so that an interrupt either finds the walk closed, or has its sample
/// counted before `close` reads the count.
#[derive(Default)]
pub(crate) struct Pending {
    cookie: AtomicU64,
    /// The low half of the thread's, so that the work fits a cache line.
    exec_id: AtomicU32,
    samples: AtomicU32,
    /// Further samples may share the walk.
    is_open: AtomicBool,
    /// These two say that a sample which the walk causes could queue the next.
    pub(super) has_kernel_hit: AtomicBool,
    pub(super) has_switch: AtomicBool,
    /// Its time adds to the [`Debt`](super::pace::Debt) of its CPU.
    pub(super) is_paced: AtomicBool,
    generation: AtomicU8,
}

impl Pending {
    /// Sets the walk up for the current thread.
    #[inline(always)]
    pub(crate) fn open(&self, cookie: u64, generation: u8) {
        self.cookie.store(cookie, Relaxed);
        self.exec_id.store(Thread(current!()).exec_id() as u32, Relaxed);
        self.samples.store(0, Relaxed);
        self.has_kernel_hit.store(false, Relaxed);
        self.has_switch.store(false, Relaxed);
        self.is_paced.store(false, Relaxed);
        self.generation.store(generation, Relaxed);
        self.is_open.store(true, SeqCst);
    }

    pub(crate) fn cookie(&self) -> u64 {
        self.cookie.load(Relaxed)
    }

    pub(crate) fn generation(&self) -> u8 {
        self.generation.load(Relaxed)
    }

    /// Whether `thread` still has the stack of the samples, which an exec takes away.
    pub(crate) fn is_of_program_in(&self, thread: Thread<'_>) -> bool {
        thread.exec_id() as u32 == self.exec_id.load(Relaxed)
    }

    /// Notes that a sample with its cookie is in the ring.
    pub(crate) fn count_sample(&self) {
        self.samples.fetch_add(1, SeqCst);
    }

    /// Lets no more samples share the walk. Returns how many do.
    pub(crate) fn close(&self) -> u64 {
        self.is_open.store(false, SeqCst);
        self.samples.load(SeqCst).into()
    }

    /// Closes the walk if all its samples were lost, and returns whether it has.
    pub(super) fn close_if_empty(&self) -> bool {
        if self.samples.load(SeqCst) != 0 {
            return false;
        }
        // An interrupt may have added one since.
        let is_empty = self.close() == 0;
        self.is_open.store(!is_empty, SeqCst);
        is_empty
    }
}

pub(crate) struct PendingWalks<O: Owner>(KVVec<TaskWork<O>>);

impl<O: Owner<Data = Pending>> PendingWalks<O> {
    /// One place more would double the memory, which kmalloc rounds up to a power of two.
    const COUNT: usize = limits::PENDING_THREADS;
    const PLACE_SIZE: usize = size_of::<TaskWork<O>>();
    /// The memory that the table takes.
    pub(super) const SIZE: usize = Self::COUNT * Self::PLACE_SIZE;

    /// Sleeps.
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(filled(Self::COUNT, charged(), TaskWork::new)?))
    }

    /// Any context.
    pub(crate) fn of_current(&self) -> OwnWalk<&Pending> {
        let mut own = OwnWalk::None;
        for work in ways(&self.0).filter(|work| work.belongs_to_current()) {
            if work.data.is_open.load(SeqCst) {
                return OwnWalk::Open(&work.data);
            }
            own = OwnWalk::Closing;
        }
        own
    }

    /// Queues a walk as task_work of the current thread. Only where preemption is off.
    #[inline(always)]
    pub(crate) fn queue(
        &self,
        owner: &O,
        cookie: u64,
        generation: u8,
        may_wait_long: bool,
    ) -> Option<&Pending> {
        let is_kept = |work: &TaskWork<O>| {
            (core::ptr::from_ref(work).addr() / Self::PLACE_SIZE) % KEPT_EVERY == 0
        };
        let mut places = ways(&self.0).filter(|&work| !(may_wait_long && is_kept(work)));
        let (work, claim) = places.find_map(|work| Some((work, work.claim()?)))?;
        work.data.open(cookie, generation);
        claim.queue(owner).then_some(&work.data)
    }

    pub(crate) fn waiting(&self) -> usize {
        self.0.iter().filter(|work| work.is_claimed()).count()
    }

    /// Withdraws the walks of threads that may sleep for ever. Those that are already running get
    /// a count of `owner`, and are left to finish: the caller may be ahead of one in the same list.
    /// Nothing queues any more. Sleeps.
    pub(crate) fn cancel_all(&self, owner: &Arc<O>) {
        for work in self.0.iter().filter(|work| work.is_claimed()) {
            work.keep_alive(owner);
            work.cancel();
        }
    }
}
