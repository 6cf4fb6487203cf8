// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Passes the samples that meet all criteria, and counts the others.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{event_names, function_names, is_same_function, is_same_name};
use super::{Criterion, LeftOut, Pattern, Survey};
use crate::call_paths::process_name;
use crate::labels::Labeller;
use crate::text::incomplete_marker;
use crate::{
    Detail, EventId, Frame, FrameId, Metadata, NameId, Sample, StackEnd, StackId, State, Tables,
};

/// Criteria in terms of one recording's ids, so that no name is compared for a sample.
pub struct Selector {
    filters: Vec<(Filter, LeftOut)>,
    time: Range<u64>,
}

enum Filter {
    Pid(Vec<u32>),
    Tid(Vec<u32>),
    Comm(FxHashSet<NameId>),
    Event(FxHashSet<EventId>),
    State(Vec<State>),
    Time(Range<u64>),
    Focus(Matches),
    Ignore(Matches),
    /// The frames that have the function, each with the same frame less what is inlined into that.
    Callers(FxHashMap<FrameId, FrameId>),
}

/// The frames that patterns match, and the ends whose markers they match.
struct Matches {
    frames: FxHashSet<FrameId>,
    ends: FxHashSet<StackEnd>,
}

impl Selector {
    /// The arguments come from a whole reading. `detail` says which functions the output shows.
    pub fn new(
        criteria: &[Criterion],
        survey: &Survey,
        tables: &mut Tables,
        metadata: &Metadata,
        detail: Detail,
    ) -> Self {
        let mut time = survey.time(metadata);
        let origin = time.start;
        let filters = criteria.iter().map(|criterion| {
            let filter = match criterion {
                Criterion::Pid(pids) => Filter::Pid(pids.clone()),
                Criterion::Tid(tids) => Filter::Tid(tids.clone()),
                Criterion::Comm(wanted) => {
                    let names = survey.threads.iter().map(|&(.., name)| name);
                    let named = names.map(|name| (name, process_name(tables, name)));
                    Filter::Comm(ids_of(wanted, named))
                }
                Criterion::Event(wanted) => {
                    Filter::Event(ids_of(wanted, event_names(&metadata.description)))
                }
                Criterion::State(states) => Filter::State(states.clone()),
                Criterion::Time(range) => {
                    let range = range.on_clock(origin, metadata.description.start);
                    let [start, end] =
                        [range.start, range.end].map(|moment| moment.clamp(time.start, time.end));
                    time = start..end.max(start);
                    Filter::Time(range)
                }
                Criterion::Focus(patterns) => {
                    Filter::Focus(Matches::find(patterns, survey, tables, detail))
                }
                Criterion::Ignore(patterns) => {
                    Filter::Ignore(Matches::find(patterns, survey, tables, detail))
                }
                Criterion::Callers(function) => {
                    Filter::Callers(frames_ending_in(function, tables, detail))
                }
            };
            (filter, LeftOut { option: criterion.option(), samples: 0, weight: 0 })
        });
        Self { filters: filters.collect(), time }
    }

    /// Moves the start and the end of the run to those of the selected time.
    pub fn narrow(&self, metadata: &mut Metadata) {
        if let Some(start) = &mut metadata.description.start {
            start.wall = start.wall.saturating_add(self.time.start.saturating_sub(start.monotonic));
            start.monotonic = self.time.start;
            metadata.end = Some(self.time.end);
        }
    }

    /// Whether the sample counts. A wait may be shortened, and a stack cut.
    pub fn admits(&mut self, tables: &mut Tables, sample: &mut Sample) -> bool {
        self.filters.iter_mut().all(|(filter, left_out)| {
            let weight = sample.weight;
            let is_admitted = filter.admits(tables, sample);
            let kept = if is_admitted { sample.weight } else { 0 };
            left_out.samples += u64::from(!is_admitted);
            left_out.weight = left_out.weight.saturating_add(weight - kept);
            is_admitted
        })
    }

    /// What each criterion has left out so far.
    pub fn left_out(&self) -> Vec<LeftOut> {
        self.filters.iter().map(|&(_, left_out)| left_out).collect()
    }
}

