// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Unwinds user stacks from SFrame data.
//!
//! Lock order: a device's timers or its probes, then a session's configuration. A change of an
//! object's sections, then the objects. A device's ranges, then all ranges. The ring's locks are taken
//! alone. None is taken in an interrupt, and none that a walk needs is held while user memory is
//! touched.

#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod abi_checks;
mod arch;
mod argument;
mod budget;
mod code_map;
mod counters;
mod deferred;
mod device;
mod echo;
mod event;
mod filter;
mod handoff;
mod hit;
mod limits;
mod objects;
mod pristine;
mod probing;
mod queue;
mod ranges;
mod remote;
mod sampling;
mod session;
mod stream;
mod sweep;
mod sys;
mod tables;
mod wait_table;
mod waits;
mod walker;

#[allow(dead_code, missing_docs, non_camel_case_types, unreachable_pub)]
#[path = "uapi/rust_unwind.rs"]
mod uapi;

// Userspace needs parts of the core that the module does not.
#[allow(dead_code, unreachable_pub, unused_imports)]
#[path = "core/mod.rs"]
mod unwind;

use kernel::miscdevice::{MiscDeviceOptions, MiscDeviceRegistration};
use kernel::prelude::*;

module! {
    type: RustUnwind,
    name: "rust_unwind",
    description: "User stack unwinding from SFrame data",
    license: "Dual MIT/GPL",
    params: {
        session_memory_mib: u32 {
            default: 2048,
            description: "The most memory that one session may hold, in MiB",
        },
    },
}

#[pin_data(PinnedDrop)]
struct RustUnwind {
    #[pin]
    _device: MiscDeviceRegistration<device::Device>,
}

impl kernel::InPlaceModule for RustUnwind {
    fn init(_: &'static ThisModule) -> impl PinInit<Self, Error> {
        // SAFETY: This runs once, and before the device exists.
        unsafe { ranges::init() };
        try_pin_init!(Self {
            _device <- MiscDeviceRegistration::register(MiscDeviceOptions { name: c"rust_unwind" }),
        })
    }
}

#[pinned_drop]
impl PinnedDrop for RustUnwind {
    fn drop(self: Pin<&mut Self>) {
        sys::wait_for_stragglers();
    }
}
