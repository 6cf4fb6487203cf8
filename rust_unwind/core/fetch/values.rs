// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The values of a hit, or of the definition of code. Each is its [`Status`] and its length, as
//! `u32`s, and its bytes padded to a multiple of 8.

use super::{Machine, Space};

pub(crate) const HEADER_SIZE: usize = 8;
pub(super) const NUMBER_SIZE: usize = HEADER_SIZE + 8;
/// A string is read in aligned blocks of this size, so that no read crosses into another page.
const BLOCK_SIZE: u64 = 64;

/// What became of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Status {
    /// It was read.
    Whole = 0,
    /// Memory that it depends on could not be read.
    Fault = 1,
    /// It is the start of a longer string.
    Cut = 2,
}

/// What a step has popped, to make a value of. `None` is a fault.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Number(Option<u64>),
    String { space: Space, address: Option<u64>, most: u64 },
    Bytes { address: u64, length: u64, most: u64 },
}

impl Source {
    /// The most bytes that the value may have.
    pub(crate) fn most(self) -> usize {
        match self {
            Self::Number(_) => 8,
            Self::String { most, .. } => most as usize,
            Self::Bytes { length, most, .. } => length.min(most) as usize,
        }
    }

    /// Writes the value at the start of `out`, cut to fit, and returns how many bytes it takes.
    pub(crate) fn write(self, machine: &impl Machine, out: &mut [u8]) -> Option<(usize, Status)> {
        let (header, rest) = out.split_first_chunk_mut::<HEADER_SIZE>()?;
        let size = rest.len().min(self.most());
        let (status, length) =
            self.read(machine, rest.get_mut(..size)?).unwrap_or((Status::Fault, 0));
        let ([a, b, c, d], [e, f, g, h]) =
            ((status as u32).to_ne_bytes(), (length as u32).to_ne_bytes());
        *header = [a, b, c, d, e, f, g, h];
        let padded = length.checked_next_multiple_of(8)?;
        // What was read beyond a string's end is nobody's business.
        rest.get_mut(length..padded)?.fill(0);
        Some((padded.checked_add(HEADER_SIZE)?, status))
    }

    fn read(self, machine: &impl Machine, room: &mut [u8]) -> Option<(Status, usize)> {
        match self {
            Self::Number(word) => {
                *room.first_chunk_mut()? = word?.to_ne_bytes();
                Some((Status::Whole, 8))
            }
            Self::String { space, address, .. } => string(machine, space, address?, room),
            Self::Bytes { address, length, .. } => {
                let status = if room.len() as u64 == length { Status::Whole } else { Status::Cut };
                let is_read = room.is_empty() || machine.read(Space::User, address, room);
                is_read.then_some((status, room.len()))
            }
        }
    }
}

fn string(
    machine: &impl Machine,
    space: Space,
    address: u64,
    room: &mut [u8],
) -> Option<(Status, usize)> {
    let mut length = 0;
    while let Some(rest) = room.get_mut(length..).filter(|rest| !rest.is_empty()) {
        let from = address.checked_add(length as u64)?;
        let size = rest.len().min(BLOCK_SIZE.wrapping_sub(from % BLOCK_SIZE) as usize);
        let block = rest.get_mut(..size)?;
        if !machine.read(space, from, block) {
            return None;
        }
        if let Some(end) = block.iter().position(|&byte| byte == 0) {
            return Some((Status::Whole, length.saturating_add(end)));
        }
        length = length.saturating_add(size);
    }
    Some((Status::Cut, length))
}
