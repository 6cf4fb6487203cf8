// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Unsigned LEB128 numbers, and differences in zigzag form.

/// The most bytes of a number.
pub(super) const LONGEST: usize = 10;

/// Room for numbers. Any `u8` is a position in it that a whole number fits at, so none is checked.
pub(super) type Room = [u8; u8::MAX as usize + LONGEST];
/// So many numbers surely end at a position that is a `u8`.
pub(super) const MOST_IN_ROOM: usize = u8::MAX as usize / LONGEST;

/// Writes `value` at `position`, and returns the position after it.
#[inline(always)]
pub(super) fn write(room: &mut Room, position: u8, value: u64) -> u8 {
    let bytes = &mut room[position.into()..];
    if value < 0x80 {
        bytes[0] = value as u8;
        position.wrapping_add(1)
    } else if value < 0x4000 {
        // Adding the upper seven bits moves them into the second byte.
        let both = (value + (value & 0x3f80) + 0x80) as u16;
        bytes[..2].copy_from_slice(&both.to_le_bytes());
        position.wrapping_add(2)
    } else if value < 0x20_0000 {
        bytes[..3].copy_from_slice(&[
            value as u8 | 0x80,
            (value >> 7) as u8 | 0x80,
            (value >> 14) as u8,
        ]);
        position.wrapping_add(3)
    } else {
        write_long(room, position, value)
    }
}

#[inline(never)]
fn write_long(room: &mut Room, position: u8, mut value: u64) -> u8 {
    let mut end = position;
    for byte in &mut room[position.into()..][..LONGEST] {
        end = end.wrapping_add(1);
        if value < 0x80 {
            *byte = value as u8;
            break;
        }
        (*byte, value) = (value as u8 | 0x80, value >> 7);
    }
    end
}

/// Takes a number off the front. `None` if the bytes run out, or it has more than 64 bits.
#[inline]
pub(super) fn read(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let &byte = bytes.split_off_first().filter(|&&byte| shift < 63 || byte <= 1)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// A number that is small when `value` is near `base`, on either side.
#[inline]
pub(super) fn difference(base: u64, value: u64) -> u64 {
    let signed = value.wrapping_sub(base) as i64;
    ((signed << 1) ^ (signed >> 63)) as u64
}

/// The value that has this [`difference`] from `base`.
pub(super) fn apply(base: u64, difference: u64) -> u64 {
    base.wrapping_add((difference >> 1) ^ (difference & 1).wrapping_neg())
}
