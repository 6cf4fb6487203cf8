// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Walks the goroutines of one process, by what the hand-offs of its threads have shown of it.

use std::collections::{BTreeMap, BTreeSet};

use runwind_handoff::{
    Architecture, Finished, Frame, GoRuntime, GoRuntimeError, GoroutineCopy, LiveMemory, Mapping,
    Method, SeenGoThread, Snapshot,
};
use runwind_profile::{pack_frame, ObjectId, PackedFrame, StackEnd};
use rustc_hash::FxHashMap;

use crate::finish::stack_end;
use crate::{Collector, Objects};

/// What hand-offs have shown of the process.
#[derive(Default)]
pub(crate) struct GoProcess {
    /// In address order. A hand-off may list only those that its own stacks point into.
    mappings: Vec<Mapping>,
    /// The objects that threads have frames in.
    in_use: BTreeSet<u32>,
    initial_sp: u64,
    return_address_mask: u64,
    /// By cookie.
    threads: FxHashMap<u64, SeenGoThread>,
}

impl GoProcess {
    pub(crate) fn note(
        &mut self,
        cookie: u64,
        snapshot: &Snapshot,
        finished: &Finished,
        thread: Option<SeenGoThread>,
    ) {
        let is_replaced = |old: &Mapping| {
            let next = snapshot.mappings.partition_point(|new| new.end <= old.start);
            snapshot.mappings.get(next).is_some_and(|new| new.start < old.end)
        };
        self.mappings.retain(|old| !is_replaced(old));
        self.mappings.extend_from_slice(snapshot.mappings);
        self.mappings.sort_by_key(|mapping| mapping.start);
        self.in_use.extend(finished.frames.iter().map(|frame| frame.object));
        self.initial_sp = snapshot.initial_sp;
        self.return_address_mask = snapshot.return_address_mask;
        self.threads.extend(thread.map(|thread| (cookie, thread)));
    }
}

impl Collector {
    /// Prepares for the other calls about goroutines. All threads that are unwound from now on must
    /// be of one process, and the session must have no tables.
    pub fn watch_goroutines(&mut self) {
        self.finish.go = Some(GoProcess::default());
    }

    /// What the thread that gave the answer with `cookie` was to Go's runtime.
    pub fn take_go_thread(&mut self, cookie: u64) -> Option<SeenGoThread> {
        self.finish.go.as_mut()?.threads.remove(&cookie)
    }

    /// The runtimes that the threads so far have been in. Each Go library has one of its own.
    pub fn go_runtimes(&self, memory: &impl LiveMemory) -> Result<Vec<GoRuntime>, GoRuntimeError> {
        let process = self.finish.go.as_ref().ok_or(GoRuntimeError::NotGo)?;
        let used = process.mappings.iter().filter(|code| process.in_use.contains(&code.object));
        let by_object = BTreeMap::from_iter(used.map(|mapping| (mapping.object, mapping)));
        let (mut runtimes, mut problem) = (Vec::new(), GoRuntimeError::NotGo);
        for (object, mapping) in by_object {
            let elf = ObjectId::new(object).and_then(|id| self.objects.get(id).elf.clone());
            match elf.map(|elf| GoRuntime::find(&elf, mapping, memory)) {
                Some(Ok(runtime)) => runtimes.push(runtime),
                None | Some(Err(GoRuntimeError::NotGo)) => {}
                Some(Err(other)) => problem = other,
            }
        }
        if runtimes.is_empty() {
            return Err(problem);
        }
        Ok(runtimes)
    }

    /// The frames of the goroutine in `copy`, innermost first, and why there are no more.
    pub fn walk_goroutine(&mut self, copy: &GoroutineCopy) -> (Vec<PackedFrame>, StackEnd) {
        let (Some(process), Some(architecture)) = (&self.finish.go, Architecture::NATIVE) else {
            return (Vec::new(), StackEnd::NotReached);
        };
        let process = Snapshot {
            mappings: &process.mappings,
            initial_sp: process.initial_sp,
            return_address_mask: process.return_address_mask,
            ..Snapshot::blank(architecture)
        };
        let mut open = |number| self.objects.get(ObjectId::new(number)?).elf.clone();
        let finished = self.finish.finisher.finish_goroutine(copy, &process, &mut open);
        (finished.frames.iter().copied().map(pack_frame).collect(), stack_end(&finished))
    }

    /// The frame that returns to `address` in the watched process.
    pub fn frame_returning_to(&self, address: u64) -> Option<PackedFrame> {
        let mut mappings = self.finish.go.as_ref()?.mappings.iter();
        let mapping = mappings.find(|mapping| mapping.contains(address))?;
        let (offset, object) = (mapping.offset_of(address), mapping.object);
        Some(pack_frame(Frame { offset, object, method: Method::Table, interrupted: false }))
    }

    /// What the frames of its stacks refer to.
    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    /// The most bytes of one stack that are copied.
    pub fn stack_copy_size(&self) -> u64 {
        self.finish.stack_copy_size.into()
    }
}
