// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A paragraph for each sample, as `runwind probe` prints its hits.

use std::io::{self, Write};

use super::listing::Style;
use crate::call_paths::OFF_CPU_MARKER;
use crate::description::SECOND;
use crate::text::{self, printable};
use crate::{Context, Detail, Frame, Sample, Tables};

pub(crate) struct PlainText;

impl Style for PlainText {
    type Text = String;

    fn frame(tables: &Tables, frame: &Frame, detail: Detail) -> io::Result<String> {
        Ok(if detail.shows_frame(frame) { text::stack_line(tables, frame) } else { String::new() })
    }

    fn sample(
        &self,
        context: Context,
        sample: &Sample,
        frames: Vec<&Self::Text>,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let Context { tables, metadata } = context;
        let Sample { time, pid, tid, weight, .. } = *sample;
        let (seconds, microseconds) = (time / SECOND, time % SECOND / 1000);
        let process = printable(tables.name(sample.process));
        let event = printable(metadata.description.event_name(sample.event).as_bytes());
        write!(out, "{seconds}.{microseconds:06} {process} {pid}/{tid} {event}")?;
        if weight != 1 {
            write!(out, " weight={weight}")?;
        }
        for attribute in &sample.attributes {
            write!(out, " {}", text::attribute(tables, attribute))?;
        }
        writeln!(out)?;

        if sample.off_cpu {
            writeln!(out, "    {OFF_CPU_MARKER}")?;
        }
        for line in frames {
            out.write_all(line.as_bytes())?;
        }
        if let Some(marker) = text::incomplete_marker(sample.end) {
            writeln!(out, "    {marker}")?;
        }
        writeln!(out)
    }
}
