// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whose samples count, for one source.

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use kernel::prelude::*;
use kernel::sync::{aref::ARef, Arc};
use kernel::task::Task;

pub(crate) use super::thread_set::Reach;
use super::thread_set::ThreadSet;
use crate::record::Recorder;
use crate::sys::charged;
use crate::sys::mm::{AddressSpace, Pinned};
use crate::sys::once::OnceBox;
use crate::sys::task::Thread;
use crate::sys::tracepoint::Hooks;

/// What a request asks a source to follow.
pub(crate) enum Target {
    Everything,
    Thread(ARef<Task>, Reach),
}

/// It must be dropped in a context that may sleep.
pub(super) struct Scope {
    threads: OnceBox<Hooks<ThreadSet>>,
    has_everything: AtomicBool,
    /// The profiler's address space, where reading the samples would cause more without end.
    left_out: Option<Pinned>,
}

impl Scope {
    /// With `feeds_on_itself`, everything does not include the caller's process.
    pub(super) fn new(feeds_on_itself: bool) -> Self {
        let own = AddressSpace::of(current!()).filter(|_| feeds_on_itself).map(|own| own.pin());
        Self { threads: OnceBox::new(), has_everything: AtomicBool::new(false), left_out: own }
    }

    /// Fails with EEXIST if `target` has been added or inherited. Calls do not overlap. Sleeps.
    pub(super) fn add(&self, target: &Target, recorder: &Arc<Recorder>) -> Result {
        let Target::Thread(task, reach) = target else {
            return if self.has_everything.swap(true, SeqCst) { Err(EEXIST) } else { Ok(()) };
        };
        if self.threads.get().is_none() {
            let threads = Arc::new(ThreadSet::new(recorder)?, charged())?;
            self.threads.set(Hooks::new(threads, ThreadSet::TRACEPOINTS)?)?;
        }
        self.threads().ok_or(ENOMEM)?.add(Thread(task), *reach)
    }

    fn threads(&self) -> Option<&ThreadSet> {
        self.threads.get().map(Hooks::handler)
    }

    /// Whether some thread would count twice, if another scope had `target`.
    pub(super) fn overlaps(&self, target: &Target) -> bool {
        match target {
            Target::Everything => self.has_everything() || self.threads().is_some(),
            Target::Thread(task, _) => self.follows(Thread(task)),
        }
    }

    /// Any context.
    pub(super) fn has_everything(&self) -> bool {
        self.has_everything.load(SeqCst)
    }

    /// Whether the address space with this id is the one that is left out of everything.
    pub(super) fn leaves_out(&self, space_id: usize) -> bool {
        self.left_out.as_ref().is_some_and(|own| own.id() == space_id)
    }

    /// Whether `thread` counts now. Any context.
    #[inline]
    pub(super) fn has(&self, thread: Thread<'_>) -> bool {
        if self.has_everything() {
            return self.left_out.is_none() || !self.leaves_out(thread.space_id());
        }
        self.threads().is_some_and(|threads| threads.has(thread))
    }

    /// Whether it may count, now or after its next exec. Any context.
    #[inline]
    pub(super) fn follows(&self, thread: Thread<'_>) -> bool {
        self.has_everything() || self.threads().is_some_and(|threads| threads.follows(thread))
    }
}
