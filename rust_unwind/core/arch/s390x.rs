// SPDX-License-Identifier: GPL-2.0 OR MIT

//! s390x.

use super::super::address::{Address, CodeAddress};
use super::super::rule::Register;
use super::super::sframe::Abi;
use super::super::step::{Context, Cursor, Memory};
use super::{code_at, Arch, Convention, SignalFrame};

pub(super) const CONVENTION: Convention = Convention {
    name: "s390x",
    elf_machine: 22,
    compat: None,
    word: 8,
    is_big_endian: true,
    general_registers: 16,
    sp: 15,
    fp: 11,
    link: Some(14),
    pc: 65,
    // The CFA is the SP at the call, plus the register save area.
    sp_off: -160,
    red_zone: 0,
    callee_saved: &[6, 7, 8, 9, 10, 11, 12, 13, 24, 25, 26, 27, 28, 29, 30, 31],
    arguments: &[2, 3, 4, 5, 6],
    result: 2,
    first_thread_locals: -256..0,
    go_g: Some(13),
};

/// The ELF ABI for s390x.
#[derive(Clone, Copy, Debug)]
pub struct S390x;

/// `svc 119` and `svc 173`.
const SIGRETURN: [u8; 2] = [0x0a, 119];
const RT_SIGRETURN: [u8; 2] = [0x0a, 173];
/// From SP to the pointer to the saved registers, and in an rt frame to the registers themselves.
const SAVED_REGISTERS_POINTER: u32 = 168;
const RT_SAVED_REGISTERS: u32 = 336;
/// Offsets in `_sigregs`.
const PSW_ADDRESS_SLOT: i32 = 8;
const GENERAL_SLOTS: i32 = 16;
const FLOAT_SLOTS: i32 = 216;
/// Where a callee saves r14, in the register save area at its caller's SP.
const RETURN_ADDRESS_SLOT: i64 = 112;

impl S390x {
    /// The floating-point registers that DWARF numbers 16 to 31 stand for.
    pub const FLOAT_REGISTERS: [u8; 16] = [0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15];
}

impl Arch for S390x {
    const ABI: Abi = Abi::S390x;
    const CONVENTION: &'static Convention = &CONVENTION;
    const LEAST_FRAME_SIZE: u64 = 128;
    const SP_ALIGNMENT_MASK: u64 = 7;

    /// By the back chain: the word at SP is the caller's SP.
    fn guess_caller(cursor: &Cursor, memory: &impl Memory) -> Option<Cursor> {
        let cfa = Address(memory.word(cursor.sp).ok()?).offset(Self::SP_OFF.checked_neg()?)?;
        let sp = cursor.caller_sp::<Self>(cfa).ok()?;
        let pc = Address(memory.word(sp.offset(RETURN_ADDRESS_SLOT)?).ok()?);
        Some(Cursor { pc, sp, fp: None, context: Context::Called })
    }

    /// The result locates the frame's `_sigregs`, which both kinds of frame have.
    fn signal_trampoline(pc: CodeAddress, memory: &impl Memory) -> Option<SignalFrame> {
        match code_at(Address(pc.value()), 0, memory)? {
            RT_SIGRETURN => Some(SignalFrame::AtSp(RT_SAVED_REGISTERS)),
            SIGRETURN => Some(SignalFrame::Through(SAVED_REGISTERS_POINTER)),
            _ => None,
        }
    }

    fn signal_slot(register: Register) -> Option<i32> {
        let (first, index) = match register.0.checked_sub(16) {
            _ if register == Self::PC => return Some(PSW_ADDRESS_SLOT),
            None => (GENERAL_SLOTS, i32::from(register.0)),
            Some(float) => (FLOAT_SLOTS, (*Self::FLOAT_REGISTERS.get(usize::from(float))?).into()),
        };
        index.checked_mul(8)?.checked_add(first)
    }
}
