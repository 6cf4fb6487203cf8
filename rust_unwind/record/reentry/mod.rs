// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The rule that a walk must not cause its own next sample without end. Any context.
//!
//! A walk is task_work, and the kernel runs task_work until there is none. It takes time, faults,
//! sleeps and calls kernel functions, and every source can sample that. If each such sample queued
//! a walk, the thread would never reach user mode.

mod last_walk;
pub(crate) mod rule;

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use kernel::prelude::*;
use kernel::task::Task;

use super::pending::{ways, Pending};
use crate::runwind_core::ring::CacheLine;
use crate::sys::mm::AddressSpace;
use crate::sys::probe::GeneralRegisters;
use crate::sys::task::{self, Thread};
use crate::{limits, sys};
use last_walk::LastWalk;
use rule::{Origin, OwnWalk, Verdict, LAST_GENERATION};

const GENERATION_MASK: usize = LAST_GENERATION as usize;
static_assert!(align_of::<Task>() > GENERATION_MASK);

/// The threads that are in a pending walk, for any session: each task's address and the generation.
/// Only a thread and its interrupts look for its entry, and `SeqCst` keeps the walk between the
/// entry's two changes.
static WALKING: [CacheLine<AtomicUsize>; 2048] = [const { CacheLine(AtomicUsize::new(0)) }; 2048];

/// A thread that loses its entry to another only does one more walk.
static LAST_WALKS: [LastWalk; 256] = [const { LastWalk::new() }; 256];

/// Judges a sample of the current thread. `own` finds that thread's walk in the sample's session.
#[inline(always)]
pub(crate) fn judge<'a>(
    origin: Origin,
    own: impl FnOnce() -> OwnWalk<&'a Pending>,
) -> Verdict<&'a Pending> {
    match origin {
        Origin::UserProbe => Verdict::WalkNow,
        Origin::Stackless => Verdict::NoUserStack,
        _ if !has_user_stack() => Verdict::NoUserStack,
        Origin::UserModeInterrupt => Verdict::Queue { generation: 0 },
        _ => judge_in_kernel(origin, own()),
    }
}

/// Whether the current thread runs a program.
pub(crate) fn has_user_stack() -> bool {
    let current = current!();
    AddressSpace::of(current).is_some_and(|space| space.has_program())
        && Thread(current).has_user_stack()
}

fn judge_in_kernel(origin: Origin, own: OwnWalk<&Pending>) -> Verdict<&Pending> {
    rule::judge_in_kernel(origin, generation_of_walk(), own)
}

/// The generation of the walk that the current thread is doing, if it does one.
#[inline(always)]
fn generation_of_walk() -> Option<u8> {
    let mut entries = ways(&WALKING).map(|entry| entry.0.load(SeqCst));
    let mark = entries.find(|entry| entry & !GENERATION_MASK == Task::current_raw() as usize);
    mark.map(|mark| (mark & GENERATION_MASK) as u8)
}

/// Marks the current thread as being in a pending walk, until it is dropped.
pub(crate) struct Walking(Option<&'static AtomicUsize>);

impl Walking {
    pub(crate) fn begin(generation: u8) -> Self {
        let mark = Task::current_raw() as usize | (usize::from(generation) & GENERATION_MASK);
        let mut entries = ways(&WALKING).map(|entry| &entry.0);
        Self(entries.find(|entry| entry.compare_exchange(0, mark, SeqCst, Relaxed).is_ok()))
    }

    /// For a walk that other code does at once, and so might call for from within one.
    pub(crate) fn begin_outermost() -> Option<Self> {
        generation_of_walk().is_none().then(|| Self::begin(0)).filter(|mark| mark.0.is_some())
    }
}

impl Drop for Walking {
    fn drop(&mut self) {
        if let Some(entry) = self.0 {
            entry.store(0, SeqCst);
        }
    }
}

fn own_last_walk() -> Option<&'static LastWalk> {
    LAST_WALKS.get(task::current_hash() % 256)
}

fn user_state() -> u64 {
    let GeneralRegisters { words, pc, .. } = GeneralRegisters::of_user_mode();
    last_walk::digest(Task::current_raw() as u64, pc, &words)
}

/// Notes that the current thread is doing a walk, in task_work that returns to `runner`.
pub(crate) fn note_walk(runner: u64) {
    let mut buffer = [0; last_walk::DEPTH];
    if let Some(last) = own_last_walk() {
        last.note(task::own_kernel_stack(&mut buffer), runner, sys::now(), user_state);
    }
}

/// The origin of a kprobe's hit in the current thread, which has this kernel stack.
pub(crate) fn kernel_probe_origin(kernel: &[u64], are_interrupts_off: bool) -> Origin {
    match own_last_walk() {
        Some(last) if last.has_caused(kernel, are_interrupts_off, user_state) => {
            Origin::KernelProbeAfterWalk
        }
        _ => Origin::KernelProbe,
    }
}

/// The origin of a request by other kernel code, which may be in any context.
pub(crate) fn caller_origin(are_interrupts_off: bool) -> Origin {
    let current = current!();
    let is_runnable = Thread(current).is_runnable();
    // Interrupts are also off in any handler, in the scheduler and under some kprobes. So that is a
    // sign of the last stretch only just after the walk, and no thread goes to sleep there.
    let is_last_stretch =
        |last: &LastWalk| are_interrupts_off && is_runnable && last.has_just_ended(sys::now());
    match own_last_walk().filter(|last| last.is_of(user_state())) {
        Some(last) if is_last_stretch(last) || is_in_loop_of(last) => Origin::KernelProbeAfterWalk,
        _ if is_runnable => Origin::KernelProbe,
        _ => Origin::Switch,
    }
}

/// Few requests need the stack, so no other should pay for its buffer.
#[inline(never)]
fn is_in_loop_of(last: &LastWalk) -> bool {
    let mut buffer = [0; limits::KERNEL_DEPTH];
    last.has_way_out_in(task::own_kernel_stack(&mut buffer))
}
