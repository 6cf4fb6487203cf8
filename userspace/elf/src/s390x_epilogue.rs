// SPDX-License-Identifier: GPL-2.0 OR MIT

//! LLVM writes no CFI for an epilogue on s390x, so its rules are wrong once SP is restored.

use std::ops::Range;

/// The most instructions that a compiler is taken to put between the restore and the way out.
const TAIL_LIMIT: usize = 6;

/// The most bytes that [`s390x_epilogue_tail`] looks at.
pub const S390X_EPILOGUE_SIZE: usize = 6 * (TAIL_LIMIT + 1);

/// The size of the s390x instruction that starts with this byte.
pub(crate) fn instruction_size(opcode: u8) -> usize {
    [2, 4, 4, 6][usize::from(opcode >> 6)]
}

/// If the first instruction of `code` gives up its function's frame: where those are that follow it,
/// up to the first branch. The rule there is that of a function's first instruction.
pub fn s390x_epilogue_tail(code: &[u8]) -> Option<Range<usize>> {
    match *code {
        // lmg %rN, %r15, ...
        [0xeb, registers, _, _, _, 0x04, ..] if registers & 15 == 15 => {
            let mut end = 6;
            for _ in 0..TAIL_LIMIT {
                let &[opcode, operands] = code.get(end..)?.first_chunk()?;
                end += instruction_size(opcode);
                if is_branch(opcode, operands) {
                    return (end <= code.len()).then_some(6..end);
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

/// BCR and BC with a mask, BRC and BRCL.
fn is_branch(opcode: u8, operands: u8) -> bool {
    match opcode {
        0x07 | 0x47 => operands >> 4 != 0,
        0xa7 | 0xc0 => operands & 15 == 4,
        _ => false,
    }
}

/// The tails of all epilogues in `code`, which starts with an instruction.
pub(crate) fn tails(code: &[u8]) -> Vec<Range<usize>> {
    let (mut tails, mut at) = (Vec::new(), 0);
    while let Some(&opcode) = code.get(at) {
        match s390x_epilogue_tail(&code[at..]) {
            Some(tail) => {
                tails.push(at + tail.start..at + tail.end);
                at += tail.end;
            }
            None => at += instruction_size(opcode),
        }
    }
    tails
}
