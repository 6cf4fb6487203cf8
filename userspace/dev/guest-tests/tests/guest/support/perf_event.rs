// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel's own events, opened without the module.

use std::fs::File;
use std::os::fd::FromRawFd;

use nix::errno::Errno;
use nix::libc;

/// Counts the software event `PERF_COUNT_SW_*` in this thread.
pub fn software_counter(config: u64) -> File {
    const SOFTWARE: u32 = 1;
    #[repr(C)]
    struct Attributes(u32, u32, u64, [u64; 6]);
    let attributes = Attributes(SOFTWARE, size_of::<Attributes>() as u32, config, [0; 6]);
    // SAFETY: That is a `perf_event_attr` of the first version.
    let opened = unsafe { libc::syscall(libc::SYS_perf_event_open, &attributes, 0, -1, -1, 0) };
    // SAFETY: The descriptor is new.
    unsafe { File::from_raw_fd(Errno::result(opened).unwrap() as i32) }
}
