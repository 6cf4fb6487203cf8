// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the walk needs to know about an architecture.

mod arm64;
mod s390x;
mod x86_64;

pub use arm64::{Arm64, Bits48, Strip};
pub use s390x::S390x;
pub use x86_64::X86_64;

use core::ops::Range;

use super::address::Address;
use super::rule::Register;
use super::sframe::Abi;
use super::step::{Cursor, Memory};

/// What holds at an instruction where unwind data is known to be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Correction {
    /// The frame has this many bytes, the last word of which is the return address.
    FrameSize(i32),
    /// SP may have been moved behind the back of the unwind data.
    Unknown,
}

/// An architecture's conventions for stacks.
pub trait Arch {
    /// The ABI of its SFrame sections.
    const ABI: Abi;
    /// The stack pointer.
    const SP: Register = Self::ABI.sp();
    /// The frame pointer.
    const FP: Register = Self::ABI.fp();
    /// The register that a call leaves the return address in, if it is not pushed.
    const LINK: Option<Register>;
    /// The DWARF column that a signal frame keeps the interrupted instruction's address in.
    const PC: Register;
    /// The caller's stack pointer is `cfa + SP_OFF`.
    const SP_OFF: i64;
    /// Whether a run of frames on the trail pays for a loop of its own.
    const FOLLOWS_LINKS: bool = true;
    /// The low bits of a stack pointer that are clear at every call.
    const SP_ALIGNMENT_MASK: u64;
    /// The bytes at the top of a chained frame that hold the link to its caller.
    const CHAIN_RECORD_SIZE: u64 = 0;
    /// From the thread pointer to a program's first thread-local variables.
    const FIRST_THREAD_LOCALS: Range<i64> = -256..0;
    /// The register that Go code keeps its `g` in.
    const GO_G: Option<Register> = None;

    /// The address that `saved` returns to, without any tag or signature.
    fn strip_return_address(saved: u64) -> Address {
        Address(saved)
    }

    /// The caller of a frame that nothing describes, if it follows the convention for chaining
    /// frames and its prologue has run.
    fn guess_caller(cursor: &Cursor, memory: &impl Memory) -> Option<Cursor>;

    /// For a frame that was interrupted at `pc`: what overrules its unwind data, if anything.
    fn correction(_pc: Address, _memory: &impl Memory) -> Option<Correction> {
        None
    }

    /// If `cursor` is in the code that returns from a signal handler: the signal frame's address.
    fn signal_frame(cursor: &Cursor, memory: &impl Memory) -> Option<Address>;

    /// Where a signal frame keeps `register`.
    fn signal_slot(register: Register) -> Option<i32>;
}
