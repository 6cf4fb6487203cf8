// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Distinct samples as lists of names. A list is made whenever it is needed, since a tree of them
//! all would take many times the memory of the stacks.

use rustc_hash::FxHashMap;

use crate::short_paths::ShortPaths;
use crate::tables::{intern, Interner, OrderedMap};
use crate::text::{incomplete_marker, place_name, printable, source_line};
use crate::{
    Context, Detail, EventId, Frame, FrameKind, NameId, Sample, StackEnd, StackId, Tables,
};

/// The last frame of a sample that was off the CPU, among others that were on it.
pub(crate) const OFF_CPU_MARKER: &str = "[off CPU]";
const USUAL_DEPTH: usize = 100;

/// The weight of each distinct stack.
#[derive(Default)]
pub(crate) struct StackCounts {
    weights: OrderedMap<(NameId, EventId, StackEnd, StackId, StackId, bool), u64>,
    pub(crate) total: u64,
    any_on_cpu: bool,
}

impl StackCounts {
    pub(crate) fn add(&mut self, sample: &Sample) {
        let Sample { process, event, end, user, kernel, off_cpu, .. } = *sample;
        // With the total in range, so is every other sum.
        let weight = sample.weight.min(i64::MAX as u64 - self.total);
        self.total += weight;
        self.any_on_cpu |= !off_cpu;
        *self.weights.entry((process, event, end, user, kernel, off_cpu)).or_default() += weight;
    }
}

/// What a frame shows. Frames with equal labels count as one.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Label {
    pub(crate) name: String,
    /// Set where frames of different objects are kept apart.
    pub(crate) object: Option<String>,
    pub(crate) is_inlined: bool,
    pub(crate) role: Role,
}

/// What sets a label's colour, where its name does not.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Role {
    #[default]
    Other,
    Interpreted,
    Omission,
}

impl Role {
    fn of(frame: &Frame) -> Self {
        match frame.kind {
            FrameKind::Interpreted(_) => Self::Interpreted,
            FrameKind::Omission(..) => Self::Omission,
            _ => Self::Other,
        }
    }
}

pub(crate) fn process_name(tables: &Tables, process: NameId) -> String {
    match tables.name(process) {
        [] => "[unnamed]".to_owned(),
        name => printable(name),
    }
}

/// A path has the process, then any markers of the event and of an incomplete stack, then the
/// frames. Each is an index into `labels`. Several samples can have the same path.
pub(crate) struct CallPaths<'a> {
    pub(crate) labels: Interner<Label>,
    tables: &'a Tables,
    counts: &'a StackCounts,
    /// What comes before the frames.
    roots: FxHashMap<(NameId, EventId, StackEnd), Vec<usize>>,
    /// By frame, innermost first. A hidden frame has none.
    frames: Vec<Box<[usize]>>,
    no_frames: usize,
    off_cpu: usize,
}

impl<'a> CallPaths<'a> {
    pub(crate) fn new(
        Context { tables, metadata }: Context<'a>,
        counts: &'a StackCounts,
        detail: Detail,
        adapt_root: impl Fn(String) -> String,
        adapt_label: impl Fn(&Frame, Label) -> Label,
    ) -> Self {
        let mut labels = Interner::default();
        let (mut frames, short_paths) = (Vec::new(), ShortPaths::new(tables));
        for frame in &tables.frames {
            let shown = tables
                .places(frame)
                .filter(|place| detail.shows_frame(frame) && detail.shows(place));
            frames.push(Box::from_iter(shown.map(|place| {
                let mut name = place_name(tables, frame, &place);
                let line = || source_line(tables, &place).filter(|_| detail.lines);
                if let Some(origin) = short_paths.origin(frame, &place, detail.lines).or_else(line)
                {
                    name += &format!(" ({origin})");
                }
                let label = Label {
                    name,
                    object: None,
                    is_inlined: place.is_inlined(),
                    role: Role::of(frame),
                };
                intern(&mut labels, adapt_label(frame, label))
            })));
        }

        let mut marker = |name| intern(&mut labels, Label { name, ..Label::default() });
        let (event_markers, mut roots) =
            (metadata.description.event_markers(), FxHashMap::default());
        for &(process, event, end, ..) in counts.weights.keys() {
            roots.entry((process, event, end)).or_insert_with(|| {
                let process = Some(process_name(tables, process));
                let event = event_markers.get(event.0 as usize).cloned();
                let names = [process, event, incomplete_marker(end)].into_iter().flatten();
                names.map(|name| marker(adapt_root(name))).collect()
            });
        }
        let (no_frames, off_cpu) = (marker("[no frames]".into()), marker(OFF_CPU_MARKER.into()));
        Self { labels, tables, counts, roots, frames, no_frames, off_cpu }
    }

    pub(crate) fn count(&self) -> usize {
        self.counts.weights.len()
    }

    pub(crate) fn weight(&self, index: usize) -> u64 {
        self.counts.weights[index]
    }

    /// Outermost first.
    pub(crate) fn path(&self, index: usize) -> Vec<usize> {
        let (&(process, event, end, user, kernel, off_cpu), _) =
            self.counts.weights.get_index(index).expect("the index is below the count");
        let mut path = Vec::with_capacity(USUAL_DEPTH);
        if off_cpu && self.counts.any_on_cpu {
            path.push(self.off_cpu);
        }
        for stack in [kernel, user] {
            for frame in self.tables.stacks.frames(stack) {
                self.frames[frame.0 as usize].iter().for_each(|&label| path.push(label));
            }
        }
        if (user, kernel) == (StackId::EMPTY, StackId::EMPTY) && !end.is_incomplete() {
            path.push(self.no_frames);
        }
        path.extend(self.roots[&(process, event, end)].iter().rev());
        path.reverse();
        path
    }
}
