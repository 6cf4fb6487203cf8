// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module's character device. Sleeping contexts only.
//!
//! Before Linux 7.3 the `kernel` crate's `MiscDevice` has no owner, so an open can run during and
//! after rmmod. This one's files hold the module from before `open` until after `release`.

use kernel::error::to_result;
use kernel::prelude::*;

use crate::glue;

/// The state of one open of the device.
pub(crate) trait OpenFile: Send + Sync + Sized {
    fn open() -> Result<Pin<KBox<Self>>>;
    fn ioctl(&self, command: u32, argument: u64) -> Result;
}

/// Keeps the device in /dev.
pub(crate) struct Registration(());

impl Registration {
    /// # Safety
    ///
    /// Call it once. The glue has room for one device.
    pub(crate) unsafe fn new<F: OpenFile>() -> Result<Self> {
        let ops = glue::ru_device_ops {
            open: Some(open::<F>),
            ioctl: Some(ioctl::<F>),
            release: Some(release::<F>),
        };
        // SAFETY: The glue copies the operations, and calls each as it asks to be called.
        to_result(unsafe { glue::ru_device_register(&ops) }).map(|()| Self(()))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: `new` registered it.
        unsafe { glue::ru_device_deregister() }
    }
}

/// # Safety
///
/// `state` is writable.
unsafe extern "C" fn open<F: OpenFile>(state: *mut *mut c_void) -> c_int {
    match F::open() {
        Ok(file) => {
            // SAFETY: The caller's promise. The value is not moved: `release` drops it in place.
            unsafe { *state = KBox::into_raw(Pin::into_inner_unchecked(file)).cast() };
            0
        }
        Err(error) => error.to_errno(),
    }
}

/// # Safety
///
/// `state` is from [`open`], and is not released during the call.
unsafe extern "C" fn ioctl<F: OpenFile>(state: *mut c_void, command: u32, argument: u64) -> c_int {
    // SAFETY: The caller's promise.
    let file = unsafe { &*state.cast::<F>() };
    file.ioctl(command, argument).map_or_else(Error::to_errno, |()| 0)
}

/// # Safety
///
/// `state` is from [`open`], and this is its last use.
unsafe extern "C" fn release<F: OpenFile>(state: *mut c_void) {
    // SAFETY: The caller's promise.
    drop(unsafe { KBox::from_raw(state.cast::<F>()) });
}
