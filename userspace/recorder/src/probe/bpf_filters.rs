// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A BPF program on a tracepoint hides each hit for which it returns 0, and nothing counts those.

use std::collections::HashSet;

use runwind_client::bpf_filter_count;
use runwind_probe::Place;
use runwind_profile::text::counted;

use super::hits::Attached;

/// The tracepoints that the user has been warned of.
#[derive(Default)]
pub(super) struct BpfFilters(HashSet<u64>);

impl BpfFilters {
    /// A warning of any other tracepoints among `sites` that have a program now.
    pub(super) fn check(&mut self, sites: &[Attached]) -> Option<String> {
        // A kernel without BPF refuses the question.
        let is_new = |site: &&Attached| {
            matches!(site.probe.place, Place::Tracepoint(id)
                if bpf_filter_count(id).is_ok_and(|count| count > 0) && self.0.insert(id))
        };
        let mut filtered = sites.iter().filter(is_new);
        let first = &filtered.next()?.probe.function;
        let others = match filtered.count() {
            0 => String::new(),
            count => format!(" and {}", counted(count as u64, "other tracepoint")),
        };
        Some(format!(
            "hits may be missing: a BPF program is on {first}{others}, and the kernel drops those for which it returns 0"
        ))
    }
}
