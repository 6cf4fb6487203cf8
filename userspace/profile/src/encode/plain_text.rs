// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A paragraph for each sample, as `runwind probe` prints its hits.

use std::io::{self, Write};

use super::listing::Style;
use crate::call_paths::OFF_CPU_MARKER;
use crate::description::SECOND;
use crate::text::{self, printable};
use crate::wait::waker_name;
use crate::{Context, Detail, Frame, Sample, StackEnd, Tables};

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
        [frames, of_waker]: [Vec<&Self::Text>; 2],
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
        for (state, weight) in sample.parts().filter(|_| sample.wait.is_some()) {
            write!(out, " {}={weight}", state.name())?;
        }
        for attribute in &sample.attributes {
            write!(out, " {}", text::attribute(tables, attribute))?;
        }
        writeln!(out)?;

        if sample.off_cpu {
            writeln!(out, "    {OFF_CPU_MARKER}")?;
        }
        write_frames(frames, sample.end, out)?;
        if let Some(waker) = sample.waker() {
            write!(out, "  woken by {}", waker_name(tables, waker.thread()))?;
            if !waker.is_interrupt {
                write!(out, " {}/{}", waker.pid, waker.tid)?;
            }
            writeln!(out)?;
            write_frames(of_waker, waker.end, out)?;
        }
        writeln!(out)
    }
}

pub(crate) fn write_frames(
    lines: impl IntoIterator<Item = impl AsRef<str>>,
    end: StackEnd,
    out: &mut dyn Write,
) -> io::Result<()> {
    lines.into_iter().try_for_each(|line| out.write_all(line.as_ref().as_bytes()))?;
    text::incomplete_marker(end).map_or(Ok(()), |marker| writeln!(out, "    {marker}"))
}
