// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Distinct samples as lists of names. A list is made whenever it is needed, since a tree of them
//! all would take many times the memory of the stacks.

use std::collections::BTreeMap;
use std::io;

use crate::labels::{Label, Labeller};
use crate::spill::Record;
use crate::tables::{intern, Interner};
use crate::tally::{Entry, Tally};
use crate::text::{incomplete_marker, printable};
use crate::wait::waker_marker;
use crate::{Context, EventId, Frame, NameId, Sample, Scratch, StackEnd, State, Tables};

/// The last frame of a sample that was off the CPU, among others that were on it.
pub(crate) const OFF_CPU_MARKER: &str = "[off CPU]";
/// The only frame of a sample that has none.
pub(crate) const NO_FRAMES_MARKER: &str = "[no frames]";

/// The weights of stacks.
pub struct StackCounts {
    pub(crate) scratch: Scratch,
    /// The details of a stack are its root, its state, and its waker with the frames of that.
    tally: Tally,
    /// What comes before the frames.
    roots: Interner<(NameId, EventId, StackEnd)>,
    /// What comes after the frames of a waker: its thread, and why they end.
    wakers: Interner<(Option<NameId>, StackEnd)>,
    pub(crate) total: u64,
    /// The weight of each event that has samples.
    pub(crate) event_totals: BTreeMap<EventId, u64>,
    any_on_cpu: bool,
}

impl StackCounts {
    /// It keeps the stacks in `scratch`.
    pub fn new(scratch: &Scratch) -> Self {
        let (tally, (roots, wakers, event_totals)) = (Tally::new(scratch), Default::default());
        Self {
            scratch: scratch.clone(),
            tally,
            roots,
            wakers,
            total: 0,
            event_totals,
            any_on_cpu: false,
        }
    }

    /// Counts a sample.
    pub fn add(&mut self, tables: &Tables, sample: &Sample) -> io::Result<()> {
        let Sample { process, event, end, off_cpu, .. } = *sample;
        self.any_on_cpu |= !off_cpu;
        let root = intern(&mut self.roots, (process, event, end));
        for (state, weight) in sample.parts() {
            // With the total in range, so is every other sum.
            let weight = weight.min(i64::MAX as u64 - self.total);
            self.total += weight;
            *self.event_totals.entry(event).or_default() += weight;
            let mut details = Record::of([root as u64, state as u64]);
            if let Some(waker) = sample.waker().filter(|_| state.is_sleep()) {
                let frames = [waker.kernel, waker.user]
                    .into_iter()
                    .flat_map(|stack| tables.stacks.frames(stack));
                let number = intern(&mut self.wakers, (waker.thread(), waker.end)) as u64 + 1;
                details = details.with([number]).with_list(frames.map(|frame| frame.0 as usize));
            } else if state.is_sleep() {
                details = details.with([0]);
            }
            self.tally.add(tables, sample, details, weight)?;
        }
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
/// frames. Where there are wakers, the state follows, then the waker's frames from the innermost on,
/// and its marker. Each is an index into `labels`. Several samples can have the same path.
pub(crate) struct CallPaths<'a> {
    pub(crate) labels: Interner<Label>,
    pub(crate) counts: &'a StackCounts,
    /// By root.
    roots: Vec<Vec<usize>>,
    /// By frame, innermost first. A hidden frame has none.
    frames: Vec<Box<[usize]>>,
    no_frames: usize,
    /// By state, and by waker.
    states: [usize; State::ALL.len()],
    wakers: Vec<Vec<usize>>,
    only_event: Option<EventId>,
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
        let wakers = Vec::from_iter(counts.wakers.iter().map(|&(thread, end)| {
            let names = incomplete_marker(end).into_iter().chain([waker_marker(tables, thread)]);
            names.map(|name| marker(adapt_root(name))).collect()
        }));
        let (no_frames, states) =
            (marker(NO_FRAMES_MARKER.into()), State::ALL.map(|state| marker(state.marker())));
        Self {
            labels,
            counts,
            roots,
            frames,
            no_frames,
            states,
            wakers,
            only_event: None,
            is_inverted: false,
            marks_waits: counts.any_on_cpu,
        }
    }

    /// The label of each root's process. One may come several times.
    pub(crate) fn processes(&self) -> impl Iterator<Item = usize> + '_ {
        self.roots.iter().map(|root| root[0])
    }

    /// Makes the processes of the events that are `wanted` count as one.
    pub(crate) fn rename_processes_if(&mut self, wanted: impl Fn(EventId) -> bool, name: &str) {
        let label = intern(&mut self.labels, Label { name: name.to_owned(), ..Label::default() });
        let roots = self.roots.iter_mut().zip(&self.counts.roots);
        roots.filter(|(_, &(_, event, _))| wanted(event)).for_each(|(root, _)| root[0] = label);
    }

    /// Leaves out all other events, and so the markers of events. There must be several.
    pub(crate) fn keep_only(&mut self, event: EventId) {
        self.only_event = Some(event);
        self.roots.iter_mut().for_each(|root| drop(root.drain(1..2)));
    }

    /// The weight of all paths.
    pub(crate) fn total(&self) -> u64 {
        self.only_event.map_or(self.counts.total, |event| self.counts.event_totals[&event])
    }

    /// Each path, outermost first unless they are inverted, and its weight.
    pub(crate) fn iter(&self) -> impl Iterator<Item = io::Result<(Vec<usize>, u64)>> + '_ {
        self.counts
            .tally
            .entries()
            .filter_map(|entry| entry.map(|entry| self.path(entry)).transpose())
    }

    fn path(&self, Entry { frames, mut details, weight, .. }: Entry) -> Option<(Vec<usize>, u64)> {
        let (root, state) = (details.number() as usize, State::ALL[details.number() as usize]);
        let (_, event, end) = self.counts.roots[root];
        if self.only_event.is_some_and(|only| only != event) {
            return None;
        }
        let mut path = Vec::with_capacity(self.roots[root].len() + frames.len() + 1);
        path.extend(&self.roots[root]);
        if frames.is_empty() && !end.is_incomplete() {
            path.push(self.no_frames);
        }
        for frame in frames.iter().rev() {
            self.frames[frame.0 as usize].iter().rev().for_each(|&label| path.push(label));
        }
        if state != State::OnCpu && !self.wakers.is_empty() {
            path.push(self.states[state as usize]);
            if let Some(waker) = state.is_sleep().then(|| details.number().checked_sub(1)).flatten()
            {
                path.extend(details.list().into_iter().flat_map(|frame| &self.frames[frame]));
                path.extend(&self.wakers[waker as usize]);
            }
        } else if state != State::OnCpu && self.marks_waits {
            path.push(self.states[State::OffCpu as usize]);
        }
        if self.is_inverted {
            path.reverse();
        }
        Some((path, weight))
    }
}
