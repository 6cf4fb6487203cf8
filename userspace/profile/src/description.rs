// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the samples of a profile measure.

use std::time::UNIX_EPOCH;

use runwind_symbols::text::printable;
use rustc_hash::FxHashMap;

use crate::{EventId, Rate};

pub(crate) const SECOND: u64 = 1_000_000_000;
/// The [`name`](Description::name) of a profile of hits.
pub(crate) const PROBE: &str = "probe";
/// That of a profile of timed calls.
pub(crate) const LATENCY: &str = "latency";
/// How the marker of a probe starts, and that of any other event.
pub(crate) const EVENT_MARKERS: [&str; 2] = ["[probe: ", "[event: "];
/// In characters. So many fit the title of a flame graph.
const LONGEST_TARGET: usize = 72;
const LONGEST_QUERY: usize = 128;

/// What the [`weight`](crate::Sample::weight) of a sample measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// Each weight is 1, and nothing more is known.
    Samples,
    /// The periods of a CPU clock: 1, unless the rate was lowered.
    CpuTime,
    /// The nanoseconds for which the thread was away.
    OffCpuTime,
    /// The nanoseconds of a wait, or of one period on the CPU.
    WallTime,
    /// The events since the last sample.
    Events,
    /// Each weight is 1, for one hit of a probe.
    Hits,
    /// The value of an argument of a hit. The description has its name.
    Argument,
    /// The nanoseconds from the entry of a call to its return.
    Latency,
    /// The bytes that a sampled allocation stands for.
    Bytes,
}

impl Quantity {
    /// Whether weights are nanoseconds.
    pub fn is_nanoseconds(self) -> bool {
        self.has_waits() || self == Self::Latency
    }

    pub(crate) fn has_waits(self) -> bool {
        matches!(self, Self::OffCpuTime | Self::WallTime)
    }

    /// Whether its events are the specs of probes, whose weights add up.
    pub(crate) fn is_of_probes(self) -> bool {
        matches!(self, Self::Hits | Self::Argument | Self::Latency)
    }

    /// What all weights together are called.
    pub fn whole(self) -> &'static str {
        match self {
            Self::Samples | Self::CpuTime => "samples",
            Self::OffCpuTime | Self::WallTime | Self::Latency => "time",
            Self::Events => "events",
            Self::Hits => "hits",
            Self::Argument => "sum",
            Self::Bytes => "bytes",
        }
    }

    /// What a sample is called.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Hits | Self::Argument => "hit",
            Self::Latency => "call",
            _ => "sample",
        }
    }
}

/// One moment by two clocks, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp {
    /// Since 1970, in UTC.
    pub wall: u64,
    /// `CLOCK_MONOTONIC`, as in samples.
    pub monotonic: u64,
}

impl Timestamp {
    /// Reads both clocks.
    pub fn now() -> Self {
        let (wall, monotonic) = runwind_symbols::clock::with_wall_time();
        let wall = wall.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self { wall: wall.as_nanos() as u64, monotonic }
    }

    /// The wall time of another moment, if nobody has set the clock in between.
    pub(crate) fn wall_at(self, monotonic: u64) -> u64 {
        self.wall.saturating_add(monotonic).saturating_sub(self.monotonic)
    }

    /// The inverse of [`wall_at`](Self::wall_at).
    pub(crate) fn monotonic_at(self, wall: u64) -> u64 {
        self.monotonic.saturating_add(wall).saturating_sub(self.wall)
    }
}

/// What a profile measures. Give it to [`Output::described`](crate::Output::described).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// What was sampled: `off-cpu`, `wall`, `probe`, `latency`, `heap`, the name of an argument, or
    /// perf's names for its events.
    pub name: String,
    /// What weights measure.
    pub quantity: Quantity,
    /// How often it was sampled, if that was at a known, fixed rate.
    pub rate: Option<Rate>,
    /// When sampling began.
    pub start: Option<Timestamp>,
    /// The name of each event, such as a probe's spec. Without any, `name` is the only event.
    pub events: Vec<String>,
    /// The command or whatever else was followed, for people. It is empty if that is not known.
    pub target: String,
    /// The options that picked or changed these samples, for people. It is empty for a whole run.
    pub query: String,
}

