// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A thread's next stack mostly starts as its last one did, and comparing is cheaper than hashing.

use runwind_core::trace::shared_depth;

use crate::{PackedFrame, RawSample, StackId};

/// User frames from the root, and the stack that ends at each.
#[derive(Clone, Default)]
pub(super) struct LastStack {
    pub(super) frames: Vec<PackedFrame>,
    pub(super) stacks: Vec<StackId>,
    /// The trace whose outermost frames they are, or 0.
    cookie: u64,
}

impl LastStack {
    #[inline]
    pub(super) fn truncate(&mut self, depth: usize) {
        self.frames.truncate(depth);
        self.stacks.truncate(depth);
    }

    /// Keeps the frames that `next` starts with too, and returns how many those are.
    #[inline]
    pub(super) fn keep_shared_with(&mut self, next: &RawSample<'_>) -> usize {
        let is_parent =
            std::mem::replace(&mut self.cookie, next.lineage.cookie) == next.lineage.parent;
        let vouched = if is_parent { next.lineage.shared_depth as usize } else { 0 };
        let known = vouched.min(self.frames.len()).min(next.user.len());
        let (old, new) = (&self.frames[known..], &next.user[..next.user.len() - known]);
        let depth = if old.first() == new.last() { known + shared_depth(old, new) } else { known };
        self.truncate(depth);
        depth
    }
}
