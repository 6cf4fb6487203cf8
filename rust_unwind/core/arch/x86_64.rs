// SPDX-License-Identifier: GPL-2.0 OR MIT

//! x86-64.

use super::super::address::{Address, CodeAddress};
use super::super::rule::{Base, Recovery, Register, Rule};
use super::super::sframe::Abi;
use super::super::step::{Context, Cursor, Memory};
use super::{code_at, Arch, Architecture, Convention, Correction, Interruption, SignalFrame};

pub(super) const CONVENTION: Convention = Convention {
    name: "x86-64",
    elf_machine: 62,
    compat: Some(Architecture::I386),
    word: 8,
    is_big_endian: false,
    general_registers: 16,
    sp: 7,
    fp: 6,
    link: None,
    pc: 16,
    sp_off: 0,
    red_zone: 128,
    callee_saved: &[3, 6, 12, 13, 14, 15],
    arguments: &[5, 4, 1, 2, 8, 9],
    result: 0,
    first_thread_locals: -256..0,
    go_g: Some(14),
};

/// The System V ABI for x86-64.
#[derive(Clone, Copy, Debug)]
pub struct X86_64;

/// The two ways to load rt_sigreturn's number: `mov $15, %rax` and `mov $15, %eax`.
const LOADS: [&[u8]; 2] = [&[0x48, 0xc7, 0xc0, 15, 0, 0, 0], &[0xb8, 15, 0, 0, 0]];
const SYSCALL: [u8; 2] = [0x0f, 0x05];
const CALL: u8 = 0xe8;
const RETURN: u8 = 0xc3;
const PUSH_FP: u8 = 0x55;
/// The two ways to spell `mov %rsp, %rbp`.
const SET_FP: [[u8; 3]; 2] = [[0x48, 0x89, 0xe5], [0x48, 0x8b, 0xec]];
/// `pause; lfence`, where a retpoline holds the speculation that follows its own call.
const SPECULATION_TRAP: [u8; 5] = [0xf3, 0x90, 0x0f, 0xae, 0xe8];
/// `lea 8(%rsp), %rsp`, by which a return thunk drops the return address of that call.
const DROP_WORD: [u8; 5] = [0x48, 0x8d, 0x64, 0x24, 0x08];
/// The first half of the no-op that the kernel turns into a call for a uprobe.
const LONG_NO_OP: [u8; 5] = [0x66, 0x2e, 0x0f, 0x1f, 0x84];

/// Offsets in `ucontext_t`, by DWARF number: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8-r15, rip.
const SIGNAL_SLOTS: [u8; 17] =
    [144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96, 168];

/// Whether `code` is `mov %REGISTER, (%rsp)`.
fn replaces_return_address(code: [u8; 4]) -> bool {
    matches!(code, [0x48 | 0x4c, 0x89, operands, 0x24] if operands & 0xc7 == 0x04)
}

/// Whether `code` ends with a direct call, or with one through a register or memory.
fn ends_with_call(code: [u8; 8]) -> bool {
    // ModRM has 2 in its middle field, and its other bits say how long the instruction is.
    let is_indirect = |(length, start): (u8, &[u8])| {
        let (operand, base) = match *start {
            [0xff, operand, sib, ..] => (operand, sib & 7),
            _ => return false,
        };
        operand & 0x38 == 0x10
            && length
                == match (operand >> 6, operand & 7) {
                    (0, 4) if base == 5 => 7,
                    (0, 4) => 3,
                    (0, 5) => 6,
                    (1, 4) => 4,
                    (1, _) => 3,
                    (2, 4) => 7,
                    (2, _) => 6,
                    _ => 2,
                }
    };
    let [_, a, b, c, d, e, f, g] = code;
    c == CALL || (2..=7).rev().zip([a, b, c, d, e, f, g, 0].windows(3)).any(is_indirect)
}

#[cold]
fn sigreturn_around(pc: CodeAddress, memory: &impl Memory) -> Option<SignalFrame> {
    let starts_back = |distance: usize, load: &[u8]| {
        let mut buffer = [0; 9];
        let code = buffer.get_mut(..load.len().saturating_add(SYSCALL.len()))?;
        memory.read(Address(pc.value().checked_sub(distance as u64)?), code).ok()?;
        (code.strip_prefix(load)? == SYSCALL).then_some(SignalFrame::AtSp(0))
    };
    LOADS.iter().find_map(|load| match starts_back(0, load) {
        None if pc.is_instruction() => starts_back(load.len(), load),
        frame => frame,
    })
}

