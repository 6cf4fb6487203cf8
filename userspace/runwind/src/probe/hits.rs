// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From hits to samples: each spec is an event, and its arguments are attributes.

use runwind_client::Value as Raw;
use runwind_probe::{Fetched, Moment, Reentries, Spec};
use runwind_profile::{Attribute, Description, EventId, Site, SiteKind};

use super::attach::Attached;
use crate::sink::DecodeHit;

pub fn description(specs: &[Spec]) -> Description {
    Description::of_probes(specs.iter().map(|spec| spec.name.clone()).collect())
}

pub fn decoder(sites: Vec<Attached>) -> DecodeHit {
    let mut reentries = Reentries::default();
    Box::new(move |stack, tables, sample| {
        let Some((id, values)) = stack.hit.clone() else { return true };
        let Some(Attached { spec, probe }) = sites.get(id as usize) else { return true };
        let mut values = values.map(|value| match value {
            Raw::Whole(bytes) => Fetched::Whole(bytes),
            Raw::Cut(bytes) => Fetched::Cut(bytes),
            Raw::Fault => Fetched::Fault,
        });
        if !reentries.is_hit(*spec, probe, sample.pid, values.clone().last()) {
            return false;
        }
        sample.event = EventId(*spec as u32);
        sample.site = Some(Site {
            function: tables.add_name(probe.function.as_bytes()),
            offset: probe.offset,
            kind: site_kind(probe.moment),
        });
        sample.attributes.extend(probe.arguments.iter().map(|argument| Attribute {
            name: tables.add_name(argument.name.as_bytes()),
            value: argument.value(&mut values),
        }));
        true
    })
}

fn site_kind(moment: Moment) -> SiteKind {
    match moment {
        Moment::Entry => SiteKind::Entry,
        Moment::Return => SiteKind::Return,
        Moment::TailCall => SiteKind::TailCall,
        Moment::Offset => SiteKind::Offset,
    }
}
