// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A line on the terminal that shows how a recording is going.

use std::io::{stderr, Write};
use std::time::{Duration, Instant};

use runwind_client::Session;

use crate::terminal::{can_redraw, is_in_background};

const REFRESH_TIME: Duration = Duration::from_millis(250);
const ERASE: &str = "\r\x1b[K";

/// Dropping it erases the line.
pub struct StatusLine {
    start: Instant,
    shown: Option<Instant>,
}

impl StatusLine {
    /// There is none unless standard error is a terminal that can erase a line.
    pub fn new() -> Option<Self> {
        can_redraw().then(|| Self { start: Instant::now(), shown: None })
    }

    pub fn refresh(&mut self, session: &Session) {
        if self.shown.unwrap_or(self.start).elapsed() < REFRESH_TIME || is_in_background() {
            return;
        }
        let Ok(counters) = session.counters() else { return };
        let (samples, lost) = (counters.samples, counters.samples_lost);
        let seconds = self.start.elapsed().as_secs();
        write(&format!("{ERASE}recording: {seconds} s, {samples} samples, {lost} lost "));
        self.shown = Some(Instant::now());
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.shown.is_some() && !is_in_background() {
            write(ERASE);
        }
    }
}

/// A terminal that has hung up is no reason to lose the recording.
fn write(text: &str) {
    let _ = stderr().write_all(text.as_bytes());
}
