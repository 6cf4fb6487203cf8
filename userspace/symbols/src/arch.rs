// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How functions and PLT stubs begin, on each architecture.

use runwind_elf::{Architecture, Blob, Elf};
use runwind_instructions::{decode, Effect, Mode};

const BTI_C: u32 = 0xd503_245f;

/// Whether `code` is an instruction that compilers put only at the start of a function.
pub(crate) fn is_function_entry(mode: Mode, code: [u8; 4]) -> bool {
    match mode {
        // `paciasp`, `pacibsp` or `bti c`; `stp x29, x30, [sp, #-N]!`.
        Mode::Arm64 => {
            let word = u32::from_le_bytes(code);
            matches!(word, 0xd503_233f | 0xd503_237f | BTI_C) || word & 0xffe0_7fff == 0xa9a0_7bfd
        }
        // `stmg %rN, %r15, OFFSET(%r15)`.
        Mode::S390x => code[0] == 0xeb && code[1] & 0xf == 0xf && code[2] >> 4 == 0xf,
        // `endbr`; `push %rbp` and `mov %rsp, %rbp`.
        _ => matches!(code, [0xf3, 0x0f, 0x1e, 0xfa | 0xfb] | [0x55, 0x48, 0x89, 0xe5]),
    }
}

/// The start of each stub in a PLT section of `elf`, and the GOT slot that it jumps through.
pub(crate) fn plt_stubs(elf: &Elf, section: &Blob) -> Vec<(u64, u64)> {
    let scan = |alignment: usize, slot_of: &dyn Fn(&[u8], u64) -> Option<u64>| {
        let offsets = (0..section.bytes.len()).step_by(alignment);
        let stubs = offsets.filter_map(|offset| {
            let start = section.address.wrapping_add(offset as u64);
            Some((start, slot_of(&section.bytes[offset..], start)?))
        });
        stubs.collect()
    };
    match elf.architecture() {
        Some(Architecture::X86_64) => scan(8, &|code, start| x86_slot(code, start, None)),
        Some(Architecture::I386) => {
            let got = [".got.plt", ".got"].into_iter().find_map(|name| elf.section(name).ok()?);
            let got = got.map_or(0, |got| got.address);
            scan(8, &|code, start| x86_slot(code, start, Some(got)))
        }
        Some(Architecture::Arm64) => scan(4, &arm64_slot),
        Some(Architecture::S390x) => scan(16, &s390x_slot),
        None => Vec::new(),
    }
}

/// `jmp *SLOT`, after any `endbr`, mold's load of an index, and `bnd`. 32-bit code has the address
/// of its `got` in `%ebx`. The bytes are matched, as `code` may begin within an instruction.
fn x86_slot(code: &[u8], start: u64, got: Option<u64>) -> Option<u64> {
    const LONGEST_PREFIX: usize = 11;
    let mut rest = code;
    while let [0xf3, 0x0f, 0x1e, 0xfa | 0xfb, after @ ..]
    | [0x41, 0xbb, _, _, _, _, after @ ..]
    | [0xb9, _, _, _, _, after @ ..]
    | [0xf2, after @ ..] = rest
    {
        if code.len() - after.len() > LONGEST_PREFIX {
            return None;
        }
        rest = after;
    }
    let [0xff, mod_rm, a, b, c, d, ref after @ ..] = *rest else { return None };
    let displacement = i32::from_le_bytes([a, b, c, d]);
    let base = match (mod_rm, got) {
        (0x25, None) => start.wrapping_add((code.len() - after.len()) as u64),
        (0x25, Some(_)) => return Some((displacement as u32).into()),
        (0xa3, Some(got)) => got,
        _ => return None,
    };
    Some(base.wrapping_add_signed(displacement.into()))
}

/// `adrp x16, PAGE` and `ldr x17, [x16, #OFFSET]`, after any `bti c`.
fn arm64_slot(code: &[u8], start: u64) -> Option<u64> {
    let first = if code.starts_with(&BTI_C.to_le_bytes()) { 4 } else { 0 };
    let at =
        |offset| decode(Mode::Arm64, code.get(offset..)?, start.wrapping_add(offset as u64)).ok();
    let [Effect::OwnAddress(16, page)] = at(first)?.effects[..] else { return None };
    let [Effect::Load(17, (16, offset))] = at(first + 4)?.effects[..] else { return None };
    Some(page.wrapping_add_signed(offset))
}

/// `larl %r1, SLOT`.
fn s390x_slot(code: &[u8], start: u64) -> Option<u64> {
    let larl = decode(Mode::S390x, code, start).ok()?;
    let [Effect::OwnAddress(1, slot)] = larl.effects[..] else { return None };
    Some(slot)
}
