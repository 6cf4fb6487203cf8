// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A place that is filled once. The `kernel` crate has none before Linux 6.19.

use core::marker::PhantomData;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use kernel::prelude::*;

/// The release in `set` pairs with the acquire in `get`, so a reader sees the whole value.
///
/// # Invariants
///
/// The pointer is null, or owns a box from `KBox::into_raw` and changes no more.
pub(crate) struct OnceBox<T: Send + Sync>(AtomicPtr<T>, PhantomData<KBox<T>>);

impl<T: Send + Sync> OnceBox<T> {
    pub(crate) fn new() -> Self {
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }

    /// Any context.
    pub(crate) fn get(&self) -> Option<&T> {
        // SAFETY: By the invariant it is null, or a box that lasts as long as `self`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Fails with EEXIST if the place is filled already. Sleeps.
    pub(crate) fn set(&self, value: T) -> Result {
        let value = KBox::into_raw(KBox::new(value, super::charged())?);
        if self.0.compare_exchange(null_mut(), value, Release, Relaxed).is_err() {
            // SAFETY: It is from `into_raw`, and nobody else has seen it.
            drop(unsafe { KBox::from_raw(value) });
            return Err(EEXIST);
        }
        Ok(())
    }
}

impl<T: Send + Sync> Drop for OnceBox<T> {
    fn drop(&mut self) {
        let value = *self.0.get_mut();
        if !value.is_null() {
            // SAFETY: By the invariant it owns a box.
            drop(unsafe { KBox::from_raw(value) });
        }
    }
}
