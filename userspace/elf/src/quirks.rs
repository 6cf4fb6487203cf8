// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The places where glibc, libgcc, gcc, LLVM and Go have unwind data that is wrong or missing.
//!
//! The converter leaves a hole at each, unless it is said to do better, and the hand-off finds the
//! true rule. Retpolines and signal trampolines are the core's, since the module meets them too.

use std::ops::Range;

use runwind_core::arch::Architecture;
use runwind_instructions::{decode, s390x, Class, Mode};

use crate::Elf;

/// glibc: `swapcontext` has no CFI for its switch of stacks.
pub(crate) const SWAPCONTEXT: &[u8] = b"swapcontext";

/// glibc: lazy binding on arm64 leaves the PLT's push out of its CFA. Its return address is then
/// saved at or above the CFA, in the last word that the caller did not own.
#[inline]
pub fn cfa_omits_plt_push(architecture: Architecture, ra_slot: i64) -> bool {
    architecture == Architecture::Arm64 && ra_slot >= 0
}

/// glibc: `longjmp` and `setcontext` on arm64 call their argument the CFA, which is no stack.
#[inline]
pub fn cfa_is_jump_buffer(architecture: Architecture, cfa_register: u16) -> bool {
    architecture == Architecture::Arm64 && cfa_register == 0
}

/// glibc: assembly on arm64 says what a function finds on the stack only after this `bti c`.
pub const ARM64_LANDING_PAD: [u8; 4] = 0xd503_245f_u32.to_le_bytes();

/// glibc: `longjmp` on s390x has no CFI for its last instructions, `lgr %r15, %r5; br %r4`.
pub const S390X_LONGJMP: [u8; 6] = [0xb9, 0x04, 0x00, 0xf5, 0x07, 0xf4];

/// glibc and Boost.Context: how the code begins that `makecontext` or `make_fcontext` plants as a
/// return address, with no call before it.
pub fn context_exits(architecture: Architecture) -> &'static [&'static [u8]] {
    match architecture {
        Architecture::X86_64 => &[
            // mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi
            &[0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff],
            // The jump to the fibre comes first: push %rbp; jmp *%rbx; xor %rdi, %rdi; call _exit
            &[0x55, 0xff, 0xe3, 0x48, 0x31, 0xff, 0xe8],
            // There is an endbr64 before the xor.
            &[0x55, 0xff, 0xe3, 0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x31, 0xff, 0xe8],
        ],
        // lea (%esp,%ebx,4), %esp; cmpl $0, (%esp)
        Architecture::I386 => &[&[0x8d, 0x24, 0x9c, 0x83, 0x3c, 0x24, 0x00]],
        Architecture::Arm64 | Architecture::S390x => &[],
    }
}

/// OCaml: while it calls C that allocates nothing, its CFA is on a fibre, and counts from this register.
#[inline]
pub fn cfa_may_be_on_fibre(architecture: Architecture, cfa_register: u16) -> bool {
    architecture == Architecture::X86_64 && cfa_register == 3
}

/// musl: the entry code on x86-64 has no CFI, and ends with the call after this `and $N, %rsp`.
pub(crate) fn precedes_last_call(architecture: Architecture, code: &[u8]) -> bool {
    architecture == Architecture::X86_64 && matches!(code, [0x48, 0x81 | 0x83, 0xe4, ..])
}

/// libgcc: a function that ends in `__builtin_eh_return` overwrites its saved registers with those
/// of an exception's handler. No other function saves these, in which the handler gets the exception.
#[inline]
pub fn exception_registers(architecture: Architecture) -> &'static [u16] {
    match architecture {
        Architecture::X86_64 => &[0, 1],
        Architecture::I386 => &[0, 2],
        Architecture::Arm64 => &[0],
        // There they are callee-saved.
        Architecture::S390x => &[],
    }
}

/// libgcc: such a function ends with `mov %ecx, %esp; pop %ecx; jmp *%ecx` on x86. With a prefix,
/// that is the 64-bit form too.
pub const X86_HANDLER_JUMP: [u8; 5] = [0x89, 0xcc, 0x59, 0xff, 0xe1];

/// libgcc: such a function ends with `cbz xA; add sp, sp, xB; br xC` on arm64.
pub fn is_arm64_handler_jump(code: &[u8; 12]) -> bool {
    const FORMS: [(u32, u32); 3] =
        [(0xff00_0000, 0xb400_0000), (0xffe0_ffff, 0x8b20_63ff), (0xffff_fc1f, 0xd61f_0000)];
    let words = code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    words.zip(FORMS).all(|(word, (mask, value))| word & mask == value)
}

