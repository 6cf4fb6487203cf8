// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Joins the module's frames to a walk in userspace.

use runwind_core::goroutine::Goroutine;

use crate::arch::Arch;
use crate::go::{GoroutineCopy, GoroutineHeader, Switches};
use crate::learnt::{Learnt, Step};
use crate::object_cache::{ObjectCache, Objects};
use crate::registers::Registers;
use crate::snapshot::{Chunk, Snapshot, SpecialRegisters};
use crate::walk::{Finished, Walk};
use crate::{End, Frame};

/// A thread of Go's, at the instant of its snapshot.
#[derive(Clone, Debug)]
pub struct SeenGoThread {
    /// Where its `m` is.
    pub address: u64,
    /// The goroutine that it ran, if its stack has frames of that.
    pub goroutine: Option<GoroutineHeader>,
}

/// Finishes stacks, and remembers what it learns about each object. Keep one for each session.
pub struct Finisher {
    depth: usize,
    cache: ObjectCache,
    stack_pointers: Vec<u64>,
    /// Those of the stack that was finished last, if it is whole.
    steps: Vec<Step>,
}

impl Finisher {
    /// A finisher for stacks of at most `depth` frames.
    pub fn new(depth: usize) -> Self {
        Self { depth, cache: ObjectCache::default(), stack_pointers: Vec::new(), steps: Vec::new() }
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

    /// Adds to `learnt` how the generated code in `snapshot`, whose stack was finished last, was left.
    /// Returns whether any of that is news.
    pub fn learn(
        &self,
        learnt: &mut Learnt,
        snapshot: &Snapshot,
        objects: &mut impl Objects,
    ) -> bool {
        self.steps.iter().filter(|&&step| learnt.add(step, snapshot, objects)).count() > 0
    }

    /// What the thread in `snapshot`, whose stack was finished last, is to Go's runtime.
    pub fn go_thread(
        &self,
        snapshot: &Snapshot,
        special: SpecialRegisters,
    ) -> Option<SeenGoThread> {
        let arch = Arch::of(snapshot.architecture);
        let mut switches = Switches::new(arch, snapshot, special.thread_pointer);
        let thread = switches.thread(&Registers::top(arch, snapshot))?;
        let was_walked = |g: &Goroutine| self.stack_pointers.iter().any(|sp| g.stack.contains(sp));
        let goroutine = thread.current.filter(was_walked).map(|Goroutine { address, .. }| {
            let bytes = snapshot.bytes_from(address.0).iter().take(Goroutine::SIZE as usize);
            GoroutineHeader { address: address.0, bytes: bytes.copied().collect() }
        });
        Some(SeenGoThread { address: thread.address.0, goroutine })
    }

    /// The whole stack of the goroutine in `copy`. Of `process`, only what all threads share counts.
    pub fn finish_goroutine(
        &mut self,
        copy: &GoroutineCopy,
        process: &Snapshot,
        objects: &mut impl Objects,
    ) -> Finished {
        let arch = Arch::of(copy.architecture);
        let memory = copy.memory.iter().map(|(address, bytes)| Chunk { address: *address, bytes });
        let memory = Vec::from_iter(memory);
        let snapshot = Snapshot {
            initial_sp: process.initial_sp,
            return_address_mask: process.return_address_mask,
            mappings: process.mappings,
            stack_cut: copy.is_cut,
            memory: &memory,
            ..Snapshot::blank(copy.architecture)
        };
        let mut registers = Registers::new(arch, copy.pc, copy.sp);
        if let Some(link) = arch.link {
            registers.set(link, Some(copy.goroutine.saved_link));
        }
        let special = SpecialRegisters::default();
        let mut walk = Walk::new(&snapshot, special, &mut self.cache, objects, self.depth);
        let finished = walk.walk_goroutine(registers, copy.thread.clone());
        self.stack_pointers = walk.stack_pointers;
        finished
    }

    /// Like [`finish`](Self::finish), for a caller who knows the thread's `special` registers.
    pub fn finish_with(
        &mut self,
        snapshot: &Snapshot,
        special: SpecialRegisters,
        objects: &mut impl Objects,
    ) -> Finished {
        let finished = self.walk(snapshot, special, objects);
        // Only the callers that a rule has led to show that it is right.
        if !matches!(finished.end, End::Outermost | End::DepthLimit)
            || !self.steps.is_empty() && finished.frames.contains(&Frame::GAP)
        {
            self.steps.clear();
        }
        finished
    }

    fn walk(
        &mut self,
        snapshot: &Snapshot,
        special: SpecialRegisters,
        objects: &mut impl Objects,
    ) -> Finished {
        let mut walk = Walk::new(snapshot, special, &mut self.cache, objects, self.depth);
        let Some(walked) = snapshot.walked.filter(|walked| walked.frames.len() > 1) else {
            let finished = walk.walk_from_top();
            (self.stack_pointers, self.steps) = (walk.stack_pointers, walk.steps);
            return finished;
        };
        let (resumed, sound) = walk.resume(&walked);
        self.stack_pointers = std::mem::take(&mut walk.stack_pointers);
        self.steps = std::mem::take(&mut walk.steps);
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
        (self.stack_pointers, self.steps) = (walk.stack_pointers, walk.steps);
        again
    }
}
