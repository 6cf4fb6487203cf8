// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A file for each interval of a long run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Output, OutputError};
use crate::description::SECOND;
use crate::{Format, Tables, Timestamp};

/// Moves an [`Output`] to a new file in each interval. `a.pprof` stands for `a.SECONDS.pprof`, with
/// the Unix time at which the interval began.
pub struct Rotation {
    /// The path without its extension, and that.
    stem: PathBuf,
    extension: OsString,
    interval: u64,
    /// By `CLOCK_MONOTONIC`.
    due: u64,
    /// In the name of the latest file.
    number: u64,
}

impl Rotation {
    /// Begins the first interval, and opens its file.
    pub fn start(
        path: &Path,
        format: Format,
        interval: Duration,
    ) -> Result<(Self, Output), OutputError> {
        let now = Timestamp::now();
        let (mut stem, mut extension) =
            (path.with_extension(""), path.extension().unwrap_or_default().to_owned());
        if let Some(inner) = stem.extension().filter(|_| extension.eq_ignore_ascii_case("gz")) {
            extension = [inner, &extension].join(".".as_ref());
            stem.set_extension("");
        }
        let interval = u64::try_from(interval.as_nanos()).unwrap_or(u64::MAX).max(1);
        let mut rotation = Self { stem, extension, interval, due: now.monotonic, number: 0 };
        let output = Output::with_format(&rotation.begin(now), format)?;
        Ok((rotation, output))
    }

    /// Whether the interval is over.
    pub fn is_due(&self, now: Timestamp) -> bool {
        now.monotonic >= self.due
    }

    /// Completes the interval's file, and begins the next. That may be given other [`Tables`], and
    /// needs new ones if memory is to stay bounded.
    pub fn rotate(
        &mut self,
        output: &mut Output,
        tables: &Tables,
        now: Timestamp,
    ) -> Result<(), OutputError> {
        output.continue_in(self.begin(now), tables, now)
    }

    /// Starts an interval, and names its file after the second in which that is. A late start does
    /// not delay the end, and neither a clock that is set back nor an earlier run costs a file.
    fn begin(&mut self, now: Timestamp) -> PathBuf {
        let late = now.monotonic.saturating_sub(self.due) % self.interval;
        self.due = (now.monotonic - late).saturating_add(self.interval);
        self.number = self.number.max((now.wall / SECOND).saturating_sub(1));
        loop {
            self.number += 1;
            let mut path = self.stem.clone().into_os_string();
            path.push(format!(".{}.", self.number));
            path.push(&self.extension);
            if Path::new(&path).symlink_metadata().is_err() {
                return path.into();
            }
        }
    }
}
