// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A place that holds at most one box, for whoever comes first.

use core::marker::PhantomData;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::AcqRel};

use kernel::prelude::*;

/// Taking never waits. Sleeping contexts only, if dropping a `T` sleeps. Each swap acquires what
/// the one before it has released, so a box changes hands with all that was written to it.
///
/// # Invariants
///
/// The pointer is null, or owns a box from `KBox::into_raw`.
pub(crate) struct Slot<T: Send>(AtomicPtr<T>, PhantomData<fn(T) -> T>);

impl<T: Send> Default for Slot<T> {
    fn default() -> Self {
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }
}

impl<T: Send> Slot<T> {
    /// Leaves `value` in the slot, and returns what was there.
    pub(crate) fn replace(&self, value: Option<KBox<T>>) -> Option<KBox<T>> {
        let previous = self.0.swap(value.map_or(null_mut(), KBox::into_raw), AcqRel);
        // SAFETY: By the invariant it owns a box, and the swap made that ours alone.
        (!previous.is_null()).then(|| unsafe { KBox::from_raw(previous) })
    }
}

impl<T: Send> Drop for Slot<T> {
    fn drop(&mut self) {
        self.replace(None);
    }
}
