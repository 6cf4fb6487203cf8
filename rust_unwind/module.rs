// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Unwinds user stacks from SFrame data.
//!
//! Each folder imports only those after it: `ioctl`, `service`, `source`, `record`, `unwinder`,
//! `sys`, `arch`, `core`. A file that says "Needs no kernel" is also compiled and tested on the host.
//!
//! Atomics are the `kernel` crate's, except where a sample or a context switch passes, and in the
//! core. Each operation of those is a call to a C helper, and Linux 6.18 has none for a pointer, a
//! `bool` or a bitwise change.
//!
//! Lock order: a device's sampling or its probes, then a session's configuration. A change of an
//! object's sections, then the objects. A device's ranges, then all ranges. The locks of the ring and the
//! service are taken alone. None is taken in an interrupt, and none that a walk needs is held while
//! user memory is touched.

#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::incompatible_msrv,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod arch;
mod ioctl;
mod limits;
mod record;
mod service;
mod source;
mod sys;
mod uapi;
mod unwinder;

// Some of the kernel's structures hold empty ones, which the lint takes for improper.
#[allow(dead_code, improper_ctypes, non_camel_case_types, unreachable_pub)]
#[allow(clippy::undocumented_unsafe_blocks)]
mod glue {
    include!(env!("RUST_UNWIND_GLUE"));
}

// Userspace needs parts of the core that the module does not.
#[allow(dead_code, unreachable_pub, unused_imports)]
#[path = "core/mod.rs"]
mod runwind_core;

use kernel::prelude::*;

use crate::sys::{misc_device, unload};

module! {
    type: RustUnwind,
    name: "rust_unwind",
    description: "User stack unwinding from SFrame data",
    license: "Dual MIT/GPL",
}

/// The fields are dropped in order: the device goes before the wait for code that is still running.
struct RustUnwind {
    _device: misc_device::Registration,
    _service: service::Registration,
    _barrier: unload::Barrier,
}

impl kernel::Module for RustUnwind {
    fn init(_: &'static ThisModule) -> Result<Self> {
        // SAFETY: This runs once, and the device comes last. The module is dropped only when the
        // kernel has seen that no reference to it is left, and then it gives out no more.
        unsafe {
            unwinder::ranges::init();
            let _barrier = unload::Barrier::new()?;
            let _service = service::Registration::new()?;
            let _device = misc_device::Registration::new::<ioctl::Device>()?;
            Ok(Self { _device, _service, _barrier })
        }
    }
}
