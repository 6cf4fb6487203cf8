// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How much of the debug information an output shows.

use crate::Place;

/// For folded stacks, flame graphs, `perf script` text and the overview. The other formats always
/// hold everything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detail {
    /// Whether inlined functions appear as frames. By default they do, except in folded stacks,
    /// which programs compare and which are therefore the same with and without `-g`.
    pub inlined: Option<bool>,
    /// Whether frames have their file and line, which keeps the lines of one function apart.
    pub lines: bool,
}

impl Detail {
    pub(crate) fn or_inlined(self, by_default: bool) -> Self {
        Self { inlined: self.inlined.or(Some(by_default)), ..self }
    }

    pub(crate) fn shows(self, place: &Place) -> bool {
        !place.is_inlined() || self.inlined != Some(false)
    }
}
