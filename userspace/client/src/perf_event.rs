// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel's own perf events, opened without the module.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc;

// From linux/perf_event.h.
const TYPE_TRACEPOINT: u32 = 2;
const FLAG_FD_CLOEXEC: libc::c_ulong = 1 << 3;
const DISABLED: u64 = 1;
const QUERY_BPF: libc::Ioctl = nix::request_code_readwrite!(b'$', 10, size_of::<usize>());

/// What `perf_event_attr` has of the same names.
#[derive(Clone, Copy, Debug, Default)]
pub struct PerfAttributes {
    /// `type`
    pub kind: u32,
    /// `config`
    pub config: u64,
    /// `sample_period` or `sample_freq`
    pub rate: u64,
    /// `sample_type`
    pub sample_type: u64,
    /// The bit fields, with `disabled` as the lowest bit on any machine.
    pub flags: u64,
}

impl PerfAttributes {
    /// As for `perf_event_open`, a `pid` of 0 is the calling thread, and -1 is any thread or CPU.
    pub fn open(self, pid: i32, cpu: i32) -> Result<OwnedFd, Errno> {
        /// The first version of `perf_event_attr`.
        #[repr(C)]
        struct Raw(u32, u32, [u64; 7]);
        let Self { kind, config, rate, sample_type, flags } = self;
        let flags = if cfg!(target_endian = "big") { flags.reverse_bits() } else { flags };
        let raw = Raw(kind, size_of::<Raw>() as u32, [config, rate, sample_type, 0, flags, 0, 0]);
        let call = libc::SYS_perf_event_open;
        // SAFETY: The attributes have their stated size.
        let opened = unsafe { libc::syscall(call, &raw const raw, pid, cpu, -1, FLAG_FD_CLOEXEC) };
        // SAFETY: The descriptor is new.
        Errno::result(opened).map(|opened| unsafe { OwnedFd::from_raw_fd(opened as i32) })
    }
}

/// How many BPF programs the kernel asks before it gives a hit to the probes on that tracepoint.
/// The call is quick only while a probe is attached to it.
pub fn bpf_filter_count(tracepoint: u64) -> Result<u32, Errno> {
    let (kind, config, flags) = (TYPE_TRACEPOINT, tracepoint, DISABLED);
    // SAFETY: It has no preconditions.
    let cpu = unsafe { libc::sched_getcpu() };
    // A thread's event would turn on perf's hooks in the scheduler.
    let event = PerfAttributes { kind, config, flags, ..Default::default() }.open(-1, cpu)?;
    let mut room_and_count = [0u32; 2];
    // SAFETY: That is a `perf_event_query_bpf` without room for IDs.
    Errno::result(unsafe { libc::ioctl(event.as_raw_fd(), QUERY_BPF, &raw mut room_and_count) })?;
    Ok(room_and_count[1])
}
