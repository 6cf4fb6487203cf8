// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Structures of the ABI, seen as bytes or words. Any context.

use core::mem::{align_of, size_of_val};
use core::slice;

use crate::uapi;

/// A type that is nothing but integers.
///
/// # Safety
///
/// It has no padding, and every bit pattern is a valid value.
pub(crate) unsafe trait Plain: Copy + Default {}

macro_rules! plain {
    ($($type:ty),* $(,)?) => {
        // SAFETY: The uapi header's structures hold only integers, and `make lint` compiles it
        // with -Wpadded.
        $(unsafe impl Plain for $type {})*
    };
}

plain!(
    u64,
    uapi::rust_unwind_config,
    uapi::rust_unwind_counters,
    uapi::rust_unwind_event,
    uapi::rust_unwind_filter,
    uapi::rust_unwind_forget,
    uapi::rust_unwind_handoff,
    uapi::rust_unwind_hijack,
    uapi::rust_unwind_hit,
    uapi::rust_unwind_info,
    uapi::rust_unwind_location,
    uapi::rust_unwind_mapping,
    uapi::rust_unwind_object,
    uapi::rust_unwind_poll,
    uapi::rust_unwind_probe,
    uapi::rust_unwind_range,
    uapi::rust_unwind_read,
    uapi::rust_unwind_record,
    uapi::rust_unwind_retire,
    uapi::rust_unwind_sample,
    uapi::rust_unwind_section,
    uapi::rust_unwind_segment,
    uapi::rust_unwind_self,
    uapi::rust_unwind_start,
    uapi::rust_unwind_step,
    uapi::rust_unwind_stop,
    uapi::rust_unwind_sweep,
    uapi::rust_unwind_thread,
    uapi::rust_unwind_watch,
    uapi::rust_unwind_weighted,
);

pub(crate) fn bytes<T: Plain>(values: &[T]) -> &[u8] {
    // SAFETY: `T` has no padding, so every byte is initialised.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

pub(crate) fn bytes_mut<T: Plain>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: Every byte is initialised, and any bytes written make a valid `T`.
    unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}

pub(crate) fn words<T: Plain>(values: &[T]) -> &[u64] {
    const { assert!(align_of::<T>() == 8) };
    // SAFETY: Every byte is initialised, and `T` is aligned to, and so a multiple of, a word.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values) / 8) }
}

/// The bytes of `words`, which nobody changes meanwhile.
///
/// # Safety
///
/// Nothing may store to `words` while the result is in use.
pub(crate) unsafe fn settled_bytes(words: &[core::sync::atomic::AtomicU64]) -> &[u8] {
    // SAFETY: An atomic word has the layout of a word, and the caller rules out writes.
    unsafe { slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}
