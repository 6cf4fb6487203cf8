// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The first word of every record.

use crate::sys::plain;
use crate::uapi;

/// The header of a record that is a `T` and then `extra_words`.
pub(super) fn header<T>(kind: u32, extra_words: usize) -> uapi::rust_unwind_record {
    let size = extra_words.saturating_mul(8).saturating_add(size_of::<T>()) as u32;
    uapi::rust_unwind_record { size, type_: kind as u16, fixed_size: size_of::<T>() as u16 }
}

pub(super) fn header_word(record: uapi::rust_unwind_record) -> u64 {
    let mut word = [0];
    plain::bytes_mut(&mut word).copy_from_slice(plain::bytes(&[record]));
    let [word] = word;
    word
}
