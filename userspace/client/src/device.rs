// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What answers a session's ioctls.

use std::ffi::c_void;
use std::fmt::Debug;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::panic::{RefUnwindSafe, UnwindSafe};

use nix::errno::Errno;

/// The module's device, or a stand-in for it that replays records.
///
/// # Safety
///
/// It keeps to Documentation/reference/ioctl-abi.md in what it writes, and in the lengths and
/// descriptors that it returns.
pub unsafe trait Device: AsFd + Debug + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// # Safety
    ///
    /// `argument` points to the command's type, and the buffers that it names for output are writable.
    unsafe fn ioctl(&self, command: u32, argument: *mut c_void) -> Result<(), Errno>;
}

/// An open of `/dev/rust_unwind`.
#[derive(Debug)]
pub(crate) struct Module(pub(crate) File);

impl AsFd for Module {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.0.as_fd()
    }
}

// SAFETY: The module is what that page describes.
unsafe impl Device for Module {
    unsafe fn ioctl(&self, command: u32, argument: *mut c_void) -> Result<(), Errno> {
        // SAFETY: The caller's promise.
        let status = unsafe { nix::libc::ioctl(self.0.as_raw_fd(), command as _, argument) };
        Errno::result(status).map(drop)
    }
}