/// glibc and libgcc: whether the s390x function `code` is `longjmp`, or ends in
/// `__builtin_eh_return`. Its CFI gives no sign of either.
pub(crate) fn s390x_switches_context(code: &[u8]) -> bool {
    let mut forms = (0..code.len()).step_by(2).filter_map(|at| code[at..].first_chunk::<6>());
    let stores = forms.clone().filter(|form| matches!(form, [0xe3, _, _, _, 0, 0x24]));
    // The base register, and the low bits of the displacement.
    let place = |form: &[u8; 6]| u16::from_be_bytes([form[2], form[3]]);
    forms.any(|form| match *form {
        S390X_LONGJMP => true,
        // An `stg` puts the handler's address where this `lmg %r6, %r15` will load r14 from.
        [0xeb, 0x6f, _, _, 0, 0x04] => stores
            .clone()
            .any(|store| store[1] & 15 == 0 && place(store) == place(form).wrapping_add(64)),
        _ => false,
    })
}

/// gcc: a realigned frame's epilogue goes on finding FP through FP after it has popped that.
#[inline]
pub(crate) fn fp_slot_is_stale(fp: u16, slot_base: u16, cfa_base: Option<u16>) -> bool {
    slot_base == fp && cfa_base != Some(fp)
}

/// gcc: an SVE frame gives a slot by an expression from SP, and keeps it when SP moves on. This
/// is the slot's true address, by the CFA's expressions `now` and when the slot was `given`.
pub fn moved_sve_slot<'a>(
    slot: &[u8],
    now: &[u8],
    given: impl FnOnce() -> Option<&'a [u8]>,
) -> Option<Vec<u8>> {
    use gimli::{DW_OP_breg31, DW_OP_minus, DW_OP_plus};
    let is_from_sp = |code: &[u8]| code.starts_with(&[DW_OP_breg31.0]);
    if !is_from_sp(slot) || !is_from_sp(now) {
        return None;
    }
    let given = given().filter(|&given| given != now && is_from_sp(given))?;
    Some([slot, now, &[DW_OP_plus.0], given, &[DW_OP_minus.0]].concat())
}

/// The most instructions that a compiler is taken to put between restoring SP and leaving.
const TAIL_LIMIT: usize = 6;

/// The most bytes that [`s390x_epilogue_tail`] looks at.
pub const S390X_EPILOGUE_SIZE: usize = 6 * (TAIL_LIMIT + 1);

/// LLVM: an epilogue on s390x has no CFI. If the first instruction of `code` gives up its frame,
/// this is where those are that follow it, up to the first branch. The converter and the hand-off
/// both give them the rule of a function's first instruction.
#[inline]
pub fn s390x_epilogue_tail(code: &[u8]) -> Option<Range<usize>> {
    match *code {
        // lmg %rN, %r15, ...
        [0xeb, registers, _, _, _, 0x04, ..] if registers & 15 == 15 => {
            let mut end = 6;
            for _ in 0..TAIL_LIMIT {
                let instruction = decode(Mode::S390x, &code[end..], 0).ok()?;
                end += usize::from(instruction.length);
                if instruction.target.is_some() && instruction.class != Class::Call {
                    return Some(6..end);
                }
            }
            None
        }
        // aghi or agfi %r15 by a positive number, and then br %r14 or jg
        [0xa7, 0xfb, 0..0x80, _, 0x07, 0xfe, ..] => Some(4..6),
        [0xa7, 0xfb, 0..0x80, _, 0xc0, 0xf4, _, _, _, _, ..] => Some(4..10),
        [0xc2, 0xf8, 0..0x80, _, _, _, 0x07, 0xfe, ..] => Some(6..8),
        _ => None,
    }
}

/// The tails of all epilogues in `code`, which starts with an instruction.
pub(crate) fn s390x_epilogue_tails(code: &[u8]) -> Vec<Range<usize>> {
    let (mut tails, mut at) = (Vec::new(), 0);
    while let Some(&opcode) = code.get(at) {
        match s390x_epilogue_tail(&code[at..]) {
            Some(tail) => {
                tails.push(at + tail.start..at + tail.end);
                at += tail.end;
            }
            None => at += s390x::length(opcode),
        }
    }
    tails
}

/// Whether the quirks of `architecture` show only in the instructions, so that a table depends on
/// those.
#[inline]
pub(crate) fn are_found_in_code(architecture: Architecture) -> bool {
    architecture == Architecture::S390x
}

/// Go: its linker writes `.debug_frame` from the frame sizes alone. That ignores the switches of
/// stack, and gives plausible frames beyond them. Go's function table is used in its place.
pub(crate) fn has_go_debug_frame(elf: &Elf) -> bool {
    elf.has_section(".go.buildinfo")
}
