// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Unsigned LEB128 numbers, and differences in zigzag form.

#[inline(always)]
pub(super) fn push(bytes: &mut Vec<u8>, value: u64) {
    match value {
        ..0x80 => bytes.push(value as u8),
        0x80..0x4000 => bytes.extend_from_slice(&[value as u8 | 0x80, (value >> 7) as u8]),
        _ => push_long(bytes, value),
    }
}

fn push_long(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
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
