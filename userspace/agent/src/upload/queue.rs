// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Requests on disk, a file each, until they are sent or exceed a bound.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use flate2::write::GzEncoder;
use flate2::Compression;
use runwind_profile::text::{self, counted};
use runwind_profile::{write_profile, Timestamp};

use crate::retention::{Excess, Retention, StoredFile};
use crate::{Bounds, Folder, Log, Metrics};

/// One thread pushes, and another takes. A file is `NUMBER.BEGAN.SAMPLES.gz`, with the Unix time in
/// milliseconds, so that the names are all the state that a restart needs.
pub(crate) struct Queue {
    folder: Folder,
    state: Mutex<State>,
    changed: Condvar,
    metrics: Arc<Metrics>,
    log: Log,
}

struct State {
    retention: Retention,
    next_number: u64,
    /// Of the request that has been taken, and is neither done nor put back.
    samples_taken: u64,
    /// No more requests will come.
    is_closed: bool,
}

impl Queue {
    pub(crate) fn open(
        path: &Path,
        bounds: Bounds,
        metrics: Arc<Metrics>,
        log: Log,
    ) -> Result<Self> {
        let folder = Folder::open(path)?;
        let earlier = list(path).with_context(|| format!("cannot read {}", text::path(path)))?;
        let next_number = earlier.last().map_or(0, |(number, _)| number.saturating_add(1));
        let mut retention = Retention::new(bounds);
        earlier.into_iter().for_each(|(_, file)| retention.add(file));
        let state =
            Mutex::new(State { retention, next_number, samples_taken: 0, is_closed: false });
        Ok(Self { folder, state, changed: Condvar::new(), metrics, log })
    }

    /// The file gets its name only when it is whole and on the disk.
    pub(crate) fn push(&self, request: &[u8], began: Duration, samples: u64) {
        let number = {
            let mut state = self.lock();
            state.next_number += 1;
            state.next_number - 1
        };
        let path = self.folder.path().join(format!("{number}.{}.{samples}.gz", began.as_millis()));
        match store(&path, request) {
            Ok(bytes) => {
                let mut state = self.lock();
                state.retention.add(StoredFile { path, began, bytes, samples });
                self.keep_within_bounds(&mut state);
                self.changed.notify_all();
            }
            Err(error) => {
                self.metrics.dropped_by_disk.add(samples);
                (self.log)(&format!("dropped {}: {error:#}", counted(samples, "sample")));
            }
        }
    }

    /// Waits for the oldest request, which no bound drops while it is out. `None` is the end.
    pub(super) fn take(&self) -> Option<StoredFile> {
        let mut state = self.lock();
        loop {
            self.keep_within_bounds(&mut state);
            let file = state.retention.files.pop_front();
            if file.is_some() || state.is_closed {
                state.samples_taken = file.as_ref().map_or(0, |file| file.samples);
                return file;
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    pub(super) fn remove(&self, file: &StoredFile) {
        let mut state = self.lock();
        state.retention.remove(file);
        state.samples_taken = 0;
        self.metrics.stored_bytes.set(state.retention.bytes());
    }

    /// Puts a request back, and waits for `pause`. Returns false at once if the queue is closed.
    pub(super) fn postpone(&self, file: StoredFile, pause: Duration) -> bool {
        let mut state = self.lock();
        state.retention.files.push_front(file);
        state.samples_taken = 0;
        let waited = self.changed.wait_timeout_while(state, pause, |state| !state.is_closed);
        !waited.unwrap_or_else(PoisonError::into_inner).0.is_closed
    }

    pub(super) fn close(&self) {
        self.lock().is_closed = true;
        self.changed.notify_all();
    }

    pub(super) fn samples(&self) -> u64 {
        let state = self.lock();
        state.retention.files.iter().fold(state.samples_taken, |sum, file| sum + file.samples)
    }

    fn keep_within_bounds(&self, state: &mut State) {
        let (now, mut dropped) = (Duration::from_nanos(Timestamp::now().wall), 0);
        while let Some((file, excess)) = state.retention.remove_excess(now) {
            dropped += file.samples;
            match excess {
                Excess::Size => self.metrics.dropped_for_size.add(file.samples),
                Excess::Age => self.metrics.dropped_for_age.add(file.samples),
            }
        }
        self.metrics.stored_bytes.set(state.retention.bytes());
        if dropped > 0 {
            let samples = counted(dropped, "sample");
            (self.log)(&format!("dropped {samples} that waited beyond --max-size or --max-age"));
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns the size of the file.
fn store(path: &Path, request: &[u8]) -> Result<u64> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(request)?;
    let compressed = gzip.finish()?;
    write_profile(path, |out| out.write_all(&compressed))?;
    Ok(compressed.len() as u64)
}

/// Each request with its number, in order.
fn list(folder: &Path) -> io::Result<Vec<(u64, StoredFile)>> {
    let parse = |path: PathBuf, bytes| {
        let fields = path.file_name()?.to_str()?.strip_suffix(".gz")?.split('.');
        let numbers: Vec<u64> = fields.map(|field| field.parse().ok()).collect::<Option<_>>()?;
        let [number, began, samples] = numbers.try_into().ok()?;
        Some((number, StoredFile { path, began: Duration::from_millis(began), bytes, samples }))
    };
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        files.extend(parse(entry.path(), entry.metadata()?.len()));
    }
    files.sort_by_key(|&(number, _)| number);
    Ok(files)
}
