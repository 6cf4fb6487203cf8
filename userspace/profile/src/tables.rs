// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Each distinct name, frame and stack, stored once.

use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::stacks::Stacks;
use crate::{Frame, FrameId, Layout, NameId, ObjectKey, Place, PlaceId, Sample, StackId};

/// Distinct items, numbered in order of arrival.
pub(crate) type Interner<T> = IndexSet<T, FxBuildHasher>;
/// A map that keeps the order of arrival.
pub(crate) type OrderedMap<K, V> = IndexMap<K, V, FxBuildHasher>;

/// The index of `item`, which is added if it is new.
pub(crate) fn intern<T: Hash + Eq>(items: &mut Interner<T>, item: T) -> usize {
    items.insert_full(item).0
}

/// What samples refer to. Entries are numbered in order of arrival. Only frames ever change, through
/// [`revise_frame`](Self::revise_frame).
///
/// The methods panic on an id that came from other tables.
#[derive(Default)]
pub struct Tables {
    pub(crate) names: Interner<Box<[u8]>>,
    pub(crate) frames: Vec<Frame>,
    pub(crate) places: Interner<Place>,
    /// The frames that were revised, in that order.
    pub(crate) revised: Vec<FrameId>,
    pub(crate) stacks: Stacks,
    pub(crate) layouts: OrderedMap<ObjectKey, Layout>,
    frame_ids: FxHashMap<Frame, FrameId>,
}

impl Tables {
    /// The id of these bytes.
    pub fn add_name(&mut self, name: &[u8]) -> NameId {
        self.find_name(name).unwrap_or_else(|| NameId(intern(&mut self.names, name.into()) as u32))
    }

    pub(crate) fn find_name(&self, name: &[u8]) -> Option<NameId> {
        Some(NameId(self.names.get_index_of(name)? as u32))
    }

    /// The id of this frame.
    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        *self.frame_ids.entry(frame).or_insert_with(|| {
            self.frames.push(frame);
            FrameId(self.frames.len() as u32 - 1)
        })
    }

    /// A new id for this frame, so that it can be revised apart from any that is equal so far.
    #[inline]
    pub fn add_distinct_frame(&mut self, frame: Frame) -> FrameId {
        self.frames.push(frame);
        FrameId(self.frames.len() as u32 - 1)
    }

    /// Gives a frame the function and place that have been found for it since, in every stack.
    pub fn revise_frame(
        &mut self,
        id: FrameId,
        function: Option<NameId>,
        function_start: u64,
        place: Option<PlaceId>,
    ) {
        let frame = &mut self.frames[id.0 as usize];
        let revised = Frame { function, function_start, place, ..*frame };
        if std::mem::replace(frame, revised) != revised {
            self.revised.push(id);
        }
    }

    /// The id of this place.
    pub fn add_place(&mut self, place: Place) -> PlaceId {
        PlaceId(intern(&mut self.places, place) as u32)
    }

    /// The id of the stack that has `frame` on top of `callers`.
    #[inline]
    pub fn add_stack(&mut self, callers: StackId, frame: FrameId) -> StackId {
        self.stacks.add(callers, frame, self.frame(frame).is_guess())
    }

    /// Drops all stacks but those of `samples`, which get new ids.
    pub(crate) fn keep_stacks_of<'a>(&mut self, samples: impl IntoIterator<Item = &'a mut Sample>) {
        let (old, mut frames) = (self.stacks.take(), Vec::new());
        for stack in samples.into_iter().flat_map(Sample::stacks_mut) {
            frames.extend(old.frames(*stack));
            *stack = frames
                .drain(..)
                .rfold(StackId::EMPTY, |callers, frame| self.add_stack(callers, frame));
        }
    }

    /// Notes how an object is loaded. `layout` is called only if that is not known yet.
    pub fn add_layout(&mut self, object: ObjectKey, layout: impl FnOnce() -> Layout) {
        self.layouts.entry(object).or_insert_with(layout);
    }

    /// `None` for the kernel, for a file that could not be read, and in older recordings.
    pub fn layout(&self, object: ObjectKey) -> Option<&Layout> {
        self.layouts.get(&object)
    }

    /// The bytes as the program gave them. Show them through [`text`](crate::text).
    pub fn name(&self, id: NameId) -> &[u8] {
        &self.names[id.0 as usize]
    }

    /// The last part of a path.
    pub(crate) fn file_name(&self, path: NameId) -> &[u8] {
        self.name(path).rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// The frame with this id.
    #[inline]
    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }

    /// The places of a frame: one for each inlined function, innermost first, and then always one
    /// for its own function, which is blank without debug information.
    pub fn places(&self, frame: &Frame) -> impl Iterator<Item = Place> + '_ {
        self.places_from(frame.place)
    }

    pub(crate) fn places_from(&self, id: Option<PlaceId>) -> impl Iterator<Item = Place> + '_ {
        let place = |id: PlaceId| self.places[id.0 as usize];
        let innermost = id.map(place).unwrap_or_default();
        std::iter::successors(Some(innermost), move |inner| inner.inlined_at.map(place))
    }

    /// The frames of a stack, innermost first.
    pub fn stack(&self, id: StackId) -> impl Iterator<Item = &Frame> {
        self.stacks.frames(id).map(|frame| self.frame(frame))
    }
}
