// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Joins the module's frames to a walk in userspace.

use crate::object_cache::{ObjectCache, Objects};
use crate::snapshot::{Snapshot, SpecialRegisters};
use crate::walk::{Finished, Walk};
use crate::{End, Frame};

/// Finishes stacks, and remembers what it learns about each object. Keep one for each session.
pub struct Finisher {
    depth: usize,
    cache: ObjectCache,
    stack_pointers: Vec<u64>,
}

impl Finisher {
    /// A finisher for stacks of at most `depth` frames.
    pub fn new(depth: usize) -> Self {
        Self { depth, cache: ObjectCache::default(), stack_pointers: Vec::new() }
    }

    /// Drops the files of these objects and all that was learnt of them. It would ask for them anew.
    pub fn forget(&mut self, objects: &[u32]) {
        self.cache.forget(objects);
    }

    /// The stack pointers of the frames of the stack that was finished last. Those of frames that
    /// only the module has walked are 0, or are left out at the end.
    pub fn stack_pointers(&self) -> &[u64] {
        &self.stack_pointers
    }

    /// The whole stack of the thread in `snapshot`.
    pub fn finish(&mut self, snapshot: &Snapshot, objects: &mut impl Objects) -> Finished {
        self.finish_with(snapshot, SpecialRegisters::default(), objects)
    }

    /// Like [`finish`](Self::finish), for a caller who knows the thread's `special` registers.
    pub fn finish_with(
        &mut self,
        snapshot: &Snapshot,
        special: SpecialRegisters,
        objects: &mut impl Objects,
    ) -> Finished {
        let mut walk = Walk::new(snapshot, special, &mut self.cache, objects, self.depth);
        let Some(walked) = snapshot.walked.filter(|walked| walked.frames.len() > 1) else {
            let finished = walk.walk_from_top();
            self.stack_pointers = walk.stack_pointers;
            return finished;
        };
        let (resumed, sound) = walk.resume(&walked);
        self.stack_pointers = std::mem::take(&mut walk.stack_pointers);
        if matches!(resumed.end, End::Outermost | End::DepthLimit | End::StackCopyTooShort) {
            return resumed;
        }

        // The module tracks only SP and FP. A walk from the top has the other registers too.
        let mut again = walk.walk_from_top();
        let place = |frame: &Frame| (frame.object, frame.offset);
        let pairs = walked.frames.iter().zip(&again.frames);
        let agreed = pairs.take_while(|(theirs, ours)| place(theirs) == place(ours)).count();
        let got_as_far = agreed >= sound && again.frames.len() >= resumed.frames.len();
        if again.end != End::Outermost && !got_as_far {
            return resumed;
        }
        again.frames[..agreed].copy_from_slice(&walked.frames[..agreed]);
        self.stack_pointers = walk.stack_pointers;
        again
    }
}
