// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Firefox Profiler's processed format. Each thread has tables of its own, stored by column.

mod libraries;
mod table;
mod thread;
mod timeline;

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::call_tree::process_name;
use crate::text::printable;
use crate::{json, Description, Sample, Tables};
use libraries::Libraries;
use thread::{Shared, Thread, CATEGORIES};

/// The profiler upgrades any earlier version as it loads it.
const VERSIONS: &str = r#""version":27,"preprocessedProfileVersion":47"#;
const UNITS: &str = r#"{"time":"ms","eventDelay":"ms","threadCPUDelta":"µs"}"#;
/// How the marker of a hit is shown.
const HIT_SCHEMA: &str = concat!(
    r#"{"name":"hit","display":["marker-chart","marker-table"],"tableLabel":"{marker.data.args}","data":["#,
    r#"{"key":"site","label":"Site","format":"string","searchable":true},"#,
    r#"{"key":"args","label":"Arguments","format":"string","searchable":true}]}"#,
);

#[derive(Default)]
pub(super) struct Firefox {
    threads: BTreeMap<(u32, u32), Vec<Sample>>,
}

impl Firefox {
    pub(super) fn add(&mut self, sample: &Sample) {
        self.threads.entry((sample.pid, sample.tid)).or_default().push(sample.clone());
    }

    pub(super) fn write(
        &mut self,
        tables: &Tables,
        description: &Description,
        out: &mut impl Write,
    ) -> io::Result<()> {
        self.threads.values_mut().for_each(|samples| samples.sort_by_key(|sample| sample.time));
        let first = self.threads.values().map(|samples| samples[0].time).min().unwrap_or(0);
        let (zero, wall) = description.start.map_or((first, 0), |it| (it.monotonic, it.wall));
        let interval = milliseconds(timeline::interval(description));
        let categories = CATEGORIES.map(|(name, colour)| {
            format!(r#"{{"name":"{name}","color":"{colour}","subcategories":["Other"]}}"#)
        });
        write!(
            out,
            r#"{{"meta":{{{VERSIONS},"product":{},"startTime":{},"interval":{interval},"categories":[{}],"processType":0,"stackwalk":1,"symbolicated":true,"usesOnlyOneStackType":true,"sourceCodeIsNotOnSearchfox":true,"sampleUnits":{UNITS},"markerSchema":[{HIT_SCHEMA}]}},"pages":[],"threads":["#,
            quoted(&format!("runwind {}", printable(description.name.as_bytes()))),
            milliseconds(wall),
            categories.join(","),
        )?;

        let mut shared = Shared {
            tables,
            description,
            zero,
            event_labels: description.event_labels(),
            event_markers: description.event_markers(),
            libraries: Libraries::default(),
        };
        let name_of = |samples: &[Sample]| process_name(tables, samples[samples.len() - 1].process);
        for (position, (&(pid, tid), samples)) in self.threads.iter().enumerate() {
            let any = || self.threads.range((pid, 0)..).next().map(|(_, samples)| samples);
            let main = self.threads.get(&(pid, pid)).or_else(any).unwrap_or(samples);
            write!(
                out,
                r#"{}{{"name":{},"processName":{},"pid":"{pid}","tid":{tid},"isMainThread":{},"processType":"default","processStartupTime":0,"processShutdownTime":null,"registerTime":0,"unregisterTime":null,"pausedRanges":[]"#,
                if position > 0 { ",\n" } else { "\n" },
                quoted(&name_of(samples)),
                quoted(&name_of(main)),
                pid == tid,
            )?;
            Thread::new(&mut shared).write(samples, out)?;
        }
        writeln!(out, r#"],"libs":[{}]}}"#, shared.libraries.json(tables))
    }
}

fn quoted(text: &str) -> String {
    json::string(text.as_bytes())
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}
