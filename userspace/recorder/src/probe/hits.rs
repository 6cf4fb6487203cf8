// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From hits to samples: each spec is an event, and its arguments are attributes.

use runwind_client::Value as Raw;
use runwind_collector::Stack;
use runwind_probe::{Fetched, Reentries};
use runwind_profile::{Attribute, EventId, Sample, Site, Tables};

use super::attach::Attached;

/// The probes that are attached, by which their hits are read.
pub struct Hits {
    sites: Vec<Attached>,
    reentries: Reentries,
    /// For each spec: what the summary says if it has no hits.
    pub(crate) remarks_on_none: Vec<&'static str>,
}

impl Hits {
    pub(super) fn new(sites: Vec<Attached>, remarks_on_none: Vec<&'static str>) -> Self {
        Self { sites, reentries: Reentries::default(), remarks_on_none }
    }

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
        let Some((id, values)) = stack.hit.clone() else { return true };
        let Some(Attached { spec, probe }) = self.sites.get(id as usize) else { return true };
        let mut values = values.map(|value| match value {
            Raw::Whole(bytes) => Fetched::Whole(bytes),
            Raw::Cut(bytes) => Fetched::Cut(bytes),
            Raw::Fault => Fetched::Fault,
        });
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
