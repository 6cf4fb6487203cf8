// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How much of a stack an output shows.

use crate::{Frame, Place};

/// For folded stacks, flame graphs and the overview. `perf script` text always has every frame, and
/// plain text every inlined function and line. The other formats hold everything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    /// Whether inlined functions appear as frames. By default they do, except in folded stacks,
    /// which programs compare and which are therefore the same with and without `-g`.
    pub inlined: Option<bool>,
    /// Whether frames have their file and line, which keeps the lines of one function apart.
    pub lines: bool,
    /// Whether the native frames of an interpreter appear beside the functions that it runs.
    pub native: bool,
}

impl Detail {
    pub(crate) fn or_inlined(self, by_default: bool) -> Self {
        Self { inlined: self.inlined.or(Some(by_default)), ..self }
    }

    /// Whether an output for people has this frame.
    pub fn shows_frame(self, frame: &Frame) -> bool {
        self.native || !frame.is_interpreter
    }

    pub(crate) fn shows(self, place: &Place) -> bool {
        !place.is_inlined() || self.inlined != Some(false)
    }
}
