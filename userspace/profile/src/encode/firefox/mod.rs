// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Firefox Profiler's processed format. Each thread has tables of its own, stored by column.

mod code;
mod libraries;
mod samples;
mod thread;
mod timeline;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use serde_json::{json, Value};

use crate::call_paths::process_name;
use crate::json::Object;
use crate::text::printable;
use crate::{Context, Description, Encoder, NameId, Sample, Scratch, Tables};
use code::CATEGORIES;
use libraries::Libraries;
use samples::{Samples, SortedSamples, ThreadId};

/// Nanoseconds.
const MILLISECOND: f64 = 1e6;

/// What all threads share.
struct Shared<'a> {
    tables: &'a Tables,
    description: &'a Description,
    scratch: &'a Scratch,
    /// When the profile starts, by `CLOCK_MONOTONIC`.
    zero: u64,
    event_labels: Vec<String>,
    event_markers: Vec<String>,
    libraries: Libraries,
}

pub(crate) struct Firefox {
    scratch: Scratch,
    samples: Samples,
    /// The time of each thread's latest sample, and its `comm`.
    threads: BTreeMap<ThreadId, (u64, NameId)>,
    earliest: u64,
}

impl Encoder for Firefox {
    fn add(&mut self, context: Context, sample: &Sample, _: &mut dyn Write) -> io::Result<()> {
        let Sample { pid, tid, time, process, .. } = *sample;
        let latest = self.threads.entry((pid, tid)).or_insert((time, process));
        if latest.0 <= time {
            *latest = (time, process);
        }
        self.earliest = self.earliest.min(time);
        self.samples.add(context, sample)
    }

    fn finish(&mut self, context: Context, out: &mut dyn Write) -> io::Result<()> {
        let (tables, description) = (context.tables, &context.metadata.description);
        let mut samples =
            std::mem::replace(&mut self.samples, Samples::new(&self.scratch)).sort()?;
        let mut shared = Shared {
            tables,
            description,
            scratch: &self.scratch,
            zero: description.start.map_or(self.earliest, |start| start.monotonic),
            event_labels: description.event_labels(),
            event_markers: description.event_markers(),
            libraries: Libraries::default(),
        };
        let mut out = BufWriter::new(out);
        Object::write(&mut out, |profile| {
            profile.member("meta", meta(description, tables))?;
            profile.member("pages", [(); 0])?;
            self.write_threads(&mut shared, &mut samples, profile.start("threads")?)?;
            profile.member("libs", shared.libraries.json(tables))
        })?;
        writeln!(out)?;
        out.flush()
    }
}

impl Firefox {
    pub(crate) fn new(scratch: &Scratch) -> Self {
        let (samples, threads) = (Samples::new(scratch), BTreeMap::new());
        Self { scratch: scratch.clone(), samples, threads, earliest: u64::MAX }
    }

    fn write_threads(
        &self,
        shared: &mut Shared,
        samples: &mut SortedSamples,
        out: &mut impl Write,
    ) -> io::Result<()> {
        out.write_all(b"[")?;
        for (index, (&(pid, tid), thread)) in self.threads.iter().enumerate() {
            let any = || self.threads.range((pid, 0)..).next().map(|(_, thread)| thread);
            let main = self.threads.get(&(pid, pid)).or_else(any).unwrap_or(thread);
            let [name, main] = [thread, main].map(|&(_, comm)| process_name(shared.tables, comm));
            let members = json!({
                "name": name, "processName": main,
                "pid": pid.to_string(), "tid": tid, "isMainThread": pid == tid,
                "processType": "default", "processStartupTime": 0, "processShutdownTime": null,
                "registerTime": 0, "unregisterTime": null, "pausedRanges": [],
            });
            out.write_all(if index > 0 { b"," } else { b"" })?;
            Object::write(out, |object| {
                for (name, value) in members.as_object().into_iter().flatten() {
                    object.member(name, value)?;
                }
                thread::write_tables(shared, samples, (pid, tid), object)
            })?;
        }
        out.write_all(b"]")
    }
}

fn meta(description: &Description, tables: &Tables) -> Value {
    // With one type of stack, the profiler does not offer its filter for scripts.
    let is_all_native = !tables.frames.iter().any(|frame| frame.kind.is_from_interpreter());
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
        "usesOnlyOneStackType": is_all_native, "sourceCodeIsNotOnSearchfox": true,
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs"},
        "markerSchema": [{
            "name": "hit", "display": ["marker-chart", "marker-table"],
            "tableLabel": "{marker.data.args}",
            "data": [field("site", "Site"), field("args", "Arguments")],
        }],
    })
}

/// Writes a table of `length` rows, whose columns `fill` gives.
fn write_table<W: Write>(
    thread: &mut Object<W>,
    name: &str,
    length: usize,
    fill: impl FnOnce(&mut Object<W>) -> io::Result<()>,
) -> io::Result<()> {
    Object::write(thread.start(name)?, |table| {
        table.member("length", length)?;
        fill(table)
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
