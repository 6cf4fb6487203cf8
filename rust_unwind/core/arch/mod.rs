// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the walk needs to know about an architecture.

mod arm64;
mod convention;
mod i386;
mod s390x;
mod x86_64;

pub use arm64::{Arm64, Bits48, Strip};
pub use convention::{Architecture, Convention};
pub use s390x::S390x;
pub use x86_64::X86_64;

use super::address::{Address, CodeAddress};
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

/// Where a function that nothing describes was interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    /// At an instruction of its prologue or epilogue that shows this caller.
    AtEdge(Cursor),
    /// Its frame pointer may be set. If not, its return address is above SP or in a register.
    Elsewhere,
}

/// Where a signal frame is, while its trampoline runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalFrame {
    /// At `sp + offset`.
    AtSp(u32),
    /// At `*(sp + offset)`.
    Through(u32),
}

const fn register(number: Option<u16>) -> Option<Register> {
    match number {
        Some(number) => Some(Register(number)),
        None => None,
    }
}

/// An architecture's conventions for stacks.
pub trait Arch {
    /// The ABI of its SFrame sections.
    const ABI: Abi;
    /// The facts that the next constants repeat, in the walk's types.
    const CONVENTION: &'static Convention;
    /// The stack pointer.
    const SP: Register = Register(Self::CONVENTION.sp);
    /// The frame pointer.
    const FP: Register = Register(Self::CONVENTION.fp);
    /// The register that a call leaves the return address in, if it is not pushed.
    const LINK: Option<Register> = register(Self::CONVENTION.link);
    /// The DWARF column that a signal frame keeps the interrupted instruction's address in.
    const PC: Register = Register(Self::CONVENTION.pc);
    /// The caller's stack pointer is `cfa + SP_OFF`.
    const SP_OFF: i64 = Self::CONVENTION.sp_off as i64;
    /// The register that Go code keeps its `g` in.
    const GO_G: Option<Register> = register(Self::CONVENTION.go_g);
    /// A power of two that few frames of callers are smaller than.
    const LEAST_FRAME_SIZE: u64 = 16;
    /// The low bits of a stack pointer that are clear at every call.
    const SP_ALIGNMENT_MASK: u64;
    /// The bytes at the top of a chained frame that hold the link to its caller.
    const CHAIN_RECORD_SIZE: u64 = 0;

    /// The address that `saved` returns to, without any tag or signature.
    fn strip_return_address(saved: u64) -> Address {
        Address(saved)
    }

    /// The caller of a frame that nothing describes, if it follows the convention for chaining
    /// frames and its prologue has run.
    fn guess_caller(cursor: &Cursor, memory: &impl Memory) -> Option<Cursor>;

    /// Judges an interrupted frame that nothing describes. `None` leaves it to another unwinder.
    fn interruption(_cursor: &Cursor, _memory: &impl Memory) -> Option<Interruption> {
        None
    }

    /// False only if the code at `address` shows that no call returns there.
    fn may_be_return_address(_address: Address, _memory: &impl Memory) -> bool {
        true
    }

    /// For a frame that was interrupted at `pc`: what overrules its unwind data, if anything.
    fn correction(_pc: Address, _memory: &impl Memory) -> Option<Correction> {
        None
    }

    /// Where the signal frame is, if `pc` is in a sigreturn trampoline. Only code is read.
    fn signal_trampoline(pc: CodeAddress, memory: &impl Memory) -> Option<SignalFrame>;

    /// The address of the signal frame, if `cursor` is in a sigreturn trampoline.
    fn signal_frame(cursor: &Cursor, memory: &impl Memory) -> Option<Address> {
        // The code is a trampoline whatever SP is. At the end of the address space, a read fails.
        let above_sp = |offset: u32| Address(cursor.sp.0.saturating_add(offset.into()));
        match Self::signal_trampoline(cursor.code_address(), memory)? {
            SignalFrame::AtSp(offset) => Some(above_sp(offset)),
            SignalFrame::Through(offset) => memory.word(above_sp(offset)).ok().map(Address),
        }
    }

    /// Whether the code at `pc` leaves its frame to the unwind data, or to the frame pointer.
    #[inline(always)]
    fn is_ordinary(pc: CodeAddress, memory: &impl Memory) -> bool {
        Self::signal_trampoline(pc, memory).is_none()
            && !(pc.is_instruction() && Self::correction(Address(pc.value()), memory).is_some())
    }

    /// Where a signal frame keeps `register`.
    fn signal_slot(register: Register) -> Option<i32>;
}

/// The bytes that begin `offset` from `address`.
#[inline(always)]
fn code_at<const N: usize>(address: Address, offset: i64, memory: &impl Memory) -> Option<[u8; N]> {
    let mut code = [0; N];
    memory.read(address.offset(offset)?, &mut code).ok()?;
    Some(code)
}
