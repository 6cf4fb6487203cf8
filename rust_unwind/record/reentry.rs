// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The rule that a walk must not cause its own next sample without end. Any context.
//!
//! A walk is task_work, and the kernel runs task_work until there is none. It takes time, faults,
//! sleeps and calls kernel functions, and every source can sample that. If each such sample queued
//! a walk, the thread would never reach user mode.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use kernel::prelude::*;
use kernel::task::Task;

use super::pending::{ways, Own, Pending};
use crate::sys::mm::AddressSpace;
use crate::sys::task::Thread;

/// A walk that a sample of another walk queues is one generation after that. Sessions whose timers
/// fire together need the second. After this one, the thread gets to run its program.
const LAST_GENERATION: u8 = 7;
const GENERATION_MASK: usize = LAST_GENERATION as usize;
static_assert!(align_of::<Task>() > GENERATION_MASK);

/// The threads that are in a pending walk, for any session: each task's address and the generation.
static AT_WORK: [AtomicUsize; 1024] = [const { AtomicUsize::new(0) }; 1024];

/// Where a sample is taken, which decides how a walk could bring about more of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A timer or a counter has interrupted user mode, so the thread has run all its task_work.
    UserModeInterrupt,
    /// A timer has interrupted the kernel, at a limited frequency.
    Timer,
    /// A hardware counter has, perhaps in an NMI and after a few events only.
    Counter,
    Fault,
    /// In the scheduler.
    Switch,
    KernelProbe,
    /// A kernel probe's hit that the last walk has brought about: see [`echo`](super::echo).
    EchoOfWalk,
    /// The kernel may emulate the instruction next, so the walk cannot wait.
    UserProbe,
}

impl Origin {
    /// For a sample whose registers are those of user mode.
    pub(super) fn in_user_mode(self) -> Self {
        match self {
            Self::Timer | Self::Counter => Self::UserModeInterrupt,
            in_kernel => in_kernel,
        }
    }
}

/// What becomes of a sample.
pub(super) enum Verdict<'a> {
    /// It is the profiler's doing, and is not recorded.
    Ignore,
    NoUserStack,
    /// It goes without its user stack.
    NotReached,
    WalkNow,
    Share(&'a Pending),
    Queue {
        generation: u8,
    },
}

/// For a sample of the current thread. `own` finds that thread's walk in the sample's session.
#[inline(always)]
pub(super) fn judge<'a>(origin: Origin, own: impl FnOnce() -> Own<'a>) -> Verdict<'a> {
    match origin {
        Origin::UserProbe => Verdict::WalkNow,
        _ if !has_user_stack() => Verdict::NoUserStack,
        Origin::UserModeInterrupt => Verdict::Queue { generation: 0 },
        _ => judge_in_kernel(origin, own()),
    }
}

fn judge_in_kernel(origin: Origin, own: Own<'_>) -> Verdict<'_> {
    match (origin, generation_at_work(), own) {
        (Origin::Fault, Some(_), _) => Verdict::Ignore,
        // The call is the module's own, so the program's stack does not explain it.
        (Origin::KernelProbe | Origin::EchoOfWalk, Some(_), _) => Verdict::NotReached,
        (_, _, Own::Open(pending)) => Verdict::Share(pending),
        (Origin::EchoOfWalk, _, _) => Verdict::NotReached,
        (_, None, _) => Verdict::Queue { generation: 0 },
        // The end of the session's own walk would cause these every time.
        (Origin::Counter | Origin::Switch, Some(_), Own::Closing) => Verdict::NotReached,
        (_, Some(LAST_GENERATION..), _) => Verdict::NotReached,
        (_, Some(generation), _) => Verdict::Queue { generation: generation.saturating_add(1) },
    }
}

/// Whether the current thread runs a program.
fn has_user_stack() -> bool {
    let current = current!();
    AddressSpace::of(current).is_some_and(|space| space.has_program())
        && Thread(current).has_user_stack()
}

fn generation_at_work() -> Option<u8> {
    let mut entries = ways(&AT_WORK).map(|entry| entry.load(SeqCst));
    let own = entries.find(|entry| entry & !GENERATION_MASK == Task::current_raw() as usize)?;
    Some((own & GENERATION_MASK) as u8)
}

/// Marks the current thread as being in a pending walk, until it is dropped.
pub(super) struct AtWork(Option<&'static AtomicUsize>);

impl AtWork {
    pub(super) fn begin(generation: u8) -> Self {
        let mark = Task::current_raw() as usize | (usize::from(generation) & GENERATION_MASK);
        Self(ways(&AT_WORK).find(|entry| entry.compare_exchange(0, mark, SeqCst, Relaxed).is_ok()))
    }
}

impl Drop for AtWork {
    fn drop(&mut self) {
        if let Some(entry) = self.0 {
            entry.store(0, SeqCst);
        }
    }
}
