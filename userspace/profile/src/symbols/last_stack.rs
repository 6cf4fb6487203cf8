// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A thread's next stack mostly starts as its last one did, and comparing is cheaper than hashing.

use crate::{PackedFrame, StackId};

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
}
