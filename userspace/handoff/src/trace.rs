// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The output of a walk.

pub use runwind_core::trace::{End, Frame, Method};

/// A whole stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finished {
    /// Its frames, innermost first, the module's included.
    pub frames: Vec<Frame>,
    /// Why there are no more.
    pub end: End,
}
