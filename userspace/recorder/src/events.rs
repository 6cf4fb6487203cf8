// SPDX-License-Identifier: GPL-2.0 OR MIT

//! perf's names for its generic events.

use runwind_client::uapi::{
    RUST_UNWIND_EVENT_CACHE as CACHE, RUST_UNWIND_EVENT_HARDWARE as HARDWARE,
    RUST_UNWIND_EVENT_SOFTWARE as SOFTWARE,
};
use runwind_client::Event;

/// The type, the config, and the names, of which the first is the one that is shown.
const EVENTS: [(u32, u32, &[&str]); 20] = [
    (SOFTWARE, 0, &["cpu-clock"]),
    (SOFTWARE, 1, &["task-clock"]),
    (SOFTWARE, 2, &["page-faults", "faults"]),
    (SOFTWARE, 3, &["context-switches", "cs"]),
    (SOFTWARE, 4, &["cpu-migrations", "migrations"]),
    (SOFTWARE, 5, &["minor-faults"]),
    (SOFTWARE, 6, &["major-faults"]),
    (SOFTWARE, 7, &["alignment-faults"]),
    (SOFTWARE, 8, &["emulation-faults"]),
    (SOFTWARE, 11, &["cgroup-switches"]),
    (HARDWARE, 0, &["cycles", "cpu-cycles"]),
    (HARDWARE, 1, &["instructions"]),
    (HARDWARE, 2, &["cache-references"]),
    (HARDWARE, 3, &["cache-misses"]),
    (HARDWARE, 4, &["branches", "branch-instructions"]),
    (HARDWARE, 5, &["branch-misses"]),
    (HARDWARE, 6, &["bus-cycles"]),
    (HARDWARE, 7, &["stalled-cycles-frontend", "idle-cycles-frontend"]),
    (HARDWARE, 8, &["stalled-cycles-backend", "idle-cycles-backend"]),
    (HARDWARE, 9, &["ref-cycles"]),
];

/// Both are in the order of their numbers. An access has one name for all, and one for misses.
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const ACCESSES: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// An event, and the name that outputs show for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedEvent {
    pub(crate) name: String,
    pub(crate) event: Event,
}

impl Default for NamedEvent {
    fn default() -> Self {
        Self { name: "cpu-clock".into(), event: Event::CPU_CLOCK }
    }
}

impl NamedEvent {
    /// Reads `NAME` or `NAME:MODIFIERS`. The error says what there is to choose from.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains(',') {
            return Err("a recording has one event; run runwind once for each".into());
        }
        let (name, modifiers) = text.split_once(':').unwrap_or((text, ""));
        let (name, event) = generic(name).or_else(|| cache(name)).ok_or_else(|| {
            let names = EVENTS.map(|(_, _, names)| names[0]).join(", ");
            format!("no such event; there are {names}, and cache events such as LLC-load-misses")
        })?;
        let (suffix, exclude_user, exclude_kernel) = match modifiers {
            "" | "uk" | "ku" => ("", false, false),
            "u" => (":u", false, true),
            "k" => (":k", true, false),
            _ => return Err("the modifiers are :u for user mode and :k for the kernel".into()),
        };
        Ok(Self { name: name + suffix, event: Event { exclude_user, exclude_kernel, ..event } })
    }

    /// Whether it counts nanoseconds.
    pub(crate) fn is_clock(&self) -> bool {
        self.event.kind == SOFTWARE && self.event.config <= 1
    }

    pub(crate) fn needs_pmu(&self) -> bool {
        self.event.kind != SOFTWARE
    }
}

fn generic(name: &str) -> Option<(String, Event)> {
    let (kind, config, names) = EVENTS.into_iter().find(|(_, _, names)| names.contains(&name))?;
    Some((names[0].into(), Event::new(kind, config)))
}

fn cache(name: &str) -> Option<(String, Event)> {
    let (unit, access) = CACHES
        .iter()
        .zip(0..)
        .find_map(|(cache, number)| Some((number, name.strip_prefix(cache)?.strip_prefix('-')?)))?;
    let index = ACCESSES.as_flattened().iter().position(|&known| known == access)? as u32;
    Some((name.into(), Event::new(CACHE, unit | ((index / 2) << 8) | ((index % 2) << 16))))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers are those of linux/perf_event.h.
    #[test]
    fn names_have_perf_s_numbers() {
        for (text, name, kind, config) in [
            ("faults", "page-faults", 1, 2),
            ("cs", "context-switches", 1, 3),
            ("cpu-cycles:uk", "cycles", 0, 0),
            ("branch-misses", "branch-misses", 0, 5),
            ("branch-load-misses", "branch-load-misses", 3, 0x1_0005),
            ("LLC-stores", "LLC-stores", 3, 0x102),
            ("dTLB-prefetch-misses", "dTLB-prefetch-misses", 3, 0x1_0203),
        ] {
            let expected = NamedEvent { name: name.into(), event: Event::new(kind, config) };
            assert_eq!(NamedEvent::parse(text), Ok(expected));
        }
    }

    #[test]
    fn a_modifier_leaves_out_the_other_mode() {
        let parse = |text| NamedEvent::parse(text).map(|named| (named.name, named.event));
        let user = Event { exclude_kernel: true, ..Event::CYCLES };
        let kernel = Event { exclude_user: true, ..Event::PAGE_FAULTS };
        assert_eq!(parse("cycles:u"), Ok(("cycles:u".into(), user)));
        assert_eq!(parse("faults:k"), Ok(("page-faults:k".into(), kernel)));
    }
}
