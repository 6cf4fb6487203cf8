// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Joins the module's frames to a walk in userspace.

use crate::arch::Arch;
use crate::library::{Library, Objects};
use crate::registers::Registers;
use crate::snapshot::Snapshot;
use crate::trace::{End, Finished, Frame, Method};
use crate::walk::Walk;

/// Finishes stacks, and remembers what it learns about each object. Keep one for each session.
pub struct Finisher {
    depth: usize,
    library: Library,
}

impl Finisher {
    /// A finisher for stacks of at most `depth` frames.
    pub fn new(depth: usize) -> Self {
        Self { depth, library: Library::default() }
    }

    /// The whole stack of the thread in `snapshot`.
    pub fn finish(&mut self, snapshot: &Snapshot, objects: &mut impl Objects) -> Finished {
        let arch = Arch::of(snapshot.architecture);
        let mut walk =
            Walk { arch, snapshot, library: &mut self.library, objects, depth: self.depth };
        let from_top = |walk: &mut Walk| {
            walk.run(Vec::new(), Registers::top(arch, snapshot), Method::Registers)
        };

        let Some((walked, [inner @ .., last])) =
            snapshot.walked.map(|walked| (walked, walked.frames)).filter(|(_, all)| all.len() > 1)
        else {
            return from_top(&mut walk);
        };
        let kept = inner.iter().take(self.depth).copied().collect();
        let mut resumed = walk.run(kept, Registers::last(arch, &walked), last.method);
        if matches!(resumed.end, End::Outermost | End::DepthLimit | End::StackCopyTooShort) {
            return resumed;
        }
        // The module tracks only SP and FP. A walk from the top has the other registers too.
        let mut again = from_top(&mut walk);
        let place = |frame: &Frame| (frame.object, frame.offset);
        let agreed =
            walked.frames.iter().zip(&again.frames).take_while(|(a, b)| place(a) == place(b));
        let agreed = agreed.count();
        if again.end == End::Outermost
            || (agreed == walked.frames.len() && again.frames.len() > resumed.frames.len())
        {
            again.frames[..agreed].copy_from_slice(&walked.frames[..agreed]);
            resumed = again;
        }
        resumed
    }
}
