// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The unwinder's core: SFrame decoding, the rule cache, the walk, the steps of probes and
//! interpreters, and the record ring.
//!
//! These files compile into both the module and userspace. They allocate nothing, cannot panic
//! and import nothing, so every function may be called in any context that its readers allow.
//! The lints below refuse the usual ways to panic, and `scripts/no-panic` finds any other.

#![forbid(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(
        clippy::arithmetic_side_effects,
        clippy::expect_used,
        clippy::indexing_slicing,
        clippy::panic,
        clippy::panic_in_result_fn,
        clippy::string_slice,
        clippy::todo,
        clippy::unimplemented,
        clippy::unreachable,
        clippy::unwrap_used
    )
)]

pub mod address;
pub mod arch;
mod fast_path;
pub mod fetch;
pub mod flat_rules;
pub mod frame_cache;
mod frame_pointer;
pub mod goroutine;
pub mod interpreter;
pub mod merge;
pub mod packed;
pub mod pattern;
pub mod ring;
pub mod rule;
pub mod rule_cache;
pub mod sframe;
pub mod step;
pub mod trace;
pub mod v8;
pub mod walk;

/// Has the compiler lay out the other branch as the straight path.
#[cold]
#[inline]
fn out_of_line() {}
