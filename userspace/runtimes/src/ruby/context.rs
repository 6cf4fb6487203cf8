// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread-local pointer to the running fiber. It stays set while the thread is without the GVL.
//!
//! A stripped object does not say which of its few thread-local words that is, so each is tried.

use std::ops::Range;

use runwind_elf::Elf;
use runwind_steps::{Expression, Label, Routine, Variable};

use super::layout::{fiber, frame, Version};
use crate::thread_block::ThreadLocalBlock;

/// No larger block is searched.
const MOST_SEARCHED_BYTES: u64 = 2 << 10;
/// No fiber's stack has more words.
const MOST_STACK_WORDS: u64 = 1 << 30;
/// The first frame of a fiber has next to nothing on the stack.
const MOST_ROOT_BYTES: u64 = 256;

pub(super) struct Context {
    block: ThreadLocalBlock,
    /// The words of the block that it may be.
    offsets: Range<u64>,
}

impl Context {
    pub(super) fn of(elf: &Elf) -> Option<Self> {
        let locals = elf.thread_locals()?;
        let offsets = match elf.thread_local_offset(b"ruby_current_ec") {
            Some(offset) => offset..offset.checked_add(8)?,
            None => 0..Some(locals.size).filter(|&size| size <= MOST_SEARCHED_BYTES)?,
        };
        Some(Self { block: ThreadLocalBlock::of(elf)?, offsets })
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
        self.block.find(steps, block);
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
}
