// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Checks that the core's frames and numbers are the ABI's.

use core::mem::offset_of;

use kernel::prelude::*;

use crate::uapi::{self, rust_unwind_frame};
use crate::unwind::trace::{End, FrameWords, Method};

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

static_assert!(size_of::<rust_unwind_frame>() == size_of::<FrameWords>());
static_assert!(offset_of!(rust_unwind_frame, object) == 8);
static_assert!(offset_of!(rust_unwind_frame, method) == 12);
static_assert!(offset_of!(rust_unwind_frame, flags) == 13);
