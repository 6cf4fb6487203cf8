// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Events, as perf spells them.

mod generic;
mod parser;
mod pmu;

use std::path::Path;

use runwind_client::uapi::RUST_UNWIND_EVENT_SOFTWARE as SOFTWARE;
use runwind_client::{Event, PmuEvent, Rate};

use pmu::{Pmu, DEVICES};

/// An event, and the name that outputs show for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedEvent {
    pub(crate) name: String,
    /// A tracepoint has none, and is known by its name.
    pub(crate) counter: Option<PmuEvent>,
    /// The rate that its text asks for.
    pub rate: Option<Rate>,
}

impl Default for NamedEvent {
    fn default() -> Self {
        Self { name: "cpu-clock".into(), counter: Some(Event::CPU_CLOCK.into()), rate: None }
    }
}

impl NamedEvent {
    /// Reads events with commas between them. The error points at what is wrong.
    pub fn parse(text: &str) -> Result<Vec<Self>, String> {
        parser::parse(text, &Pmu::all(Path::new(DEVICES)))
    }

    /// Whether it is a tracepoint, each hit of which is sampled unless there is a period.
    pub fn is_tracepoint(&self) -> bool {
        self.counter.is_none()
    }

    /// Whether it counts nanoseconds.
    pub(crate) fn is_clock(&self) -> bool {
        self.counter
            .is_some_and(|PmuEvent { event, .. }| event.kind == SOFTWARE && event.config <= 1)
    }

    pub(crate) fn needs_pmu(&self) -> bool {
        self.counter.is_some_and(|counter| counter.event.kind != SOFTWARE)
    }
}

/// The events other than tracepoints that have a name here, each with a few words on it.
pub fn known_events() -> Vec<(String, String)> {
    let pmus = Pmu::all(Path::new(DEVICES));
    let has_counters = pmus
        .iter()
        .any(|pmu| pmu.definition("instructions").or(pmu.definition("cpu_cycles")).is_some());
    let generic = generic::all().filter_map(|(name, Event { kind, .. })| {
        let words = if kind == SOFTWARE { "software event" } else { "hardware event" };
        (kind == SOFTWARE || has_counters).then(|| (name, words.to_owned()))
    });
    let named = pmus.iter().flat_map(|pmu| {
        let with_definition = |name: &str| {
            (format!("{}/{name}/", pmu.name), pmu.definition(name).unwrap_or_default())
        };
        Vec::from_iter(pmu.events().iter().map(String::as_str).map(with_definition))
    });
    generic.chain(named).collect()
}
