// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Distinct samples as lists of names. A list is made whenever it is needed, since a tree of them
//! all would take many times the memory of the stacks.

use std::io;

use crate::labels::{Label, Labeller};
use crate::spill::Record;
use crate::tables::{intern, Interner};
use crate::tally::{Entry, Tally};
use crate::text::{incomplete_marker, printable};
use crate::{Context, EventId, Frame, NameId, Sample, Scratch, StackEnd, Tables};

/// The last frame of a sample that was off the CPU, among others that were on it.
pub(crate) const OFF_CPU_MARKER: &str = "[off CPU]";
/// The only frame of a sample that has none.
pub(crate) const NO_FRAMES_MARKER: &str = "[no frames]";

/// The weights of stacks.
pub struct StackCounts {
    pub(crate) scratch: Scratch,
    /// The details of a stack are its root, and whether it was off the CPU.
    tally: Tally,
    /// What comes before the frames.
    roots: Interner<(NameId, EventId, StackEnd)>,
    pub(crate) total: u64,
    any_on_cpu: bool,
}

impl StackCounts {
    /// It keeps the stacks in `scratch`.
    pub fn new(scratch: &Scratch) -> Self {
        let (tally, roots) = (Tally::new(scratch), Interner::default());
        Self { scratch: scratch.clone(), tally, roots, total: 0, any_on_cpu: false }
    }

    /// Counts a sample.
    pub fn add(&mut self, tables: &Tables, sample: &Sample) -> io::Result<()> {
        let Sample { process, event, end, off_cpu, .. } = *sample;
        // With the total in range, so is every other sum.
        let weight = sample.weight.min(i64::MAX as u64 - self.total);
        self.total += weight;
        self.any_on_cpu |= !off_cpu;
        let root = intern(&mut self.roots, (process, event, end));
        self.tally.add(tables, sample, Record::of([root as u64, off_cpu.into()]), weight)?;
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.roots.is_empty()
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
    pub(crate) counts: &'a StackCounts,
    /// By root.
    roots: Vec<Vec<usize>>,
    /// By frame, innermost first. A hidden frame has none.
    frames: Vec<Box<[usize]>>,
    no_frames: usize,
    off_cpu: usize,
    /// Paths run from the innermost frame to the process.
    pub(crate) is_inverted: bool,
    /// The path of a wait ends in [`OFF_CPU_MARKER`].
    pub(crate) marks_waits: bool,
}

impl<'a> CallPaths<'a> {
    pub(crate) fn new(
        Context { tables, metadata }: Context<'a>,
        counts: &'a StackCounts,
        labeller: &Labeller,
        adapt_root: impl Fn(String) -> String,
        adapt_label: impl Fn(&Frame, Label) -> Label,
    ) -> Self {
        let mut labels = Interner::default();
        let frames = Vec::from_iter(tables.frames.iter().map(|frame| {
            let shown = labeller.labels(tables, frame).map(|(_, label)| adapt_label(frame, label));
            Box::from_iter(shown.map(|label| intern(&mut labels, label)))
        }));

        let mut marker = |name| intern(&mut labels, Label { name, ..Label::default() });
        let event_markers = metadata.description.event_markers();
        let roots = Vec::from_iter(counts.roots.iter().map(|&(process, event, end)| {
            let process = Some(process_name(tables, process));
            let event = event_markers.get(event.0 as usize).cloned();
            let names = [process, event, incomplete_marker(end)].into_iter().flatten();
            names.map(|name| marker(adapt_root(name))).collect()
        }));
        let (no_frames, off_cpu) = (marker(NO_FRAMES_MARKER.into()), marker(OFF_CPU_MARKER.into()));
        Self {
            labels,
            counts,
            roots,
            frames,
            no_frames,
            off_cpu,
            is_inverted: false,
            marks_waits: counts.any_on_cpu,
        }
    }

    /// The label of each root's process. One may come several times.
    pub(crate) fn processes(&self) -> impl Iterator<Item = usize> + '_ {
        self.roots.iter().map(|root| root[0])
    }

    /// Makes all processes count as one.
    pub(crate) fn rename_processes(&mut self, name: &str) {
        let label = intern(&mut self.labels, Label { name: name.to_owned(), ..Label::default() });
        self.roots.iter_mut().for_each(|root| root[0] = label);
    }

    /// Each path, outermost first unless they are inverted, and its weight.
    pub(crate) fn iter(&self) -> impl Iterator<Item = io::Result<(Vec<usize>, u64)>> + '_ {
        self.counts.tally.entries().map(|entry| entry.map(|entry| self.path(entry)))
    }

    fn path(&self, Entry { frames, mut details, weight, .. }: Entry) -> (Vec<usize>, u64) {
        let (root, off_cpu) = (details.number() as usize, details.number() != 0);
        let (.., end) = self.counts.roots[root];
        let mut path = Vec::with_capacity(self.roots[root].len() + frames.len() + 1);
        path.extend(&self.roots[root]);
        if frames.is_empty() && !end.is_incomplete() {
            path.push(self.no_frames);
        }
        for frame in frames.iter().rev() {
            self.frames[frame.0 as usize].iter().rev().for_each(|&label| path.push(label));
        }
        if off_cpu && self.marks_waits {
            path.push(self.off_cpu);
        }
        if self.is_inverted {
            path.reverse();
        }
        (path, weight)
    }
}
