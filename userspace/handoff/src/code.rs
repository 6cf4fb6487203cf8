// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Instructions, from an object's file or from a snapshot, and what is known about them.

use std::ops::Range;

use runwind_core::address::Address;
use runwind_core::arch::Architecture;
use runwind_core::step::{self, Fault};
use runwind_instructions::{decode, Instruction, Mode};

use crate::rule::Rule;

/// A body of code. An object's addresses are link-time ones.
pub trait Code {
    /// Fills as much of `buffer` as there is code at `address`, and says how much that is.
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize;

    /// Whether a direct call could lead to `address`.
    fn may_be_code(&self, _address: u64) -> bool {
        true
    }

    /// The rule that unwind data gives for `address`.
    fn described(&self, _address: u64) -> Option<Rule> {
        None
    }

    /// The code without CFI around `address`, and up to `margin` more bytes on either side.
    fn gap(&self, _address: u64, _margin: u64) -> Option<Range<u64>> {
        None
    }

    /// The addresses that symbols name as functions, sorted.
    fn named_functions(&self) -> &[u64] {
        &[]
    }

    /// Whether the bytes at `address` are `expected`, which are at most 16.
    fn holds(&self, address: u64, expected: &[u8]) -> bool {
        let mut buffer = [0; 16];
        let length = self.read(address, &mut buffer);
        buffer[..length].starts_with(expected)
    }
}

impl dyn Code + '_ {
    /// The instruction at `address`.
    pub fn decode(&self, architecture: Architecture, address: u64) -> Option<Instruction> {
        let mut bytes = [0; Mode::MAX_LENGTH];
        let length = self.read(address, &mut bytes);
        decode(Mode::of(architecture), &bytes[..length], address).ok()
    }

    /// The instructions from `address` on, in the order of their addresses.
    pub fn instructions(
        &self,
        architecture: Architecture,
        address: u64,
    ) -> impl Iterator<Item = Instruction> + '_ {
        std::iter::successors(self.decode(architecture, address), move |last| {
            self.decode(architecture, last.address.checked_add(last.length.into())?)
        })
    }

    /// Each place within `reach` bytes before `address`, or at it, where `pattern` starts. There is
    /// none unless there is code at `address`.
    pub fn occurrences(&self, pattern: &[u8], address: u64, reach: u64) -> Vec<u64> {
        // A snapshot has little generated code, so most of its frames end the search here.
        if self.read(address, &mut [0]) == 0 {
            return Vec::new();
        }
        let mut bytes = vec![0; reach as usize + pattern.len()];
        // The code may begin less than `reach` bytes back.
        let found = (0..=reach.min(address)).rev().find_map(|back| {
            let length = self.read(address - back, &mut bytes[..back as usize + pattern.len()]);
            (length > 0).then_some((address - back, length))
        });
        let Some((start, length)) = found else { return Vec::new() };
        let places = (start..=address).zip(bytes[..length].windows(pattern.len()));
        places.filter(|(_, window)| *window == pattern).map(|(place, _)| place).collect()
    }
}

/// Copies as much of `bytes` as fits in `buffer`, and says how much that is.
pub fn fill(buffer: &mut [u8], bytes: &[u8]) -> usize {
    let length = buffer.len().min(bytes.len());
    buffer[..length].copy_from_slice(&bytes[..length]);
    length
}

/// The core looks for trampolines and retpolines through this.
impl step::Memory for &dyn Code {
    fn read(&self, Address(address): Address, buffer: &mut [u8]) -> Result<(), Fault> {
        if Code::read(*self, address, buffer) < buffer.len() {
            return Err(Fault);
        }
        Ok(())
    }
}
