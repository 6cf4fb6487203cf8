// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Shows a run on standard error: its warnings, a status line, and its summary.

use std::io::{stderr, stdout, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use runwind_client::Session;
use runwind_collector::{Collector, Warnings};
use runwind_recorder::{Observer, Sink, Start, Targets};

use crate::terminal::{can_redraw, is_in_background, say};

const REFRESH_TIME: Duration = Duration::from_millis(250);
const ERASE: &str = "\r\x1b[K";
/// More would hide the summary.
const WARNINGS_SHOWN: usize = 5;

#[derive(Default)]
pub struct Console {
    shows_status: bool,
    began: Option<Instant>,
    /// When the status line was last drawn.
    drawn: Option<Instant>,
}

impl Console {
    /// Turns on the status line, if it can be erased and would not overwrite a command's output.
    pub fn show_status(&mut self, targets: &Targets) {
        self.shows_status = can_redraw() && !(targets.has_command() && stdout().is_terminal());
    }

    /// Shows a whole run, and returns the status to exit with.
    pub fn run(
        mut self,
        targets: &Targets,
        mut collector: Collector,
        start: impl Start,
        sink: Sink,
    ) -> Result<ExitCode> {
        let (status, summary) =
            runwind_recorder::run(targets, &mut collector, start, sink, &mut self)?;
        // Standard error has no buffer, so the text is made whole first.
        let summary = summary.to_string();
        say!("{summary}");
        Ok(status)
    }
}

impl Observer for Console {
    fn warn(&mut self, warning: &str) {
        say!("runwind: warning: {warning}");
    }

    fn warn_of_objects(&mut self, warnings: &[String]) {
        for warning in warnings.iter().take(WARNINGS_SHOWN) {
            self.warn(warning);
        }
        if warnings.len() > WARNINGS_SHOWN {
            let bound = if warnings.len() >= Warnings::MOST { "at least " } else { "" };
            self.warn(&format!("and {bound}{} more objects", warnings.len() - WARNINGS_SHOWN));
        }
    }

    fn sampling(&mut self, session: &Session) {
        let began = *self.began.get_or_insert_with(Instant::now);
        let is_due = self.shows_status && self.drawn.unwrap_or(began).elapsed() >= REFRESH_TIME;
        if !is_due || is_in_background() {
            return;
        }
        let Ok(counters) = session.counters() else { return };
        let (samples, lost) = (counters.samples, counters.samples_lost);
        let seconds = began.elapsed().as_secs();
        write(&format!("{ERASE}recording: {seconds} s, {samples} samples, {lost} lost "));
        self.drawn = Some(Instant::now());
    }

    fn sampling_ended(&mut self) {
        if self.drawn.take().is_some() && !is_in_background() {
            write(ERASE);
        }
    }

    fn awaiting_debug_info(&mut self) {
        if stderr().is_terminal() {
            say!("runwind: reading debug information; Ctrl-C goes on without the rest");
        }
    }
}

/// A terminal that has hung up is no reason to lose the recording.
fn write(text: &str) {
    let _ = stderr().write_all(text.as_bytes());
}
