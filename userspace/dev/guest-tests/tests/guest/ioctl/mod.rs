// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The device, driven without runwind.

mod arguments;
mod c_client;
mod cgroup_paths;
pub mod cpu_time;
pub mod described;
mod events;
pub mod faults;
pub mod interpreter;
mod load;
pub mod privilege;
pub mod probing;
mod ranges;
mod retiring;
mod sampling;
mod shared_frames;
pub mod stub;
pub mod stub_file;
mod teardown;
mod waits;
mod weighted;

use std::os::fd::{AsFd, AsRawFd};

use nix::libc;
use runwind_client::{Errno, Session};

/// An ioctl that the client library would not make.
pub fn raw<T>(session: &Session, command: u32, argument: *mut T) -> Result<(), Errno> {
    // SAFETY: The tests pass arguments that the module may write to, or that it cannot reach.
    Errno::result(unsafe { libc::ioctl(session.as_fd().as_raw_fd(), command as _, argument) })
        .map(drop)
}

/// The errno of a call that the module should refuse.
#[track_caller]
pub fn refusal<T: std::fmt::Debug>(result: runwind_client::Result<T>) -> Errno {
    result.unwrap_err().errno().unwrap()
}
