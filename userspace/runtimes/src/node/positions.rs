// SPDX-License-Identifier: GPL-2.0 OR MIT

//! V8's tables from code to places in the source.
//!
//! A frame's position is its offset in the code plus 1, since a function's entry has the offset -1.

use super::layout::V8;

/// The position of a frame that does not show where it is.
pub(super) const UNKNOWN: u64 = u32::MAX as u64;
/// The first bytecodes are prefixes: the even ones double the next one's operands, and the odd ones
/// double them twice.
const PREFIXES: u8 = 4;
const MOST_BYTES_OF_A_NUMBER: usize = 10;

/// A place in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place(pub(super) u64);

impl Place {
    /// In UTF-16 units from the start of its script, if it has one.
    pub(super) fn offset(self) -> Option<u32> {
        ((self.0 >> 1) as u32 & 0x3fff_ffff).checked_sub(1).filter(|_| self.0 & 1 == 0)
    }

    /// The inlined call that it is in.
    pub(super) fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Takes a number of seven bits a byte, with the lowest first, from the start of `bytes`.
pub(super) fn first_number(bytes: &mut &[u8]) -> Option<u64> {
    let number = bytes.split_off(
        ..=bytes.iter().take(MOST_BYTES_OF_A_NUMBER).position(|byte| byte & 0x80 == 0)?,
    )?;
    Some(number.iter().rev().fold(0, |high: u64, byte| high << 7 | u64::from(byte & 0x7f)))
}

fn numbers(mut bytes: &[u8]) -> impl Iterator<Item = u64> + '_ {
    std::iter::from_fn(move || first_number(&mut bytes))
}

/// Each position from which a place holds.
pub(super) fn places(v8: &V8, table: &[u8]) -> Vec<(u32, Place)> {
    let (mut numbers, mut rows) = (numbers(table), Vec::new());
    let (mut position, mut place) = (0u32, 0u64);
    while let Some((advance, change)) = numbers.next().zip(numbers.next()) {
        let advance = advance >> if v8.has_flagged_offsets { 2 } else { 1 };
        position = position.saturating_add(advance as u32);
        place = place.wrapping_add(change >> 1 ^ (change & 1).wrapping_neg());
        rows.push((position, Place(place)));
    }
    rows
}

/// For each bytecode, the position of its baseline code and its own. `sizes` has the bytes of the
/// prologue, and then those that each bytecode has become. The last pair is for the end of both.
pub(super) fn baseline_starts(v8: &V8, bytecode: &[u8], sizes: &[u8]) -> Vec<(u32, u32)> {
    let count = v8.bytecode_sizes.len() / 3;
    let size = |width: usize, opcode: u8| {
        let sizes = v8.bytecode_sizes.get(width * count..)?.get(..count)?;
        Some(usize::from(*sizes.get(usize::from(opcode))?))
    };
    let (mut starts, mut position, mut offset) = (Vec::new(), 1u32, 0);
    for bytes in numbers(sizes) {
        position = position.saturating_add(bytes as u32);
        starts.push((position, offset as u32 + 1));
        let next = match bytecode.get(offset..) {
            Some(&[prefix @ ..PREFIXES, opcode, ..]) => {
                size(1 + usize::from(prefix % 2), opcode).map(|size| size + 1)
            }
            Some(&[opcode, ..]) => size(0, opcode),
            _ => None,
        };
        let Some(next) = next else { break };
        offset += next;
    }
    starts
}