impl X86_64 {
    /// `lea -128(%rsp), %rsp`. With a call after it, the kernel puts it over a probed no-op.
    pub const SKIP_RED_ZONE: [u8; 5] = [0x48, 0x8d, 0x64, 0x24, 0x80];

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
    const CONVENTION: &'static Convention = &CONVENTION;
    // The ABI asks for 16 bytes, but compilers skip that for calls within a file.
    const SP_ALIGNMENT_MASK: u64 = 7;
    const CHAIN_RECORD_SIZE: u64 = 16;

    #[inline(always)]
    fn guess_caller(cursor: &Cursor, memory: &impl Memory) -> Option<Cursor> {
        cursor.leave_record::<Self>(memory)
    }

    #[inline(always)]
    fn interruption(cursor: &Cursor, memory: &impl Memory) -> Option<Interruption> {
        let code: [u8; 4] = code_at(cursor.pc, 0, memory)?;
        let pushed = match code {
            [RETURN, ..] => 0,
            [PUSH_FP, rest @ ..] if SET_FP.contains(&rest) => 0,
            [first @ .., _] if SET_FP.contains(&first) => {
                (Some(memory.word(cursor.sp).ok()?) == cursor.fp).then_some(8)?
            }
            _ => return (cursor.fp? >= cursor.sp.0).then_some(Interruption::Elsewhere),
        };
        let slot = cursor.sp.offset(pushed)?;
        let (pc, sp) =
            (Address(memory.word(slot).ok()?), cursor.caller_sp::<Self>(slot.offset(8)?).ok()?);
        let caller = Cursor { pc, sp, fp: cursor.fp, context: Context::Called };
        // A `ret` may be a jump to what was pushed for it.
        ends_with_call(code_at(pc, -8, memory)?).then_some(Interruption::AtEdge(caller))
    }

    /// Some runtimes push return addresses by hand. What is left in registers by a call or a system
    /// call is the start of a function, or the instruction after `syscall`.
    #[inline(never)]
    fn may_be_return_address(address: Address, memory: &impl Memory) -> bool {
        let Some(before) = code_at(address, -8, memory) else { return true };
        if before.ends_with(&SYSCALL) {
            return false;
        }
        let is_prologue = || matches!(code_at(address, 0, memory), Some([PUSH_FP, a, b, c]) if SET_FP.contains(&[a, b, c]));
        ends_with_call(before) || !(address.0 & 15 == 0 || is_prologue())
    }

    /// A retpoline jumps by calling itself, replacing that return address, and returning. No
    /// compiler's CFI is right at all three steps.
    fn correction(pc: Address, memory: &impl Memory) -> Option<Correction> {
        let size = match code_at(pc, 0, memory)? {
            [CALL] if code_at(pc, 5, memory)? == SPECULATION_TRAP => {
                return Some(Correction::FrameSize(8));
            }
            [CALL] if code_at(pc, -5, memory)? == Self::SKIP_RED_ZONE => {
                return Some(Correction::Unknown);
            }
            // The file has this no-op where the process has that call, so no rule may be cached.
            [0] if code_at(pc, -5, memory)? == LONG_NO_OP => return Some(Correction::Unknown),
            [RETURN] if replaces_return_address(code_at(pc, -4, memory)?) => 16,
            [RETURN] if code_at(pc, -5, memory)? == DROP_WORD => 8,
            [0x48 | 0x4c] => match code_at(pc, 0, memory)? {
                [a, b, c, d, RETURN, _] if replaces_return_address([a, b, c, d]) => 16,
                [first @ .., RETURN] if first == DROP_WORD => 16,
                _ => return None,
            },
            _ => return None,
        };
        // The trap is 7 to 12 bytes back in gcc's, and up to 20 where there is padding.
        let mut places = (-20..=-7).rev().map_while(|offset| code_at(pc, offset, memory));
        places.any(|code| code == SPECULATION_TRAP).then_some(Correction::FrameSize(size))
    }

    #[inline(always)]
    fn signal_trampoline(pc: CodeAddress, memory: &impl Memory) -> Option<SignalFrame> {
        // One read rules out nearly every frame.
        let first: [u8; 2] = code_at(Address(pc.value()), 0, memory)?;
        if first != SYSCALL && !LOADS.iter().any(|load| load.starts_with(&first)) {
            return None;
        }
        sigreturn_around(pc, memory)
    }

    fn signal_slot(register: Register) -> Option<i32> {
        SIGNAL_SLOTS.get(usize::from(register.0)).map(|&slot| slot.into())
    }
}
