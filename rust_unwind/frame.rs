// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A frame as the ABI has it. Any context.

use core::mem::offset_of;

use kernel::prelude::*;

use crate::uapi::{self, rust_unwind_frame};
use crate::unwind::trace::{End, Frame, Method};

macro_rules! same_numbers {
    ($($ours:expr => $abi:ident),* $(,)?) => { $(static_assert!($ours as u32 == uapi::$abi);)* };
}

same_numbers!(
    Method::Registers => RUST_UNWIND_METHOD_REGISTERS,
    Method::InPlace => RUST_UNWIND_METHOD_IN_PLACE,
    Method::Table => RUST_UNWIND_METHOD_TABLE,
    Method::Signal => RUST_UNWIND_METHOD_SIGNAL,
    Method::FramePointer => RUST_UNWIND_METHOD_FRAME_POINTER,
    End::Outermost => RUST_UNWIND_END_OUTERMOST,
    End::DepthLimit => RUST_UNWIND_END_DEPTH_LIMIT,
    End::NoUnwindData => RUST_UNWIND_END_NO_UNWIND_DATA,
    End::BadTable => RUST_UNWIND_END_BAD_TABLE,
    End::UnreadableMemory => RUST_UNWIND_END_UNREADABLE_MEMORY,
    End::WrongDirection => RUST_UNWIND_END_WRONG_DIRECTION,
    End::MisalignedStack => RUST_UNWIND_END_MISALIGNED_STACK,
    End::BadReturnAddress => RUST_UNWIND_END_BAD_RETURN_ADDRESS,
    End::UnknownRegister => RUST_UNWIND_END_UNKNOWN_REGISTER,
    true => RUST_UNWIND_FRAME_INTERRUPTED,
);

/// A `rust_unwind_frame` as its two words, which take two stores where its fields would take five.
pub(crate) type FrameWords = [u64; 2];

static_assert!(size_of::<FrameWords>() == size_of::<rust_unwind_frame>());
static_assert!(offset_of!(rust_unwind_frame, offset) == 0);

/// Where the second word keeps the field of `size` bytes at `offset` in the structure.
#[expect(clippy::arithmetic_side_effects, reason = "it runs only in the compiler")]
const fn shift(offset: usize, size: usize) -> usize {
    8 * if cfg!(target_endian = "big") { 16 - offset - size } else { offset - 8 }
}

const OBJECT: usize = shift(offset_of!(rust_unwind_frame, object), 4);
const METHOD: usize = shift(offset_of!(rust_unwind_frame, method), 1);
const FLAGS: usize = shift(offset_of!(rust_unwind_frame, flags), 1);

impl From<Frame> for FrameWords {
    #[inline(always)]
    fn from(Frame { offset, object, method, interrupted }: Frame) -> Self {
        let flags = u64::from(interrupted) << FLAGS;
        [offset, (u64::from(object) << OBJECT) | ((method as u64) << METHOD) | flags]
    }
}

/// The address of a frame in code that no file backs.
pub(crate) fn generated_code(&[offset, fields]: &FrameWords) -> Option<u64> {
    ((fields >> OBJECT) as u32 == Frame::NO_OBJECT).then_some(offset)
}
