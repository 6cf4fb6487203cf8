// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From hits to samples: each spec is an event, and its arguments are attributes.

use runwind_collector::Stack;
use runwind_probe::{Probe, Reentries};
use runwind_profile::{Attribute, EventId, Sample, Site, Tables};

/// The probes that are attached, by which their hits are read.
#[derive(Default)]
pub struct Hits {
    /// Each with the index of its spec. A probe's id is its own index.
    pub(super) sites: Vec<(usize, Probe)>,
    reentries: Reentries,
    /// For each spec: what the summary says if it has no hits.
    pub(crate) remarks_on_none: Vec<&'static str>,
}

impl Hits {
    /// How many probes are attached.
    pub fn site_count(&self) -> usize {
        self.sites.len()
    }

    /// Adds to a sample what the values of its hit say. Returns whether it is to be kept.
    pub(crate) fn decode(
        &mut self,
        stack: &Stack,
        tables: &mut Tables,
        sample: &mut Sample,
    ) -> bool {
        let Some((id, mut values)) = stack.hit.clone() else { return true };
        let Some((spec, probe)) = self.sites.get(id as usize) else { return true };
        if !self.reentries.is_hit(*spec, probe, sample.pid, values.clone().last()) {
            return false;
        }
        sample.event = EventId(*spec as u32);
        sample.site = Some(Site {
            function: tables.add_name(probe.function.as_bytes()),
            offset: probe.offset,
            kind: probe.kind,
        });
        sample.attributes.extend(probe.arguments.iter().map(|argument| Attribute {
            name: tables.add_name(argument.name.as_bytes()),
            value: argument.value(&mut values),
        }));
        true
    }
}