impl Filter {
    fn admits(&self, tables: &mut Tables, sample: &mut Sample) -> bool {
        match self {
            Self::Pid(pids) => pids.contains(&sample.pid),
            Self::Tid(tids) => tids.contains(&sample.tid),
            Self::Comm(names) => names.contains(&sample.process),
            Self::Event(events) => events.contains(&sample.event),
            Self::State(states) => {
                let (mut is_kept, parts) = (false, sample.parts());
                for (part, weight) in parts {
                    if states.iter().any(|state| state.covers(part)) {
                        is_kept = true;
                    } else if part.is_sleep() {
                        (sample.time, sample.weight) =
                            (sample.time.saturating_add(weight), sample.weight - weight);
                    } else {
                        sample.weight -= weight;
                    }
                }
                is_kept
            }
            Self::Time(range) if sample.off_cpu && sample.weight > 0 => {
                let end = sample.time.saturating_add(sample.weight).min(range.end);
                sample.time = sample.time.max(range.start);
                sample.weight = end.saturating_sub(sample.time);
                sample.weight > 0
            }
            Self::Time(range) => range.contains(&sample.time),
            Self::Focus(matches) => matches.any_in(tables, sample),
            Self::Ignore(matches) => !matches.any_in(tables, sample),
            Self::Callers(frames) => {
                if let Some(kernel) = cut(tables, sample.kernel, frames) {
                    sample.kernel = kernel;
                } else if let Some(user) = cut(tables, sample.user, frames) {
                    (sample.kernel, sample.user) = (StackId::EMPTY, user);
                } else {
                    return false;
                }
                true
            }
        }
    }
}

impl Matches {
    fn find(patterns: &[Pattern], survey: &Survey, tables: &Tables, detail: Detail) -> Self {
        let matches = |name: &String| patterns.iter().any(|pattern| pattern.matches(name));
        let labeller = Labeller::new(tables, detail);
        let frames = (0..).map(FrameId).zip(&tables.frames).filter(|(_, frame)| {
            function_names(&labeller, tables, frame).any(|(_, names)| names.iter().any(matches))
        });
        let ends = survey.ends.iter().filter(|&&end| incomplete_marker(end).iter().any(matches));
        Self { frames: frames.map(|(id, _)| id).collect(), ends: ends.copied().collect() }
    }

    fn any_in(&self, tables: &Tables, sample: &Sample) -> bool {
        let mut frames =
            tables.stacks.frames(sample.kernel).chain(tables.stacks.frames(sample.user));
        self.ends.contains(&sample.end) || frames.any(|frame| self.frames.contains(&frame))
    }
}

fn ids_of<Id: Eq + std::hash::Hash>(
    wanted: &[String],
    named: impl IntoIterator<Item = (Id, String)>,
) -> FxHashSet<Id> {
    let is_wanted = |name: &str| wanted.iter().any(|wanted| is_same_name(wanted, name));
    named.into_iter().filter(|(_, name)| is_wanted(name)).map(|(id, _)| id).collect()
}

fn frames_ending_in(
    function: &str,
    tables: &mut Tables,
    detail: Detail,
) -> FxHashMap<FrameId, FrameId> {
    let (labeller, mut found) = (Labeller::new(tables, detail), FxHashMap::default());
    for id in (0..tables.frames.len() as u32).map(FrameId) {
        let frame = *tables.frame(id);
        let innermost = function_names(&labeller, tables, &frame)
            .find(|(_, names)| names.iter().any(|name| is_same_function(function, name)));
        if let Some((place, _)) = innermost {
            let place = frame.place.map(|_| tables.add_place(place));
            let is_whole = place == frame.place;
            found
                .insert(id, if is_whole { id } else { tables.add_frame(Frame { place, ..frame }) });
        }
    }
    found
}

/// The stack up to the innermost of `frames`, if it has one.
fn cut(
    tables: &mut Tables,
    stack: StackId,
    frames: &FxHashMap<FrameId, FrameId>,
) -> Option<StackId> {
    let (callers, last) = tables
        .stacks
        .calls(stack)
        .find_map(|(callers, frame)| Some((callers, frames.get(&frame)?)))?;
    Some(tables.add_stack(callers, *last))
}
