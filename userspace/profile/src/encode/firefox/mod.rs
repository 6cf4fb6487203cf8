// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Firefox Profiler's processed format. Each thread has tables of its own, stored by column.

mod libraries;
mod thread;
mod timeline;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{json, Value};

use crate::call_tree::process_name;
use crate::text::printable;
use crate::{Context, Description, Encoder, Sample};
use libraries::Libraries;
use thread::{Shared, Thread, CATEGORIES};

/// Nanoseconds.
const MILLISECOND: f64 = 1e6;

#[derive(Serialize)]
struct Profile {
    meta: Value,
    pages: [(); 0],
    /// As text, a thread takes a fraction of the memory.
    threads: Vec<Box<RawValue>>,
    libs: Vec<Value>,
}

#[derive(Default)]
pub(crate) struct Firefox {
    threads: BTreeMap<(u32, u32), Vec<Sample>>,
}

impl Encoder for Firefox {
    fn add(&mut self, _: Context, sample: &Sample, _: &mut dyn Write) -> io::Result<()> {
        self.threads.entry((sample.pid, sample.tid)).or_default().push(sample.clone());
        Ok(())
    }

    fn finish(&mut self, context: Context, out: &mut dyn Write) -> io::Result<()> {
        let (tables, description) = (context.tables, &context.metadata.description);
        for samples in self.threads.values_mut() {
            samples.sort_by_key(|sample| sample.time);
        }
        let first = self.threads.values().map(|samples| samples[0].time).min().unwrap_or(0);
        let mut shared = Shared {
            tables,
            description,
            zero: description.start.map_or(first, |start| start.monotonic),
            event_labels: description.event_labels(),
            event_markers: description.event_markers(),
            libraries: Libraries::default(),
        };
        let name_of = |samples: &[Sample]| process_name(tables, samples[samples.len() - 1].process);
        let mut threads = Vec::new();
        for (&(pid, tid), samples) in &self.threads {
            let any = || self.threads.range((pid, 0)..).next().map(|(_, samples)| samples);
            let main = self.threads.get(&(pid, pid)).or_else(any).unwrap_or(samples);
            let mut thread = json!({
                "name": name_of(samples), "processName": name_of(main), "processType": "default",
                "pid": pid.to_string(), "tid": tid, "isMainThread": pid == tid,
                "processStartupTime": 0, "processShutdownTime": null,
                "registerTime": 0, "unregisterTime": null, "pausedRanges": [],
            });
            Thread::default().add_tables(&mut shared, samples, &mut thread);
            threads.push(crate::json::rendered(&thread)?);
        }
        let libs = shared.libraries.json(tables);
        let mut out = BufWriter::new(out);
        crate::json::write_line(
            &Profile { meta: meta(description), pages: [], threads, libs },
            &mut out,
        )?;
        out.flush()
    }
}

fn meta(description: &Description) -> Value {
    let category =
        |(name, colour)| json!({"name": name, "color": colour, "subcategories": ["Other"]});
    let field =
        |key, label| json!({"key": key, "label": label, "format": "string", "searchable": true});
    json!({
        // The profiler upgrades any earlier version as it loads it.
        "version": 27, "preprocessedProfileVersion": 47,
        "product": format!("runwind {}", printable(description.name.as_bytes())),
        "startTime": number(description.start.map_or(0, |start| start.wall) as f64 / MILLISECOND),
        "interval": number(timeline::interval(description) as f64 / MILLISECOND),
        "categories": CATEGORIES.map(category),
        "processType": 0, "stackwalk": 1, "symbolicated": true,
        "usesOnlyOneStackType": true, "sourceCodeIsNotOnSearchfox": true,
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs"},
        "markerSchema": [{
            "name": "hit", "display": ["marker-chart", "marker-table"],
            "tableLabel": "{marker.data.args}",
            "data": [field("site", "Site"), field("args", "Arguments")],
        }],
    })
}

/// A whole number is written without `.0`, which would lengthen most cells.
fn number(value: f64) -> Value {
    let whole = value as i64;
    if whole as f64 == value {
        whole.into()
    } else {
        value.into()
    }
}
