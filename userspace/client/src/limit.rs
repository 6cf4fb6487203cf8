// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which of the module's limits a refusal stands for.
//! Documentation/reference/ioctl-abi.md lists them.

use nix::errno::Errno;

use crate::uapi;

/// A limit of the module's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Limit {
    #[error("memory of a session; load the module with a larger session_memory_mib")]
    Memory,
    #[error("size of a section or table")]
    SectionSize,
    #[error("number of a section's segments")]
    Segments,
    #[error("number of ranges in a session")]
    Ranges,
    #[error("number of described processes in a session")]
    DescribedProcesses,
    #[error("number of a process's described ranges, or of the bytes that one expects")]
    DescribedRanges,
    #[error("number of objects in a session")]
    Objects,
    #[error("number of probes in a session")]
    Probes,
    #[error("number of a probe's steps or values")]
    Steps,
    #[error("number of threads, events or different rates in a session")]
    Threads,
    #[error("number of requests in flight")]
    Requests,
    #[error("depth of a stack")]
    Depth,
    #[error("size of the ring")]
    RingSize,
    #[error("size of a stack copy")]
    StackCopySize,
    #[error("sampling frequency or period")]
    Frequency,
}

impl Limit {
    /// The limit that `errno` names when it answers `command`.
    pub(crate) fn behind(command: u32, errno: Errno) -> Option<Self> {
        Some(match (errno, command) {
            (Errno::EDQUOT, _) => Self::Memory,
            (Errno::EFBIG, _) => Self::SectionSize,
            (Errno::EAGAIN, uapi::RUST_UNWIND_UNWIND_THREAD) => Self::Requests,
            (Errno::ENOSPC, uapi::RUST_UNWIND_REGISTER_RANGE) => Self::Ranges,
            (Errno::ENOSPC, uapi::RUST_UNWIND_DESCRIBE_RANGES) => Self::DescribedProcesses,
            (Errno::ERANGE, uapi::RUST_UNWIND_DESCRIBE_RANGES) => Self::DescribedRanges,
            (Errno::ENOSPC, uapi::RUST_UNWIND_FIND_OBJECT) => Self::Objects,
            (Errno::ENOSPC, uapi::RUST_UNWIND_ATTACH) => Self::Probes,
            (Errno::ENOSPC, _) => Self::Threads,
            (Errno::ERANGE, uapi::RUST_UNWIND_REGISTER_SECTION) => Self::Segments,
            (Errno::ERANGE, uapi::RUST_UNWIND_UPLOAD_TABLE) => Self::Segments,
            (Errno::ERANGE, uapi::RUST_UNWIND_ANSWER) => Self::Depth,
            (Errno::ERANGE, uapi::RUST_UNWIND_ATTACH) => Self::Steps,
            (Errno::ERANGE, uapi::RUST_UNWIND_START | uapi::RUST_UNWIND_START_EVENT) => {
                Self::Frequency
            }
            _ => return None,
        })
    }

    /// The limit that a configuration which was refused with `ERANGE` is past.
    pub(crate) fn of_config(
        asked: &uapi::rust_unwind_config,
        info: &uapi::rust_unwind_info,
    ) -> Self {
        const MIN_RING_SIZE: u32 = 64 << 10;
        match asked.ring_size {
            _ if asked.depth > info.max_depth => Self::Depth,
            size if (1..MIN_RING_SIZE).contains(&size) || size > info.max_ring_size => {
                Self::RingSize
            }
            _ => Self::StackCopySize,
        }
    }
}
