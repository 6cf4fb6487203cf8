// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread-local pointer to the running fiber. It stays set while the thread is without the GVL.
//!
//! A stripped object does not say which of its few thread-local words that is, so each is tried.

use std::ops::Range;

use runwind_elf::{Architecture, Elf, ThreadBlock};
use runwind_steps::{Expression, Label, Routine, Variable};

use super::layout::{fiber, frame, Version};

/// No larger block is searched.
const MOST_SEARCHED_BYTES: u64 = 2 << 10;
/// No fiber's stack has more words.
const MOST_STACK_WORDS: u64 = 1 << 30;
/// The first frame of a fiber has next to nothing on the stack.
const MOST_ROOT_BYTES: u64 = 256;
/// A descriptor's argument is either a distance from the thread pointer that is less, or a pointer.
const MOST_DISTANCE: u64 = 1 << 21;

pub(super) struct Context {
    block: ThreadBlock,
    /// The words of the block that it may be.
    offsets: Range<u64>,
    /// Where the pointer to the thread's vector of blocks is, from the thread pointer.
    vector: u64,
    /// glibc has two words for each block, and musl one.
    vector_stride: u64,
}

impl Context {
    pub(super) fn of(elf: &Elf) -> Option<Self> {
        let locals = elf.thread_locals()?;
        let offsets = match elf.thread_local_offset(b"ruby_current_ec") {
            Some(offset) => offset..offset.checked_add(8)?,
            None => 0..Some(locals.size).filter(|&size| size <= MOST_SEARCHED_BYTES)?,
        };
        let is_glibc = elf.may_export(b"GLIBC_2");
        let vector = match elf.architecture()? {
            Architecture::Arm64 if is_glibc => 0,
            Architecture::Arm64 => -8i64 as u64,
            _ => 8,
        };
        Some(Self {
            block: locals.block,
            offsets,
            vector,
            vector_stride: if is_glibc { 16 } else { 8 },
        })
    }

    /// Sets the `innermost` frame and the `root`, which is a dummy, or jumps to `none`.
    pub(super) fn find_frames(
        &self,
        steps: &mut Routine,
        version: Version,
        [innermost, root]: [Variable; 2],
        none: Label,
    ) {
        let [block, offset, context] = steps.variables();
        let [found] = steps.labels();
        self.find_block(steps, block);
        let accept = |steps: &mut Routine| {
            let [wrong] = steps.labels();
            let (stack, words) = (context.word(fiber::STACK), context.word(fiber::STACK_WORDS));
            steps.set(context, (block.get() + offset).word(0).or_zero());
            steps.jump_unless(context, wrong);
            steps.jump_unless((words.clone() - 1).is_below(MOST_STACK_WORDS).or_zero(), wrong);
            steps.set(root, stack.clone() + words * 8 - version.frame_size());
            steps
                .jump_if((root.word(frame::SP) - stack).is_below(MOST_ROOT_BYTES).or_zero(), found);
            steps.place(wrong);
        };
        let Range { start, end } = self.offsets;
        if end - start > 8 {
            steps.set(offset, Expression::constant(0).recall());
            steps.when(offset.get().is_below(end), accept);
            steps.set(offset, 0);
            steps.repeat_while(offset.get().is_below(end), |steps| {
                steps.remember(0, offset);
                accept(steps);
                steps.set(offset, offset.get() + 8);
            });
        } else {
            steps.set(offset, start);
            accept(steps);
        }
        steps.jump(none);
        steps.place(found);
        steps.set(innermost, context.word(fiber::FRAME));
        steps.require((root.get() - innermost).is_below(context.word(fiber::STACK_WORDS) * 8));
    }

    /// A thread that has not used a library that was opened late has no block, and gets a wrong one.
    fn find_block(&self, steps: &mut Routine, block: Variable) {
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
