// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `PTRACE_GETREGSET`, for the sets and architectures that nix lacks.

#![allow(unsafe_code)]

use nix::errno::Errno;
use nix::libc;
use nix::unistd::Pid;

/// The first `N` words of the register set `note` of the stopped thread `tid`.
pub fn read<const N: usize>(tid: Pid, note: libc::c_int) -> nix::Result<[u64; N]> {
    let mut words = [0; N];
    let mut buffer = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: 8 * N };
    // SAFETY: The kernel writes to `buffer`, and at most `iov_len` bytes to `words`.
    let result = unsafe {
        libc::ptrace(libc::PTRACE_GETREGSET, tid.as_raw(), note as usize, &raw mut buffer)
    };
    Errno::result(result).map(|_| words)
}
