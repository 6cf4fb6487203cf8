// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What differs between the guests.

use nix::libc;

/// The one of these that holds in this guest.
pub const fn by_arch<T: Copy>(x86_64: T, arm64: T, s390x: T) -> T {
    if cfg!(target_arch = "x86_64") {
        x86_64
    } else if cfg!(target_arch = "aarch64") {
        arm64
    } else {
        s390x
    }
}

/// A kernel function beneath every system call.
pub const SYSTEM_CALL: &str = by_arch("do_syscall_64", "el0_svc", "__do_syscall");
/// Part of the name of the system call that glibc's `vfork` makes.
pub const SYS_VFORK: &str = by_arch("sys_vfork", "sys_clone", "sys_vfork");

/// The number of the system call that glibc's `epoll_wait` makes.
#[cfg(not(target_arch = "aarch64"))]
pub const EPOLL_WAIT: libc::c_long = libc::SYS_epoll_wait;
#[cfg(target_arch = "aarch64")]
pub const EPOLL_WAIT: libc::c_long = libc::SYS_epoll_pwait;
