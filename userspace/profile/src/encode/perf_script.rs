// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The text of `perf script`, which many tools import.

use std::io::{self, Write};

use super::folded::process_field;
use super::listing::Style;
use crate::call_paths::{process_name, NO_FRAMES_MARKER, OFF_CPU_MARKER};
use crate::description::SECOND;
use crate::text::{self, incomplete_marker, printable};
use crate::{Context, Description, Detail, Frame, FrameKind, Quantity, Sample, Tables};

pub(crate) struct PerfScript {
    event_markers: Vec<String>,
}

impl PerfScript {
    pub(crate) fn new(description: &Description) -> Self {
        let is_in_header = description.has_separate_events();
        Self { event_markers: if is_in_header { Vec::new() } else { description.event_markers() } }
    }
}

impl Style for PerfScript {
    type Text = String;

    fn frame(tables: &Tables, frame: &Frame, detail: Detail) -> io::Result<String> {
        let object = match frame.object.map(|name| tables.name(name)) {
            Some(b"[kernel]") if frame.kind == FrameKind::Kernel => "[kernel.kallsyms]".to_owned(),
            object => one_word(object.unwrap_or(b"[unknown]")),
        };
        let object = interpreted_object(tables, frame).unwrap_or(object);
        let mut lines = String::new();
        for place in tables.places(frame).filter(|place| detail.shows(place)) {
            let name = text::place_name(tables, frame, &place);
            let distance = match frame.function {
                Some(_) if !frame.kind.is_from_interpreter() => {
                    format!("+{:#x}", frame.offset_in_function())
                }
                _ => String::new(),
            };
            let object = if place.is_inlined() { "inlined" } else { &object };
            lines += &format!("\t{:16x} {name}{distance} ({object})\n", frame.address.value());
            if let Some(line) = text::source_line(tables, &place).filter(|_| detail.lines) {
                lines += &format!("  {}\n", line.replace(' ', r"\x20"));
            }
        }
        Ok(lines)
    }

    fn sample(
        &self,
        context: Context,
        sample: &Sample,
        [frames, _]: [Vec<&Self::Text>; 2],
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let (tables, description) = (context.tables, &context.metadata.description);
        let Sample { pid, tid, cpu, weight, .. } = sample;
        let process = header_field(process_name(tables, sample.process));
        let (seconds, microseconds) = (sample.time / SECOND, sample.time % SECOND / 1000);
        // Collapsers keep only the first event that they meet, so all specs pass for one.
        let own = description.has_separate_events().then(|| description.event_name(sample.event));
        let event = event_field(own.unwrap_or(&description.name));
        writeln!(out, "{process} {pid:5}/{tid:<5} [{cpu:03}] {seconds:5}.{microseconds:06}: {weight:10} {event}:")?;

        let marker = |name: &str| format!("\t{:16x} {name} ([unknown])\n", 0);
        if sample.off_cpu && description.quantity != Quantity::OffCpuTime {
            out.write_all(marker(OFF_CPU_MARKER).as_bytes())?;
        }
        for frame in &frames {
            out.write_all(frame.as_bytes())?;
        }
        if let Some(root) = incomplete_marker(sample.end) {
            out.write_all(marker(&root).as_bytes())?;
        } else if frames.is_empty() {
            // Readers drop a sample that has no frames.
            out.write_all(marker(NO_FRAMES_MARKER).as_bytes())?;
        }
        if let Some(event) = self.event_markers.get(sample.event.0 as usize) {
            out.write_all(marker(event).as_bytes())?;
        }
        writeln!(out)
    }
}

/// An interpreted function has its file in the place of an object, or else its language.
fn interpreted_object(tables: &Tables, frame: &Frame) -> Option<String> {
    let FrameKind::Interpreted(language) = frame.kind else { return None };
    Some(match tables.places(frame).last()?.file {
        Some(file) => one_word(tables.name(file)),
        None => format!("[{}]", text::language_name(language)),
    })
}

/// Readers take the first number after a space for the PID.
fn header_field(name: String) -> String {
    let field = process_field(name);
    let mut words = field.split(' ');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |field, word| {
        let is_number = word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'/');
        field + if is_number { r"\x20" } else { " " } + word
    })
}

/// Readers allow for one colon, as in `cycles:u`.
fn event_field(name: &str) -> String {
    let word = one_word(name.as_bytes());
    match word.split_once(':') {
        Some((kind, rest)) => format!("{kind}:{}", rest.replace(':', r"\x3a")),
        None => word,
    }
}

/// Readers split at the last space.
fn one_word(name: &[u8]) -> String {
    printable(name).replace(' ', r"\x20").replace(';', ":")
}
