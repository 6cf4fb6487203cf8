// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps that find a thread's block of an object's thread-local variables.

use runwind_elf::{Architecture, Elf, ThreadBlock};
use runwind_steps::{Expression, Routine, Variable};

/// A descriptor's argument is either a distance from the thread pointer that is less, or a pointer.
const MOST_DISTANCE: u64 = 1 << 21;

pub(crate) struct ThreadLocalBlock {
    block: ThreadBlock,
    /// Where the pointer to the thread's vector of blocks is, from the thread pointer.
    vector: u64,
    /// glibc has two words for each block, and musl one.
    vector_stride: u64,
}

impl ThreadLocalBlock {
    pub(crate) fn of(elf: &Elf) -> Option<Self> {
        let is_glibc = elf.may_export(b"GLIBC_2");
        let vector = match elf.architecture()? {
            Architecture::Arm64 if is_glibc => 0,
            Architecture::Arm64 => -8i64 as u64,
            _ => 8,
        };
        let vector_stride = if is_glibc { 16 } else { 8 };
        Some(Self { block: elf.thread_locals()?.block, vector, vector_stride })
    }

    /// A thread that has not used a library that was opened late has no block, and gets a wrong one.
    pub(crate) fn find(&self, steps: &mut Routine, block: Variable) {
        let slot_word = |slot: u64| Expression::here().word(slot);
        let of_module = |module: Expression| {
            (Expression::thread_pointer().word(self.vector) + module * self.vector_stride)
                .word(0)
                .or_zero()
        };
        match self.block {
            ThreadBlock::Fixed(distance) => {
                steps.set(block, Expression::thread_pointer().plus(distance))
            }
            ThreadBlock::Module { slot } => steps.set(block, of_module(slot_word(slot))),
            ThreadBlock::Distance { slot, offset } => {
                steps.set(block, Expression::thread_pointer() + slot_word(slot) - offset)
            }
            ThreadBlock::Descriptor { slot, offset } => {
                let argument = slot_word(slot.wrapping_add(8));
                steps.set(block, Expression::thread_pointer() + argument.clone() - offset);
                steps.unless(
                    (argument.clone() + MOST_DISTANCE).is_below(2 * MOST_DISTANCE),
                    |steps| steps.set(block, of_module(argument.word(0))),
                );
            }
        }
    }
}
