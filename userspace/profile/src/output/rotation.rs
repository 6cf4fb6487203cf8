// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A file for each interval of a long run.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::description::SECOND;
use crate::Moment;

pub(super) struct Rotation {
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
    pub(super) fn new(path: &Path, interval: Duration, now: Moment) -> Self {
        let (mut stem, mut extension) =
            (path.with_extension(""), path.extension().unwrap_or_default().to_owned());
        if let Some(inner) = stem.extension().filter(|_| extension.eq_ignore_ascii_case("gz")) {
            extension = [inner, &extension].join(".".as_ref());
            stem.set_extension("");
        }
        let interval = u64::try_from(interval.as_nanos()).unwrap_or(u64::MAX).max(1);
        Self { stem, extension, interval, due: now.monotonic, number: 0 }
    }

    pub(super) fn is_due(&self, now: Moment) -> bool {
        now.monotonic >= self.due
    }

    /// Starts an interval, and names its file after the second in which that is. A late start does
    /// not delay the end, and neither a clock that is set back nor an earlier run costs a file.
    pub(super) fn begin(&mut self, now: Moment) -> PathBuf {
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
