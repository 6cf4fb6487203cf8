// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Instructions that are told by some of their bits.

/// The next bytes of some instructions, as a little-endian word.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    /// The bits that count.
    pub mask: u64,
    /// What they are.
    pub bits: u64,
}

/// The code whose bits under `mask` are `bits`.
pub const fn pattern(mask: u64, bits: u64) -> Pattern {
    Pattern { mask, bits }
}

impl Pattern {
    /// Whether `code` is such.
    pub fn matches(self, code: u64) -> bool {
        code & self.mask == self.bits
    }
}
