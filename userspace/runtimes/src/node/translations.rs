// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The frames at each call of Maglev's code, from what the deoptimiser would rebuild there.
//!
//! Node 24's Maglev writes no table of positions. Later ones do, but may give a call the place of its loop.

use super::positions::first_number;

/// A translation begins with three numbers. The first is the distance back to the one that it repeats.
const BEGIN_OPERANDS: usize = 3;
/// The first opcodes begin a frame of bytecode.
const BYTECODE_FRAMES: u8 = 2;
/// Where the table of safepoints has its length, the sizes of its fields, and its entries.
const LENGTH: usize = 4;
const SIZES: usize = 8;
const ENTRIES: usize = 16;
/// An exit's data is three small integers, the second of which says where its translation is.
const EXIT_BYTES: usize = 24;
const TRANSLATION: usize = 12;
/// No code has more instructions in all its translations, with the repeated ones.
const MOST_INSTRUCTIONS: usize = 1 << 22;

/// A frame of bytecode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BytecodeFrame {
    pub(super) offset: u32,
    /// The indices of its function among the literals, and of its bytecode among the protected ones.
    pub(super) function: u64,
    pub(super) bytecode: usize,
}

pub(super) struct Translations<'a> {
    /// Those of each opcode. The last one repeats some of an earlier translation's instructions.
    pub(super) operand_counts: &'a [u32],
    pub(super) safepoints: &'a [u8],
    pub(super) exits: &'a [u8],
    pub(super) bytes: &'a [u8],
}

#[derive(Clone, Copy)]
enum Instruction {
    Frame(BytecodeFrame),
    Repeat(usize),
    Other,
}

fn field(bytes: &[u8], offset: usize, size: usize) -> Option<usize> {
    let bytes = bytes.get(offset..)?.get(..size)?;
    Some(bytes.iter().rev().fold(0, |high, &low| high << 8 | usize::from(low)))
}

impl Translations<'_> {
    /// Each offset that a call returns to, which is its exit once the code is invalid, and the frames there
    /// from the outermost on.
    pub(super) fn calls(&self) -> Vec<(u32, Vec<BytecodeFrame>)> {
        let mut left = MOST_INSTRUCTIONS;
        let call = |(offset, exit): (usize, usize)| {
            let start = field(self.exits, exit.checked_mul(EXIT_BYTES)? + TRANSLATION, 4)?;
            Some((offset as u32, self.frames(start, &mut left)?))
        };
        self.exits_of_calls().unwrap_or_default().into_iter().filter_map(call).collect()
    }

    /// Both offsets of each safepoint that has an exit, with the index of that.
    fn exits_of_calls(&self) -> Option<Vec<(usize, usize)>> {
        let (length, sizes) =
            (field(self.safepoints, LENGTH, 4)?, field(self.safepoints, SIZES, 4)?);
        let [registers, pc, index] = [1, 4, 7].map(|shift| sizes >> shift & 7);
        // An entry has its offset, its exit's index and offset plus 1, and then its spilled registers.
        let entries = self.safepoints.get(ENTRIES..)?.chunks_exact(2 * pc + index + 1 + registers);
        let exit = |entry| {
            let [exit, offset] = [field(entry, pc, index)?, field(entry, pc + index, pc)?]
                .map(|at| at.checked_sub(1));
            Some([(field(entry, 0, pc)?, exit?), (offset?, exit?)])
        };
        (sizes & 1 != 0).then(|| entries.take(length).filter_map(exit).flatten().collect())
    }

    fn frames(&self, start: usize, left: &mut usize) -> Option<Vec<BytecodeFrame>> {
        let (distance, own) = self.translation(start, left)?;
        let basis = if distance == 0 {
            Vec::new()
        } else {
            self.translation(start.checked_sub(distance)?, left)?.1
        };
        let (mut frames, mut index) = (Vec::new(), 0usize);
        for instruction in &own {
            let meant = match *instruction {
                Instruction::Repeat(count) => basis.get(index..)?.get(..count)?,
                _ => std::slice::from_ref(instruction),
            };
            index += meant.len();
            frames.extend(meant.iter().filter_map(|instruction| match instruction {
                Instruction::Frame(frame) => Some(*frame),
                _ => None,
            }));
        }
        Some(frames)
    }

    /// The distance and the instructions of the translation at `start`, which ends where the next begins.
    fn translation(&self, start: usize, left: &mut usize) -> Option<(usize, Vec<Instruction>)> {
        let (&begin, mut rest) = self.bytes.get(start..)?.split_first()?;
        let [distance, ..] = operands(&mut rest, BEGIN_OPERANDS)?;
        let (count, mut instructions) = (self.operand_counts.len(), Vec::new());
        while let Some(&opcode) =
            rest.split_off_first().filter(|&&opcode| !self.is_begin(opcode, begin))
        {
            *left = left.checked_sub(1)?;
            let Some(&operand_count) = self.operand_counts.get(usize::from(opcode)) else {
                instructions.push(Instruction::Repeat(usize::from(opcode) - count));
                continue;
            };
            // The lowest bit is a sign.
            let [first, second, third] = operands(&mut rest, operand_count as usize)?;
            instructions.push(match opcode {
                ..BYTECODE_FRAMES => Instruction::Frame(BytecodeFrame {
                    offset: if first & 1 == 0 { (first >> 1) as u32 } else { 0 },
                    function: second >> 1,
                    bytecode: (third >> 1) as usize,
                }),
                _ if usize::from(opcode) + 1 == count => Instruction::Repeat(first as usize),
                _ => Instruction::Other,
            });
        }
        Some((distance as usize, instructions))
    }

    /// Two neighbouring opcodes begin a translation, and no other neighbour of theirs has as many operands.
    fn is_begin(&self, opcode: u8, known: u8) -> bool {
        opcode.abs_diff(known) <= 1
            && self.operand_counts.get(usize::from(opcode)) == Some(&(BEGIN_OPERANDS as u32))
    }
}

/// Takes `count` numbers from `bytes`, and returns the first three.
fn operands(bytes: &mut &[u8], count: usize) -> Option<[u64; 3]> {
    let mut first = [0; 3];
    for index in 0..count {
        let number = first_number(bytes)?;
        if let Some(slot) = first.get_mut(index) {
            *slot = number;
        }
    }
    Some(first)
}
