// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which of the files of past intervals stay on disk.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

/// The oldest files go when either is exceeded.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// Of all files together.
    pub bytes: u64,
    /// From the start of a file's interval.
    pub age: Duration,
}

pub(crate) struct StoredFile {
    pub(crate) path: PathBuf,
    /// When its interval began, since 1970.
    pub(crate) began: Duration,
    pub(crate) bytes: u64,
    /// 0 where nobody counts them.
    pub(crate) samples: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Excess {
    Size,
    Age,
}

/// A list of the files, so that no interval has to read a folder of thousands.
pub(crate) struct Retention {
    bounds: Bounds,
    /// Oldest first.
    pub(crate) files: VecDeque<StoredFile>,
    /// Of those, and of any that was taken out and not yet [removed](Self::remove).
    bytes: u64,
}

impl Retention {
    pub(crate) fn new(bounds: Bounds) -> Self {
        Self { bounds, files: VecDeque::new(), bytes: 0 }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn add(&mut self, file: StoredFile) {
        self.bytes += file.bytes;
        self.files.push_back(file);
    }

    /// Deletes a file that has been taken out of the list. Someone else may have done so already.
    pub(crate) fn remove(&mut self, file: &StoredFile) {
        self.bytes -= file.bytes;
        let _ = std::fs::remove_file(&file.path);
    }

    /// Deletes the oldest file, if a bound asks for that at `now`.
    pub(crate) fn remove_excess(&mut self, now: Duration) -> Option<(StoredFile, Excess)> {
        let excess = if now.saturating_sub(self.files.front()?.began) > self.bounds.age {
            Excess::Age
        } else if self.bytes > self.bounds.bytes {
            Excess::Size
        } else {
            return None;
        };
        let file = self.files.pop_front()?;
        self.remove(&file);
        Some((file, excess))
    }
}
