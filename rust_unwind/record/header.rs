// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Records as words, the first of which is a header. Any context.

use kernel::transmute::AsBytes;

use crate::uapi;

/// The header of a record that is a `T` and then `extra_words`.
pub(super) fn header<T>(kind: u32, extra_words: usize) -> uapi::rust_unwind_record {
    let size = extra_words.saturating_mul(8).saturating_add(size_of::<T>()) as u32;
    uapi::rust_unwind_record { size, type_: kind as u16, fixed_size: size_of::<T>() as u16 }
}

pub(super) fn header_word(record: uapi::rust_unwind_record) -> u64 {
    let mut word = 0u64;
    AsBytes::as_bytes_mut(&mut word).copy_from_slice(AsBytes::as_bytes(&record));
    word
}

pub(super) fn words<T: AsBytes>(values: &[T]) -> &[u64] {
    const { assert!(align_of::<T>() == 8) };
    // SAFETY: Every byte is initialised, and `T` is aligned to, and so a multiple of, a word.
    unsafe { core::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values) / 8) }
}
