// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A part of a recording's time.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

/// One end of a [`TimeRange`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// So long after the recording began.
    Elapsed(Duration),
    /// By `CLOCK_MONOTONIC`, as outputs show the time of a sample.
    Clock(Duration),
}

/// It includes its start, and not its end. An end that is missing is the recording's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeRange {
    /// The first moment in it.
    pub start: Option<Moment>,
    /// The first moment after it.
    pub end: Option<Moment>,
}

impl TimeRange {
    /// In nanoseconds of `CLOCK_MONOTONIC`, for a recording that began at `origin`.
    pub(super) fn on_clock(self, origin: u64) -> Range<u64> {
        let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let on_clock = |moment| match moment {
            Moment::Elapsed(time) => origin.saturating_add(nanoseconds(time)),
            Moment::Clock(time) => nanoseconds(time),
        };
        self.start.map_or(0, on_clock)..self.end.map_or(u64::MAX, on_clock)
    }
}

impl fmt::Display for TimeRange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [start, end] = [self.start, self.end].map(|moment| match moment {
            Some(Moment::Elapsed(time)) => format!("{}s", time.as_secs_f64()),
            Some(Moment::Clock(time)) => format!("@{}", time.as_secs_f64()),
            None => String::new(),
        });
        write!(out, "{start}..{end}")
    }
}
