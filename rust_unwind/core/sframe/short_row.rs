// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The extension's row without data words.

/// A row that is the last full one with another offset in its CFA, which must be a sum.
///
/// Its info byte has the word size that SFrame leaves undefined, over a signed number of words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShortRow(u8);

impl ShortRow {
    const MARK: u8 = 0x60;
    const WORDS: u8 = 0x1f;

    /// The row that adds `change` bytes to the CFA, if one can.
    #[inline]
    pub fn new(change: i32) -> Option<Self> {
        let change = i8::try_from(change).ok().filter(|change| change & 7 == 0)?;
        Some(Self(Self::MARK | (change as u8 >> 3)))
    }

    /// The row that has this info byte, if it is a short one.
    #[inline]
    pub(super) fn from_info(info: u8) -> Option<Self> {
        (info & !Self::WORDS == Self::MARK).then_some(Self(info))
    }

    /// Its info byte.
    #[inline]
    pub fn info(self) -> u8 {
        self.0
    }

    /// The bytes that it adds to the CFA.
    pub(super) fn change(self) -> i32 {
        ((self.0 << 3) as i8).into()
    }
}
