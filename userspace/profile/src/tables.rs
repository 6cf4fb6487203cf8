// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Each distinct name, frame and stack, stored once.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Layout, Method, Sample};

/// A name in [`Tables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameId(pub(crate) u32);

/// A frame in [`Tables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId(pub(crate) u32);

/// A place in [`Tables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PlaceId(pub(crate) u32);

/// A stack in [`Tables`]. Two stacks have the same frames exactly if their ids are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(pub(crate) u32);

impl StackId {
    /// The stack without frames.
    pub const EMPTY: Self = Self(0);
}

/// What tells the objects of frames apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectKey {
    /// As in [`Frame::object`].
    pub path: NameId,
    /// As in [`Frame::build_id`].
    pub build_id: Option<NameId>,
}

/// A named frame, of the kernel or of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The demangled symbol, if there is one.
    pub function: Option<NameId>,
    /// A path, `[vdso]`, `[kernel]` or `[MODULE]`. Generated code has none.
    pub object: Option<NameId>,
    /// The file offset; the address for kernel and generated code.
    pub offset: u64,
    /// Where the function starts, measured as `offset` is. Equal to it where that is not known.
    pub function_start: u64,
    /// How the frame was found.
    pub method: Method,
    /// `offset` is the next instruction to run, not a return address.
    pub interrupted: bool,
    /// The bytes of the object's GNU build ID.
    pub build_id: Option<NameId>,
    /// Where it is in the source: in the innermost function, if some were inlined here.
    pub place: Option<PlaceId>,
}

impl Frame {
    /// A frame of which nothing is known but where it is.
    pub fn at(offset: u64, method: Method, interrupted: bool) -> Self {
        let (function, object, build_id, place) = (None, None, None, None);
        let function_start = offset;
        Self { function, object, offset, function_start, method, interrupted, build_id, place }
    }

    /// `None` for generated code.
    pub fn object_key(&self) -> Option<ObjectKey> {
        Some(ObjectKey { path: self.object?, build_id: self.build_id })
    }
}

/// A line of source, in a frame's own function or in one that was inlined into it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    /// The demangled name of the function, if that was inlined.
    pub function: Option<NameId>,
    /// The path of the source file.
    pub file: Option<NameId>,
    /// From 1, or 0 if it is not known.
    pub line: u32,
    /// The call that the function was inlined at. `None` in the frame's own function.
    pub inlined_at: Option<PlaceId>,
}

impl Place {
    /// The most places that one frame has.
    pub const MOST: usize = 256;

    /// Whether its function has no frame of its own.
    pub fn is_inlined(&self) -> bool {
        self.inlined_at.is_some()
    }
}

/// A stack: its innermost frame on top of a shorter stack.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub(crate) callers: StackId,
    pub(crate) frame: FrameId,
    // These two sum up the whole stack, so that counting a sample need not walk it.
    pub(crate) outermost: FrameId,
    pub(crate) has_guess: bool,
}

/// What samples refer to. Entries are numbered in order of arrival. Only frames ever change, through
/// [`revise_frame`](Self::revise_frame).
///
/// The methods panic on an id that came from other tables.
#[derive(Default)]
pub struct Tables {
    pub(crate) names: Vec<Arc<[u8]>>,
    pub(crate) frames: Vec<Frame>,
    pub(crate) places: Vec<Place>,
    /// The frames that were revised, in that order.
    pub(crate) revised: Vec<FrameId>,
    /// Stack N is at index N - 1.
    pub(crate) nodes: Vec<Node>,
    pub(crate) layouts: Vec<(ObjectKey, Layout)>,
    layout_indices: FxHashMap<ObjectKey, usize>,
    name_ids: FxHashMap<Arc<[u8]>, NameId>,
    frame_ids: FxHashMap<Frame, FrameId>,
    place_ids: FxHashMap<Place, PlaceId>,
    stack_ids: FxHashMap<(StackId, FrameId), StackId>,
}

impl Tables {
    /// The id of these bytes.
    pub fn add_name(&mut self, name: &[u8]) -> NameId {
        if let Some(&id) = self.name_ids.get(name) {
            return id;
        }
        let id = NameId(self.names.len() as u32);
        let name = Arc::from(name);
        self.names.push(Arc::clone(&name));
        self.name_ids.insert(name, id);
        id
    }

    /// The id of this frame.
    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        *self.frame_ids.entry(frame).or_insert_with(|| {
            self.frames.push(frame);
            FrameId(self.frames.len() as u32 - 1)
        })
    }

    /// A new id for this frame, so that it can be revised apart from any that is equal so far.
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
        *self.place_ids.entry(place).or_insert_with(|| {
            self.places.push(place);
            PlaceId(self.places.len() as u32 - 1)
        })
    }

    /// The id of the stack that has `frame` on top of `callers`.
    #[inline]
    pub fn add_stack(&mut self, callers: StackId, frame: FrameId) -> StackId {
        if let Some(&id) = self.stack_ids.get(&(callers, frame)) {
            return id;
        }
        let below = self.node(callers);
        self.nodes.push(Node {
            callers,
            frame,
            outermost: below.map_or(frame, |node| node.outermost),
            has_guess: self.frame(frame).method.is_guess()
                || below.is_some_and(|node| node.has_guess),
        });
        let id = StackId(self.nodes.len() as u32);
        self.stack_ids.insert((callers, frame), id);
        id
    }

    /// Notes how an object is loaded. `layout` is called only if that is not known yet.
    pub fn add_layout(&mut self, object: ObjectKey, layout: impl FnOnce() -> Layout) {
        self.layout_indices.entry(object).or_insert_with(|| {
            self.layouts.push((object, layout()));
            self.layouts.len() - 1
        });
    }

    /// `None` for the kernel, for a file that could not be read, and in older recordings.
    pub fn layout(&self, object: ObjectKey) -> Option<&Layout> {
        self.layout_indices.get(&object).map(|&index| &self.layouts[index].1)
    }

    /// The bytes as the program gave them. Show them through [`text`](crate::text).
    pub fn name(&self, id: NameId) -> &[u8] {
        &self.names[id.0 as usize]
    }

    /// The frame with this id.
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
        self.frame_ids(id).map(|frame| self.frame(frame))
    }

    /// The kernel frames of a sample and then its user frames, innermost first.
    pub fn frames_of(&self, sample: &Sample) -> impl Iterator<Item = &Frame> {
        self.stack(sample.kernel).chain(self.stack(sample.user))
    }

    pub(crate) fn frame_ids(&self, id: StackId) -> impl Iterator<Item = FrameId> + '_ {
        std::iter::successors(self.node(id), |node| self.node(node.callers)).map(|node| node.frame)
    }

    pub(crate) fn node(&self, id: StackId) -> Option<Node> {
        id.0.checked_sub(1).map(|index| self.nodes[index as usize])
    }
}
