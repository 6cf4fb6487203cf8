// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Joins the module's frames to a walk in userspace.

use crate::arch::Arch;
use crate::object_cache::{ObjectCache, Objects};
use crate::registers::Registers;
use crate::snapshot::{Snapshot, SpecialRegisters};
use crate::walk::{Finished, Walk};
use crate::{End, Frame, Method};

/// Finishes stacks, and remembers what it learns about each object. Keep one for each session.
pub struct Finisher {
    depth: usize,
    cache: ObjectCache,
}

impl Finisher {
    /// A finisher for stacks of at most `depth` frames.
    pub fn new(depth: usize) -> Self {
        Self { depth, cache: ObjectCache::default() }
    }

    /// Drops the files of these objects and all that was learnt of them. It would ask for them anew.
    pub fn forget(&mut self, objects: &[u32]) {
        self.cache.forget(objects);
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
        let arch = Arch::of(snapshot.architecture);
        let mut walk = Walk::new(snapshot, special, &mut self.cache, objects, self.depth);
        let from_top = |walk: &mut Walk| {
            walk.run(Vec::new(), Registers::top(arch, snapshot), Method::Registers)
        };
        let Some(walked) = snapshot.walked.filter(|walked| walked.frames.len() > 1) else {
            return from_top(&mut walk);
        };

        // The module does not look at the code, so a wrong rule can lead it astray.
        let sound = walked.frames.iter().take_while(|frame| !walk.is_impossible(frame)).count();
        let kept = |count: usize| walked.frames[..count.min(self.depth)].to_vec();
        let resumed = if sound == walked.frames.len() {
            let method = walked.frames[sound - 1].method;
            walk.run(kept(sound - 1), Registers::last(arch, &walked), method)
        } else {
            Finished { frames: kept(sound), end: End::BadReturnAddress }
        };
        if matches!(resumed.end, End::Outermost | End::DepthLimit | End::StackCopyTooShort) {
            return resumed;
        }

        // The module tracks only SP and FP. A walk from the top has the other registers too.
        let mut again = from_top(&mut walk);
        let place = |frame: &Frame| (frame.object, frame.offset);
        let pairs = walked.frames.iter().zip(&again.frames);
        let agreed = pairs.take_while(|(theirs, ours)| place(theirs) == place(ours)).count();
        let got_as_far = agreed >= sound && again.frames.len() >= resumed.frames.len();
        if again.end != End::Outermost && !got_as_far {
            return resumed;
        }
        again.frames[..agreed].copy_from_slice(&walked.frames[..agreed]);
        again
    }
}
