// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A thread's next stack mostly starts as its last one did, and comparing is cheaper than hashing.

use std::iter::zip;

use crate::{PackedFrame, StackId};

/// So many frames are compared without a branch.
const STEP: usize = 4;

/// User frames from the root, and the stack that ends at each.
#[derive(Clone, Default)]
pub(super) struct LastStack {
    pub(super) frames: Vec<PackedFrame>,
    pub(super) stacks: Vec<StackId>,
}

impl LastStack {
    #[inline]
    pub(super) fn truncate(&mut self, depth: usize) {
        self.frames.truncate(depth);
        self.stacks.truncate(depth);
    }

    /// How many of its outermost frames `frames` has too, which starts with the innermost.
    #[inline(never)]
    pub(super) fn shared_with(&self, frames: &[PackedFrame]) -> usize {
        let steps =
            zip(self.frames.as_chunks::<STEP>().0, frames.as_rchunks::<STEP>().1.iter().rev());
        let is_same = |&(old, new): &(&[PackedFrame; STEP], &[PackedFrame; STEP])| {
            (0..STEP).fold(true, |is_same, index| is_same & (old[index] == new[STEP - 1 - index]))
        };
        let depth = STEP * steps.take_while(is_same).count();
        let rest = zip(&self.frames[depth..], frames[..frames.len() - depth].iter().rev());
        depth + rest.take_while(|(old, new)| old == new).count()
    }
}
