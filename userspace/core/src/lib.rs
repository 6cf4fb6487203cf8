// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel module's core, compiled for userspace from the same files.

#![no_std]

#[path = "../../../rust_unwind/core/mod.rs"]
mod shared;

pub use shared::*;
