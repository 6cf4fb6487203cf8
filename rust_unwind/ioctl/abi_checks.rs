// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Checks that the unwinder's frames and numbers are the ABI's.

use core::mem::offset_of;

use kernel::prelude::*;

use crate::runwind_core::fetch::{Operation, Status};
use crate::runwind_core::interpreter::{Entry, Stop};
use crate::runwind_core::trace::{End, FrameWords, Method};
use crate::uapi::{self, rust_unwind_frame};
use crate::unwinder::code_map::Limit;

macro_rules! same_numbers {
    ($($ours:expr => $abi:ident),* $(,)?) => { $(static_assert!($ours as u32 == uapi::$abi);)* };
}

same_numbers!(
    Method::Registers => RUST_UNWIND_METHOD_REGISTERS,
    Method::InPlace => RUST_UNWIND_METHOD_IN_PLACE,
    Method::Table => RUST_UNWIND_METHOD_TABLE,
    Method::Signal => RUST_UNWIND_METHOD_SIGNAL,
    Method::FramePointer => RUST_UNWIND_METHOD_FRAME_POINTER,
    Method::Inferred => RUST_UNWIND_METHOD_INFERRED,
    End::Outermost => RUST_UNWIND_END_OUTERMOST,
    End::DepthLimit => RUST_UNWIND_END_DEPTH_LIMIT,
    End::NoUnwindData => RUST_UNWIND_END_NO_UNWIND_DATA,
    End::BadTable => RUST_UNWIND_END_BAD_TABLE,
    End::UnreadableMemory => RUST_UNWIND_END_UNREADABLE_MEMORY,
    End::WrongDirection => RUST_UNWIND_END_WRONG_DIRECTION,
    End::MisalignedStack => RUST_UNWIND_END_MISALIGNED_STACK,
    End::BadReturnAddress => RUST_UNWIND_END_BAD_RETURN_ADDRESS,
    End::UnknownRegister => RUST_UNWIND_END_UNKNOWN_REGISTER,
    End::StackCopyTooShort => RUST_UNWIND_END_STACK_COPY_TOO_SHORT,
    Limit::Memory => RUST_UNWIND_END_NO_ROOM,
    Limit::Work => RUST_UNWIND_END_WORK_LIMIT,
    Limit::Objects => RUST_UNWIND_END_OBJECT_LIMIT,
    Operation::Constant => RUST_UNWIND_STEP_CONSTANT,
    Operation::Register => RUST_UNWIND_STEP_REGISTER,
    Operation::Address => RUST_UNWIND_STEP_ADDRESS,
    Operation::Flags => RUST_UNWIND_STEP_FLAGS,
    Operation::Add => RUST_UNWIND_STEP_ADD,
    Operation::Subtract => RUST_UNWIND_STEP_SUBTRACT,
    Operation::Multiply => RUST_UNWIND_STEP_MULTIPLY,
    Operation::And => RUST_UNWIND_STEP_AND,
    Operation::Or => RUST_UNWIND_STEP_OR,
    Operation::Xor => RUST_UNWIND_STEP_XOR,
    Operation::ShiftLeft => RUST_UNWIND_STEP_SHIFT_LEFT,
    Operation::ShiftRight => RUST_UNWIND_STEP_SHIFT_RIGHT,
    Operation::ShiftRightSigned => RUST_UNWIND_STEP_SHIFT_RIGHT_SIGNED,
    Operation::Below => RUST_UNWIND_STEP_BELOW,
    Operation::LoadUser => RUST_UNWIND_STEP_LOAD_USER,
    Operation::LoadKernel => RUST_UNWIND_STEP_LOAD_KERNEL,
    Operation::Number => RUST_UNWIND_STEP_NUMBER,
    Operation::UserString => RUST_UNWIND_STEP_USER_STRING,
    Operation::KernelString => RUST_UNWIND_STEP_KERNEL_STRING,
    Operation::Require => RUST_UNWIND_STEP_REQUIRE,
    Operation::Get => RUST_UNWIND_STEP_GET,
    Operation::Set => RUST_UNWIND_STEP_SET,
    Operation::Field => RUST_UNWIND_STEP_FIELD,
    Operation::FaultAsZero => RUST_UNWIND_STEP_FAULT_AS_ZERO,
    Operation::ThreadPointer => RUST_UNWIND_STEP_THREAD_POINTER,
    Operation::ProgramCounter => RUST_UNWIND_STEP_PROGRAM_COUNTER,
    Operation::Jump => RUST_UNWIND_STEP_JUMP,
    Operation::JumpIf => RUST_UNWIND_STEP_JUMP_IF,
    Operation::JumpUnless => RUST_UNWIND_STEP_JUMP_UNLESS,
    Operation::Recall => RUST_UNWIND_STEP_RECALL,
    Operation::Remember => RUST_UNWIND_STEP_REMEMBER,
    Operation::Digest => RUST_UNWIND_STEP_DIGEST,
    Operation::UserBytes => RUST_UNWIND_STEP_USER_BYTES,
    Operation::Scope => RUST_UNWIND_STEP_SCOPE,
    Operation::FindCode => RUST_UNWIND_STEP_FIND_CODE,
    Operation::DefineCode => RUST_UNWIND_STEP_DEFINE_CODE,
    Operation::Frame => RUST_UNWIND_STEP_FRAME,
    Operation::Anchor => RUST_UNWIND_STEP_ANCHOR,
    Operation::Follow => RUST_UNWIND_STEP_FOLLOW,
    Operation::Undescribed => RUST_UNWIND_STEP_UNDESCRIBED,
    Operation::Link => RUST_UNWIND_STEP_LINK,
    Operation::Keep => RUST_UNWIND_STEP_KEEP,
    Operation::Take => RUST_UNWIND_STEP_TAKE,
    Operation::Time => RUST_UNWIND_STEP_TIME,
    Operation::Sample => RUST_UNWIND_STEP_SAMPLE,
    Operation::Afterwards => RUST_UNWIND_STEP_AFTERWARDS,
    Stop::Finished => RUST_UNWIND_END_OUTERMOST,
    Stop::DepthLimit => RUST_UNWIND_END_DEPTH_LIMIT,
    Stop::Unreadable => RUST_UNWIND_END_UNREADABLE_MEMORY,
    Stop::NoRoom => RUST_UNWIND_END_NO_ROOM,
    Stop::WorkLimit => RUST_UNWIND_END_WORK_LIMIT,
    Stop::Inconsistent => RUST_UNWIND_END_INCONSISTENT,
    Status::Whole => RUST_UNWIND_VALUE_WHOLE,
    Status::Fault => RUST_UNWIND_VALUE_FAULT,
    Status::Cut => RUST_UNWIND_VALUE_CUT,
    true => RUST_UNWIND_FRAME_INTERRUPTED,
);

static_assert!(size_of::<rust_unwind_frame>() == size_of::<FrameWords>());
static_assert!(offset_of!(rust_unwind_frame, object) == 8);
static_assert!(offset_of!(rust_unwind_frame, method) == 12);
static_assert!(offset_of!(rust_unwind_frame, flags) == 13);
static_assert!(size_of::<uapi::rust_unwind_entry>() == size_of::<Entry>());

// A reader takes the start of any kind of sample for a plain one.
static_assert!(offset_of!(uapi::rust_unwind_weighted, sample) == 0);
static_assert!(offset_of!(uapi::rust_unwind_hit, sample) == 0);
static_assert!(size_of::<uapi::rust_unwind_weighted>() == 72);
static_assert!(offset_of!(uapi::rust_unwind_event, id) == 32);
static_assert!(offset_of!(uapi::rust_unwind_probe, semaphore) == 32);
static_assert!(size_of::<uapi::rust_unwind_filter>() == 24);
static_assert!(size_of::<uapi::rust_unwind_sweep>() == 16);
static_assert!(crate::limits::MAX_OBJECT_ID == uapi::RUST_UNWIND_MAX_OBJECT);
