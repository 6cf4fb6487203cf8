// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads a perf map as it grows, and works out when each part of it was written.

use std::cell::OnceCell;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{atomic::Ordering::Relaxed, Arc};

use runwind_elf::cfi::Index;

use super::history::{Arrival, History, Listing};
use super::inotify::{Watch, Watches};
use super::jitdump::Jitdump;
use super::packed::PackedProgram;
use super::process::Process;
use super::LARGEST_FILE;
use crate::clock::{self, MILLISECOND};

const LONGEST_LINE: u64 = 64 << 10;
/// How often a sample has the map of a process looked for, while that has none.
const SEARCH_INTERVAL: u64 = 10 * MILLISECOND;

/// The map of one process, and what else describes its generated code.
#[derive(Default)]
pub(super) struct MapFile {
    /// `None` once the map is no longer followed.
    process: Option<Process>,
    /// Kept open, as the path goes away with the process's mount namespace.
    file: Option<Arc<File>>,
    watch: Option<Watch>,
    watches: Arc<Watches>,
    history: History,
    jitdump: Jitdump,
    packed: OnceCell<Option<PackedProgram>>,
    /// All that was written by this time has been read.
    looked_at: u64,
    /// When the last lines that were read had appeared.
    changed_at: u64,
    /// The file's size and time of change when it was last read.
    version: (u64, i64, i64),
    /// How far whole lines have been read, and the last of them.
    consumed: u64,
    last_line: Vec<u8>,
}

impl MapFile {
    pub(super) fn new(process: Process, watches: Arc<Watches>) -> Self {
        Self { process: Some(process), watches, ..Self::default() }
    }

    pub(super) fn find(&mut self, address: u64, time: u64) -> Listing {
        if let Some(listing) = self.packed().and_then(|program| program.find(address)) {
            return listing;
        }
        let is_due = match &self.file {
            Some(_) if self.watch.is_some() => self.awaits_watcher(time),
            Some(_) => time >= self.looked_at,
            None => time >= self.looked_at + SEARCH_INTERVAL || self.looked_at == 0,
        };
        if is_due {
            self.look(None);
        }
        let dumped = self.jitdump_by(time).map(|history| history.find(address, time));
        // Of the two, a jitdump has the better times.
        let dumped = dumped.filter(|listing| listing.function.is_some());
        dumped.unwrap_or_else(|| self.history.find(address, time))
    }

    pub(super) fn cfi(&mut self, address: u64, time: u64) -> Option<(Arc<Index>, u64)> {
        let packed = self.packed().and_then(|program| program.cfi(address));
        packed.or_else(|| self.jitdump_by(time)?.cfi(address, time))
    }

    #[inline]
    fn packed(&self) -> Option<&PackedProgram> {
        self.packed.get_or_init(|| PackedProgram::of(self.process.as_ref()?)).as_ref()
    }

    /// The functions in the jitdump, with all that were written by `time`, if there are any.
    #[inline]
    fn jitdump_by(&mut self, time: u64) -> Option<&History> {
        if let Some(process) = &self.process {
            self.jitdump.catch_up(process, time);
        }
        Some(&self.jitdump.history).filter(|history| !history.is_empty())
    }

    /// Reads all that has been written to either file.
    pub(super) fn look_at_both(&mut self) {
        self.look(None);
        if let Some(process) = &self.process {
            self.jitdump.look(process);
        }
    }

    /// Whether something may have been written before `time` that the watcher is about to read.
    pub(super) fn awaits_watcher(&self, time: u64) -> bool {
        let (Some(file), Some(_)) = (&self.file, &self.watch) else { return false };
        time >= self.looked_at.max(self.watches.quiet_at.load(Relaxed))
            && file
                .metadata()
                .is_ok_and(|status| status.nlink() == 0 || version_of(&status) != self.version)
    }

    pub(super) fn is_watched_by(&self, watch: i32) -> bool {
        self.watch.as_ref().is_some_and(|own| own.id == watch)
    }

    pub(super) fn close_if_exited(&mut self) {
        if self.process.as_ref().is_some_and(Process::has_exited) {
            self.close();
        }
    }

    /// Looks for the files, but not for a map that is being watched.
    pub(super) fn find_file(&mut self) {
        self.packed();
        self.jitdump_by(clock::now());
        if self.watch.is_none() {
            self.look(None);
        }
    }

    /// Whether the map was closed by `time`, so that a sample then is of another process.
    pub(super) fn was_closed_before(&self, time: u64) -> bool {
        self.process.is_none() && self.looked_at < time
    }

