// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A part of a recording's time.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use crate::Timestamp;

/// One end of a [`TimeRange`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// So long after the recording began.
    Elapsed(Duration),
    /// By `CLOCK_MONOTONIC`, as outputs show the time of a sample.
    Clock(Duration),
    /// In nanoseconds since 1970.
    Wall(u64),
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
    /// In nanoseconds of `CLOCK_MONOTONIC`, for a recording that began at `origin`. One that
    /// does not know its `start` by both clocks has nothing of any wall time.
    pub(crate) fn on_clock(self, origin: u64, start: Option<Timestamp>) -> Range<u64> {
        let nanoseconds = |time: Duration| u64::try_from(time.as_nanos()).unwrap_or(u64::MAX);
        let on_clock = |moment| match moment {
            Moment::Elapsed(time) => origin.saturating_add(nanoseconds(time)),
            Moment::Clock(time) => nanoseconds(time),
            Moment::Wall(time) => start.map_or(u64::MAX, |start| start.monotonic_at(time)),
        };
        if start.is_none() && matches!(self.end, Some(Moment::Wall(_))) {
            return 0..0;
        }
        self.start.map_or(0, on_clock)..self.end.map_or(u64::MAX, on_clock)
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Elapsed(time) => write!(out, "{}s", time.as_secs_f64()),
            Self::Clock(time) => write!(out, "@{}", time.as_secs_f64()),
            // Any 64 bits of nanoseconds are within jiff's years.
            Self::Wall(time) => {
                write!(out, "{}", jiff::Timestamp::from_nanosecond(time.into()).unwrap_or_default())
            }
        }
    }
}

impl fmt::Display for TimeRange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |moment: Option<Moment>| moment.map_or(String::new(), |at| at.to_string());
        write!(out, "{}..{}", text(self.start), text(self.end))
    }
}
