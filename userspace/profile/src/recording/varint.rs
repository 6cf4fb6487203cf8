// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Unsigned LEB128 numbers, and differences in zigzag form.

/// The most bytes of a number.
pub(super) const LONGEST: usize = 10;

/// Returns what is left of `room`, which must have [`LONGEST`] bytes.
#[inline(always)]
pub(super) fn write(room: &mut [u8], value: u64) -> &mut [u8] {
    if value < 0x80 {
        room[0] = value as u8;
        &mut room[1..]
    } else if value < 0x4000 {
        let (bytes, rest) = room.split_at_mut(2);
        bytes.copy_from_slice(&[value as u8 | 0x80, (value >> 7) as u8]);
        rest
    } else {
        write_long(room, value)
    }
}

#[inline]
fn write_long(room: &mut [u8], mut value: u64) -> &mut [u8] {
    let mut length = 0;
    while value >= 0x80 {
        room[length] = value as u8 | 0x80;
        (length, value) = (length + 1, value >> 7);
    }
    room[length] = value as u8;
    &mut room[length + 1..]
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
