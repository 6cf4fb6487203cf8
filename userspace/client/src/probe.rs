// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a probe is attached with.

use crate::{uapi, Step};

/// Where a probe goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// At the instruction of a file that the caller has mapped at this address, private and
    /// read-only. It must be the start of one, or the programs that run it are corrupted.
    User(u64),
    /// At this address in the kernel.
    Kernel(u64),
    /// At the returns of the kernel function at this address.
    KernelReturn(u64),
    /// At the tracepoint that has this id in tracefs.
    Tracepoint(u64),
}

/// What only some probes need.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProbeOptions {
    /// Its hits have no stacks.
    pub no_stack: bool,
    /// The address of a USDT probe's semaphore, in the same mapping as the probe; or 0.
    pub semaphore: u64,
    /// The session's room for keys, if the probe is the first to need any; or 0 for the default.
    pub key_count: u32,
}

pub(crate) fn request(
    place: Place,
    id: u32,
    steps: &[Step],
    options: ProbeOptions,
) -> uapi::rust_unwind_probe {
    let ProbeOptions { no_stack, semaphore, key_count } = options;
    let kernel = uapi::RUST_UNWIND_PROBE_KERNEL;
    let (flags, address) = match place {
        Place::User(address) => (0, address),
        Place::Kernel(address) => (kernel, address),
        Place::KernelReturn(address) => (kernel | uapi::RUST_UNWIND_PROBE_RETURN, address),
        Place::Tracepoint(id) => (kernel | uapi::RUST_UNWIND_PROBE_TRACEPOINT, id),
    };
    uapi::rust_unwind_probe {
        size: size_of::<uapi::rust_unwind_probe>() as u32,
        flags: flags | (u32::from(no_stack) * uapi::RUST_UNWIND_PROBE_NO_STACK),
        address,
        steps: steps.as_ptr() as u64,
        step_count: u32::try_from(steps.len()).unwrap_or(u32::MAX),
        id,
        semaphore,
        key_count,
        reserved: 0,
    }
}
