// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Decisions, taken from the end of an input. A byte of 0, or none, chooses the ordinary case.

pub struct Choices<'a>(pub &'a [u8]);

impl Choices<'_> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_last().copied().unwrap_or(0)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        usize::from(self.byte()) % limit
    }

    pub fn of<T: Copy, const N: usize>(&mut self, options: [T; N]) -> T {
        options[self.below(N)]
    }

    pub fn word(&mut self) -> u64 {
        u64::from_be_bytes(std::array::from_fn(|_| self.byte()))
    }

    /// Mostly a few stack words, and otherwise any number of 16 or 32 bits.
    pub fn offset(&mut self) -> i32 {
        match self.byte() {
            words @ ..0xf0 => 8 * i32::from(words % 48),
            0xf0..0xfc => u16::from_be_bytes([self.byte(), self.byte()]).into(),
            _ => i32::from_be_bytes(std::array::from_fn(|_| self.byte())),
        }
    }
}
