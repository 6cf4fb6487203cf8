// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Builds the steps that the module runs: an [`Expression`] for a value, and a [`Routine`] that
//! finds an interpreter's frames. Documentation/reference/ioctl-abi.md says what each step does.

#![forbid(unsafe_code)]

mod expression;
mod routine;

pub use expression::Expression;
pub use routine::{Label, Routine, Variable};
use runwind_core::fetch::Step;

/// `steps`, as an ioctl takes them.
pub fn encode(steps: &[Step]) -> Vec<runwind_client::Step> {
    let encoded = steps.iter().map(|&Step { operation, operand }| runwind_client::Step {
        operation: operation as u32,
        reserved: 0,
        operand,
    });
    encoded.collect()
}
