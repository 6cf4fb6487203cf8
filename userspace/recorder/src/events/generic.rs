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

/// The name that is shown for `name`, and its event.
pub(super) fn find(name: &str) -> Option<(String, Event)> {
    generic(name).or_else(|| cache(name))
}

/// The name that is shown for each event, and that event.
pub(super) fn all() -> impl Iterator<Item = (String, Event)> {
    let accesses = |unit| {
        ACCESSES.as_flattened().iter().filter_map(move |access| cache(&format!("{unit}-{access}")))
    };
    EVENTS
        .iter()
        .filter_map(|(.., names)| generic(names[0]))
        .chain(CACHES.iter().flat_map(accesses))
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
