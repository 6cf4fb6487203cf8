// SPDX-License-Identifier: GPL-2.0 OR MIT

//! x86-64.

use super::super::address::Address;
use super::super::rule::{Base, Recovery, Register, Rule};
use super::super::sframe::Abi;
use super::super::step::{Context, Cursor, Memory};
use super::Arch;

/// The System V ABI for x86-64.
#[derive(Clone, Copy, Debug)]
pub struct X86_64;

/// The two ways to load rt_sigreturn's number: `mov $15, %rax` and `mov $15, %eax`.
const LOADS: [&[u8]; 2] = [&[0x48, 0xc7, 0xc0, 15, 0, 0, 0], &[0xb8, 15, 0, 0, 0]];
const SYSCALL: [u8; 2] = [0x0f, 0x05];

/// Offsets in `ucontext_t`, by DWARF number: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8-r15, rip.
const SIGNAL_SLOTS: [u8; 17] =
    [144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96, 168];

impl X86_64 {
    /// The rule of a function that keeps a frame pointer, once its prologue has run.
    pub const FRAME_POINTER_RULE: Rule = Rule {
        cfa: Recovery::Value(Base::Register(Self::FP), 16),
        ra: Recovery::Saved(Base::Cfa, -8),
        fp: Recovery::Saved(Base::Cfa, -16),
        ra_signed: false,
        signal: false,
    };
}

impl Arch for X86_64 {
    const ABI: Abi = Abi::Amd64;
    const LINK: Option<Register> = None;
    const PC: Register = Register(16);
    const SP_OFF: i64 = 0;
    // The ABI asks for 16 bytes, but compilers skip that for calls within a file.
    const SP_ALIGNMENT_MASK: u64 = 7;

    fn guess_caller(cursor: &Cursor, memory: &impl Memory) -> Option<Cursor> {
        let record = Address(cursor.fp?);
        let sp = cursor.caller_sp::<Self>(record.offset(16)?).ok()?;
        let (fp, pc) = (memory.word(record).ok()?, memory.word(record.offset(8)?).ok()?);
        Some(Cursor { pc: Address(pc), sp, fp: Some(fp), context: Context::Called })
    }

    fn signal_frame(cursor: &Cursor, memory: &impl Memory) -> Option<Address> {
        // One read rules out nearly every frame.
        let mut first = [0; 2];
        memory.read(cursor.pc, &mut first).ok()?;
        if first != SYSCALL && !LOADS.iter().any(|load| load.starts_with(&first)) {
            return None;
        }
        let starts_at = |start: Option<Address>, load: &[u8]| {
            let mut buffer = [0; 9];
            let code = buffer.get_mut(..load.len().saturating_add(SYSCALL.len()))?;
            memory.read(start?, code).ok()?;
            (code.strip_prefix(load)? == SYSCALL).then_some(cursor.sp)
        };
        LOADS.iter().find_map(|load| {
            let at_syscall = || {
                let start = cursor.pc.0.checked_sub(load.len() as u64).map(Address);
                starts_at(start.filter(|_| cursor.interrupted()), load)
            };
            starts_at(Some(cursor.pc), load).or_else(at_syscall)
        })
    }

    fn signal_slot(register: Register) -> Option<i32> {
        SIGNAL_SLOTS.get(usize::from(register.0)).map(|&slot| slot.into())
    }
}
