// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tables that hold only what some samples refer to.
//!
//! A recording has every entry of its tables. Without this copy, a recording of one process would
//! keep the names and stacks of all the others.

use rustc_hash::FxHashMap;

use crate::{
    Attribute, Frame, FrameId, NameId, Place, PlaceId, Sample, Scratch, Site, StackId, Tables,
};

/// Copies samples from one set of [`Tables`], which has its final names, to its own.
pub struct Extract {
    tables: Tables,
    frames: FxHashMap<FrameId, FrameId>,
    most_stack_bytes: usize,
}

impl Extract {
    /// Its stacks take no more memory than `scratch` does.
    pub fn new(scratch: &Scratch) -> Self {
        let (tables, frames) = Default::default();
        Self { tables, frames, most_stack_bytes: scratch.memory() }
    }

    /// What the copies refer to.
    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    /// Lets the next samples come from other tables.
    pub fn forget_source(&mut self) {
        self.frames.clear();
    }

    /// The stacks of the copy last until the next is made.
    pub fn copy(&mut self, from: &Tables, sample: &Sample) -> Sample {
        if self.tables.stacks.size() > self.most_stack_bytes {
            self.tables.keep_stacks_of(&mut []);
        }
        let attributes = sample.attributes.iter().map(|Attribute { name, value }| Attribute {
            name: self.name(from, *name),
            value: value.clone(),
        });
        let mut copy = Sample {
            attributes: attributes.collect(),
            process: self.name(from, sample.process),
            site: sample.site.map(|site| Site { function: self.name(from, site.function), ..site }),
            ..*sample
        };
        copy.stacks_mut().for_each(|stack| *stack = self.stack(from, *stack));
        if let Some(waker) = copy.wait.as_mut().and_then(|wait| wait.waker.as_mut()) {
            waker.process = self.name(from, waker.process);
        }
        copy
    }

    fn name(&mut self, from: &Tables, name: NameId) -> NameId {
        self.tables.add_name(from.name(name))
    }

    fn stack(&mut self, from: &Tables, stack: StackId) -> StackId {
        Vec::from_iter(from.stacks.frames(stack)).into_iter().rfold(
            StackId::EMPTY,
            |callers, id| {
                let frame = self.frame(from, id);
                self.tables.add_stack(callers, frame)
            },
        )
    }

    fn frame(&mut self, from: &Tables, id: FrameId) -> FrameId {
        if let Some(&known) = self.frames.get(&id) {
            return known;
        }
        let original = from.frame(id);
        let [function, object, build_id] = [original.function, original.object, original.build_id]
            .map(|name| Some(self.name(from, name?)));
        let place = original.place.map(|place| self.place(from, place));
        let frame = Frame { function, object, build_id, place, ..*original };
        let layout = original.object_key().and_then(|key| from.layout(key));
        if let (Some(key), Some(layout)) = (frame.object_key(), layout) {
            self.tables.add_layout(key, || layout.clone());
        }
        let copy = self.tables.add_frame(frame);
        self.frames.insert(id, copy);
        copy
    }

    fn place(&mut self, from: &Tables, id: PlaceId) -> PlaceId {
        let place = from.places[id.0 as usize];
        let [function, file] =
            [place.function, place.file].map(|name| Some(self.name(from, name?)));
        let inlined_at = place.inlined_at.map(|call| self.place(from, call));
        self.tables.add_place(Place { function, file, inlined_at, ..place })
    }
}
