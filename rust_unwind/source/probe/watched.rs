// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The threads whose hits count, and the address spaces that need breakpoints for them.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_mutex, Arc, Mutex};

use crate::source::scope::Scope;
use crate::sys::mm::AddressSpace;
use crate::sys::task::Thread;
use crate::sys::{charged, sched};

#[pin_data]
pub(super) struct Watched {
    pub(super) scope: Scope,
    /// The address space that is attaching a uprobe. It gets the breakpoint too, because the kernel
    /// reports an instruction that it cannot probe only when it first places one.
    attaching: Atomic<usize>,
    /// These are listed once for each uprobe that is attached.
    #[pin]
    spaces: Mutex<Option<WatchedSpaces>>,
}

impl Watched {
    /// Sleeps.
    pub(super) fn new() -> Result<Arc<Self>> {
        let watched = pin_init!(Self {
            scope: Scope::new(true),
            attaching: Atomic::new(0),
            spaces <- new_mutex!(None),
        });
        Arc::pin_init(watched, charged())
    }

    /// Runs `attach`, during which the caller's `space` counts as watched. Sleeps.
    pub(super) fn while_attaching<T>(
        &self,
        space: &AddressSpace<'_>,
        attach: impl FnOnce() -> T,
    ) -> T {
        *self.spaces.lock() = None;
        self.attaching.store(space.id(), Relaxed);
        let attached = attach();
        self.attaching.store(0, Relaxed);
        attached
    }

    /// Whether that address space needs breakpoints. After a wrong yes, the first hit takes the
    /// breakpoint away. Sleeps.
    pub(super) fn has_space(&self, id: usize) -> bool {
        let (attaching, current) = (self.attaching.load(Relaxed), current!());
        if id == attaching {
            return true;
        }
        if self.scope.has_everything() {
            return !self.scope.leaves_out(id);
        }
        let counts = |thread: Thread<'_>| self.scope.has(thread) && thread.space_id() == id;
        match AddressSpace::of(current) {
            Some(own) if own.id() == id => sched::any_thread_in(&own, counts),
            // The kernel asks about each process that maps the file, and lets none fork meanwhile.
            Some(own) if own.id() == attaching => self
                .spaces
                .lock()
                .get_or_insert_with(|| WatchedSpaces::of(&self.scope))
                .may_have(id),
            _ => WatchedSpaces::of(&self.scope).may_have(id),
        }
    }
}

/// The address spaces that have a watched thread, at one moment.
struct WatchedSpaces {
    ids: [usize; 64],
    is_whole: bool,
}

impl WatchedSpaces {
    fn of(scope: &Scope) -> Self {
        let mut ids = [0; 64];
        let is_whole = sched::all_threads(|thread| {
            let id = thread.space_id();
            if id != 0 && scope.has(thread) {
                match ids.iter_mut().find(|slot| **slot == id || **slot == 0) {
                    Some(slot) => *slot = id,
                    None => return false,
                }
            }
            true
        });
        Self { ids, is_whole }
    }

    fn may_have(&self, id: usize) -> bool {
        !self.is_whole || self.ids.contains(&id)
    }
}