    /// Reads what is left, and lets go of the file and its file system. The names stay.
    pub(super) fn close(&mut self) {
        self.look_at_both();
        self.jitdump.close();
        (self.process, self.file, self.watch) = (None, None, None);
    }

    /// Reads the new lines. `notified` is the time of inotify's first event since the last look.
    pub(super) fn look(&mut self, notified: Option<u64>) {
        if self.process.is_none() {
            return;
        }
        let started = clock::now();
        // An earlier look may have found that write already.
        let notified = notified.filter(|&notified| notified > self.changed_at);
        if self.watch.is_some() {
            self.looked_at = self.looked_at.max(self.watches.quiet_at.load(Relaxed));
        }
        let status = self.read_changes(notified);
        if status.is_none_or(|status| status.nlink() == 0) {
            // The old file's watch will not tell of the file that takes its name.
            self.watch = None;
            self.open(started);
        }
        self.looked_at = started;
    }

    fn open(&mut self, now: u64) {
        let Some(file) = self.process.as_mut().and_then(Process::open_map) else { return };
        self.watch = self.watches.add(&file);
        self.file = Some(Arc::new(file));
        self.history.restart(now.max(self.changed_at));
        (self.version, self.consumed, self.last_line) = ((0, 0, 0), 0, Vec::new());
        // The lines so far were written while nothing watched.
        self.read_changes(None);
    }

    fn read_changes(&mut self, notified: Option<u64>) -> Option<Metadata> {
        let file = self.file.clone()?;
        let status = file.metadata().ok()?;
        if version_of(&status) == self.version {
            return Some(status);
        }
        self.version = version_of(&status);
        let stamp = status.modified().ok().and_then(clock::at_stamp);
        let is_left_over = match (&self.process, stamp) {
            (Some(process), Some(stamp)) => self.looked_at == 0 && process.began_after(stamp),
            _ => false,
        };
        let Arrival { after, by } = self.arrival(stamp, notified);
        self.changed_at = by;
        // However late one line alone is found, the time of its write is known better.
        let alone = match notified {
            Some(time) => Arrival { after: time, by: time },
            None => Arrival { after: stamp.unwrap_or(0).clamp(after, by), by },
        };
        // A map that cannot be read further keeps the names that it has.
        let _ =
            self.read_lines(&file, status.len().min(LARGEST_FILE), Arrival { after, by }, alone);
        if is_left_over {
            self.history = History::default();
        }
        Some(status)
    }

    /// When the lines appeared that have come since the last look. `stamp` is that of the last.
    fn arrival(&self, stamp: Option<u64>, notified: Option<u64>) -> Arrival {
        let after = notified.unwrap_or(self.looked_at.max(self.changed_at));
        let now = clock::now();
        // An older stamp was set by hand, or by another clock.
        let latest =
            stamp.map(|stamp| stamp + clock::stamp_resolution()).filter(|&latest| latest >= after);
        let by = latest.map_or(now, |latest| latest.min(now)).max(self.changed_at);
        Arrival { after: after.min(by), by }
    }

    fn read_lines(
        &mut self,
        mut file: &File,
        size: u64,
        together: Arrival,
        alone: Arrival,
    ) -> io::Result<()> {
        let mut line = vec![0; self.last_line.len()];
        let still_there =
            file.read_exact_at(&mut line, self.consumed - self.last_line.len() as u64);
        if still_there.is_err() || line != self.last_line {
            // The file was started afresh, as after an exec.
            self.history.restart(together.by);
            self.last_line.clear();
            self.consumed = 0;
        }

        file.seek(SeekFrom::Start(self.consumed))?;
        let mut input = BufReader::new(file.take(size.saturating_sub(self.consumed)));
        let start = self.consumed;
        loop {
            line.clear();
            let length = input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
            let is_cut = length == LONGEST_LINE && !line.ends_with(b"\n");
            let text = if is_cut { &[&line[..], b"\n"].concat() } else { &line };
            let is_alone = self.consumed == start && start + length == size;
            self.history.add(text, if is_alone { alone } else { together });
            // A last line without its newline is read again when it grows.
            if !text.ends_with(b"\n") {
                return Ok(());
            }
            self.consumed += length;
            std::mem::swap(&mut self.last_line, &mut line);
        }
    }
}

fn version_of(status: &Metadata) -> (u64, i64, i64) {
    (status.len(), status.mtime(), status.mtime_nsec())
}
