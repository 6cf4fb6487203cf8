// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A paragraph for each sample, as `runwind probe` prints its hits.

use std::io::{self, Write};

use super::frame_texts::FrameTexts;
use crate::call_tree::OFF_CPU_MARKER;
use crate::description::SECOND;
use crate::text::{self, printable};
use crate::{Description, Frame, Method, Sample, Tables};

#[derive(Default)]
pub(super) struct PlainText {
    frames: FrameTexts,
}

impl PlainText {
    pub(super) fn sample(
        &mut self,
        tables: &Tables,
        description: &Description,
        sample: &Sample,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let Sample { time, pid, tid, weight, .. } = *sample;
        let (seconds, microseconds) = (time / SECOND, time % SECOND / 1000);
        let process = printable(tables.name(sample.process));
        let event = printable(description.event_name(sample.event).as_bytes());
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
        let line = |frame: &Frame| {
            let mark = if frame.method == Method::Kernel { 'k' } else { ' ' };
            format!("  {mark} {}\n", text::frame_line(tables, frame))
        };
        for line in self.frames.of(tables, sample, line) {
            out.write_all(line.as_bytes())?;
        }
        if let Some(marker) = text::incomplete_marker(sample.end) {
            writeln!(out, "    {marker}")?;
        }
        writeln!(out)
    }
}
