// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What is written about each hit.

use std::fmt::Write;

use runwind_client::Value as Raw;
use runwind_collector::Stack;
use runwind_probe::{offset_text, Fetched, Moment, Spec, Value};
use runwind_profile::{json, text, Method, Sample, Tables};

use super::attach::Attached;
use crate::sink::Notes;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Text,
    Json,
    /// Only the stacks are written.
    Counts,
}

pub struct Hits {
    /// Each spec's name, and its number of hits.
    specs: Vec<(String, u64)>,
    sites: Vec<Attached>,
    style: Style,
}

impl Hits {
    pub fn new(specs: &[Spec], sites: Vec<Attached>, style: Style) -> Self {
        Self { specs: specs.iter().map(|spec| (spec.name.clone(), 0)).collect(), sites, style }
    }
}

impl Notes for Hits {
    const ARE_HITS: bool = true;

    fn of_sample(&mut self, stack: &Stack, tables: &Tables, sample: &Sample) -> String {
        let hit =
            stack.hit.clone().and_then(|(id, values)| Some((self.sites.get(id as usize)?, values)));
        let Some((Attached { spec, probe }, values)) = hit else { return String::new() };
        let (name, count) = &mut self.specs[*spec];
        *count += 1;
        let mut values = values.map(|value| match value {
            Raw::Whole(bytes) => Fetched::Whole(bytes),
            Raw::Cut(bytes) => Fetched::Cut(bytes),
            Raw::Fault => Fetched::Fault,
        });
        let arguments =
            probe.arguments.iter().map(|it| (it.name.as_bytes(), it.value(&mut values)));
        match self.style {
            Style::Counts => String::new(),
            Style::Text => as_text(name, arguments, tables, sample),
            Style::Json => {
                let arguments = arguments
                    .map(|(name, value)| format!("{}:{}", json::string(name), value.json()));
                let arguments = arguments.collect::<Vec<_>>().join(",");
                let [name, function] =
                    [&*name, &probe.function].map(|it| json::string(it.as_bytes()));
                let (site, offset) = (site_name(probe.moment), offset_text(probe.offset));
                format!(
                    r#""probe":{name},"function":{function},"site":"{site}","offset":"{offset}","args":{{{arguments}}},"#
                )
            }
        }
    }

    fn at_end(&self) -> String {
        let line = |(name, count): &(String, u64)| {
            format!("\n  {count} {}", text::printable(name.as_bytes()))
        };
        self.specs.iter().map(line).collect()
    }
}

fn site_name(moment: Moment) -> &'static str {
    match moment {
        Moment::Entry => "entry",
        Moment::Return => "return",
        Moment::TailCall => "tail call",
        Moment::Offset => "offset",
    }
}

fn as_text<'a>(
    name: &str,
    arguments: impl Iterator<Item = (&'a [u8], Value<'a>)>,
    tables: &Tables,
    sample: &Sample,
) -> String {
    let Sample { time, pid, tid, .. } = sample;
    let (seconds, microseconds) = (time / 1_000_000_000, time / 1000 % 1_000_000);
    let [process, name] = [tables.name(sample.process), name.as_bytes()].map(text::printable);
    let mut out = format!("{seconds}.{microseconds:06} {process} {pid}/{tid} {name}");
    for (name, value) in arguments {
        let _ = write!(out, " {}={value}", text::printable(name));
    }
    for frame in tables.frames_of(sample) {
        let mark = if frame.method == Method::Kernel { 'k' } else { ' ' };
        let _ = write!(out, "\n  {mark} {}", text::frame_line(tables, frame));
    }
    if let Some(marker) = text::incomplete_marker(sample.end) {
        let _ = write!(out, "\n    {marker}");
    }
    out + "\n\n"
}
