// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whose samples count, for one source.

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use kernel::mm::Mm;
use kernel::prelude::*;
use kernel::sync::{aref::ARef, Arc};
use kernel::task::Task;

pub(crate) use super::thread_set::Inheritance;
use super::thread_set::ThreadSet;
use crate::record::Recorder;
use crate::sys::charged;
use crate::sys::mm::{self, AddressSpace};
use crate::sys::once::OnceBox;
use crate::sys::task::Thread;
use crate::sys::tracepoint::Hooks;

/// What a request asks a source to follow.
pub(crate) enum Target {
    Everything,
    Thread(ARef<Task>, Inheritance),
}

/// A scope must be dropped in a context that may sleep.
pub(super) struct Scope {
    threads: OnceBox<Hooks<ThreadSet>>,
    /// `SeqCst`, so that it is set before the source looks for threads that already run or wait.
    has_everything: AtomicBool,
    /// The profiler's address space, where reading the samples would cause more without end.
    left_out: Option<ARef<Mm>>,
}

impl Scope {
    /// With `feeds_on_itself`, everything does not include the caller's process.
    pub(super) fn new(feeds_on_itself: bool) -> Self {
        let own = AddressSpace::of(current!()).filter(|_| feeds_on_itself).map(|own| own.grab());
        Self { threads: OnceBox::new(), has_everything: AtomicBool::new(false), left_out: own }
    }

    /// Fails with EEXIST if `target` has been added or inherited. Calls do not overlap. Sleeps.
    pub(super) fn add(&self, target: &Target, recorder: &Arc<Recorder>) -> Result {
        match target {
            Target::Thread(task, inheritance) => {
                self.add_thread(Thread(task), *inheritance, recorder)
            }
            Target::Everything if self.has_everything.swap(true, SeqCst) => Err(EEXIST),
            Target::Everything => Ok(()),
        }
    }

    /// [`Scope::add`], for one thread.
    pub(super) fn add_thread(
        &self,
        thread: Thread<'_>,
        inheritance: Inheritance,
        recorder: &Arc<Recorder>,
    ) -> Result {
        if self.threads.get().is_none() {
            let threads = Arc::new(ThreadSet::new(recorder)?, charged())?;
            self.threads.set(Hooks::new(threads, ThreadSet::TRACEPOINTS)?)?;
        }
        self.threads().ok_or(ENOMEM)?.add(thread, inheritance)
    }

    fn threads(&self) -> Option<&ThreadSet> {
        self.threads.get().map(|hooks| &**hooks.handler())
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
        self.left_out.as_deref().is_some_and(|own| mm::id(own) == space_id)
    }

    /// Whether `thread` counts now. Any context.
    #[inline]
    pub(super) fn has(&self, thread: Thread<'_>) -> bool {
        if self.has_everything() {
            return self.left_out.is_none() || !self.leaves_out(thread.space_id());
        }
        self.threads().is_some_and(|threads| threads.has(thread))
    }

    /// Whether `thread` may count, now or after its next exec. Any context.
    #[inline]
    pub(super) fn follows(&self, thread: Thread<'_>) -> bool {
        self.has_everything() || self.threads().is_some_and(|threads| threads.follows(thread))
    }
}