/// A recording of version 1 says no more than this.
impl Default for Description {
    fn default() -> Self {
        Self { start: None, ..Self::starting_now("samples", Quantity::Samples, None) }
    }
}

impl Description {
    /// In a profile of the heap: the event of a block that was never freed.
    pub const LIVE: EventId = EventId(0);
    /// There every block has this event, whether or not it is live too.
    pub const ALLOCATED: EventId = EventId(1);

    /// For sampling that is about to begin.
    pub fn starting_now(name: &str, quantity: Quantity, rate: impl Into<Option<Rate>>) -> Self {
        let (rate, start) = (rate.into(), Some(Timestamp::now()));
        Self {
            name: name.to_owned(),
            quantity,
            rate,
            start,
            events: Vec::new(),
            target: String::new(),
            query: String::new(),
        }
    }

    /// For probes with these specs, which are about to be attached.
    pub fn of_probes(specs: Vec<String>) -> Self {
        Self { events: specs, ..Self::starting_now(PROBE, Quantity::Hits, Rate::Period(1)) }
    }

    /// For probes whose hits weigh the argument with this name.
    pub fn of_argument(specs: Vec<String>, name: &str) -> Self {
        Self { name: name.to_owned(), quantity: Quantity::Argument, ..Self::of_probes(specs) }
    }

    /// For probes whose calls are timed.
    pub fn of_latency(specs: Vec<String>) -> Self {
        Self { name: LATENCY.to_owned(), quantity: Quantity::Latency, ..Self::of_probes(specs) }
    }

    /// For a sample of the heap in every `period` bytes.
    pub fn of_heap(period: u64) -> Self {
        let events = vec!["live".to_owned(), "allocated".to_owned()];
        Self { events, ..Self::starting_now("heap", Quantity::Bytes, Rate::Period(period)) }
    }

    /// Whether it has several events whose weights must not be added up.
    pub fn has_separate_events(&self) -> bool {
        self.events.len() > 1 && !self.quantity.is_of_probes()
    }

    /// Says what is followed. A long text is cut, since each block of a recording repeats it.
    pub fn with_target(self, target: &str) -> Self {
        Self { target: cut_to(target, LONGEST_TARGET), ..self }
    }

    /// Notes a query, after any that made the recording which it is asked of.
    pub fn add_query(&mut self, options: &str) {
        if !options.is_empty() {
            let separator = if self.query.is_empty() { "" } else { ", then " };
            self.query = cut_to(&format!("{}{separator}{options}", self.query), LONGEST_QUERY);
        }
    }

    /// The printable line by which an output says that it answers a query.
    pub(crate) fn query_note(&self) -> Option<String> {
        (!self.query.is_empty()).then(|| format!("query: {}", printable(self.query.as_bytes())))
    }

    /// The name as the user gave it. Show it through [`text`](crate::text).
    pub fn event_name(&self, event: EventId) -> &str {
        self.events.get(event.0 as usize).unwrap_or(&self.name)
    }

    /// The nanoseconds of CPU time from one sample to the next, if a clock took them.
    pub fn clock_period(&self) -> Option<u64> {
        match self.rate? {
            _ if !matches!(self.quantity, Quantity::CpuTime | Quantity::WallTime) => None,
            Rate::Period(period) => Some(period),
            Rate::Frequency(frequency) => SECOND.checked_div(frequency.into()),
        }
    }

    /// A printable name for each event. Specs that differ only in their arguments get a number.
    pub(crate) fn event_labels(&self) -> Vec<String> {
        let mut uses = FxHashMap::<&str, usize>::default();
        let mut labels = Vec::new();
        for event in &self.events {
            let count = uses.entry(event).or_default();
            *count += 1;
            let name = printable(event.as_bytes());
            labels.push(if *count == 1 { name } else { format!("{name} #{count}") });
        }
        labels
    }

    /// For each event, the frame at the root of its stacks. A single event needs none.
    pub(crate) fn event_markers(&self) -> Vec<String> {
        if self.events.len() < 2 {
            return Vec::new();
        }
        let start = EVENT_MARKERS[usize::from(self.has_separate_events())];
        self.event_labels().iter().map(|label| format!("{start}{label}]")).collect()
    }
}

fn cut_to(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
