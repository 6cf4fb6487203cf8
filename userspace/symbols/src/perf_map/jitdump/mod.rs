// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads a jitdump file as it grows. Its records have their own times, so nothing watches it.

mod records;

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::history::{Arrival, Details, History, SourceLine};
use super::process::Process;
use super::LARGEST_FILE;
use crate::clock::{self, MILLISECOND};
use records::{parse_prefix, Header, Record, HEADER_SIZE, PREFIX_SIZE};

/// A search reads all of a process's mappings, so the pause after each doubles, within these bounds.
const SHORTEST_PAUSE: u64 = 10 * MILLISECOND;
const LONGEST_PAUSE: u64 = 2000 * MILLISECOND;
/// Among very many mappings, a pause is also this many times as long as the search.
const PAUSE_PER_SEARCH: u64 = 50;
/// A larger record is cut. Nearly all of such a one is code, which is not needed.
const LARGEST_RECORD: u64 = 16 << 20;

/// The jitdump file of one process.
#[derive(Default)]
pub(super) struct Jitdump {
    file: Option<File>,
    header: Option<Header>,
    pub(super) history: History,
    /// All that was written by this time has been read.
    looked_at: u64,
    pause: u64,
    /// How far whole records have been read, and when the last of their functions appeared.
    consumed: u64,
    latest: Arrival,
    /// What the records so far say of a function that is yet to be loaded.
    next_lines: Option<(u64, Vec<(u64, SourceLine)>)>,
    next_unwind_data: Vec<u8>,
}

impl Jitdump {
    /// Reads what may have been written by `time`, or looks for the file if that is due.
    pub(super) fn catch_up(&mut self, process: &Process, time: u64) {
        let pause = if self.file.is_some() { 0 } else { self.pause };
        if time >= self.looked_at + pause {
            self.look(process);
        }
    }

    pub(super) fn look(&mut self, process: &Process) {
        let started = clock::now();
        if self.file.is_none() {
            self.file = process.open_jitdump();
            let least = clock::now().saturating_sub(started) * PAUSE_PER_SEARCH;
            self.pause = (2 * self.pause).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).max(least);
        }
        if let Some(file) = self.file.take() {
            // A file that cannot be read further keeps the names that it has.
            self.read_records(&file, process);
            self.file = Some(file);
        }
        self.looked_at = started;
    }

    /// Lets go of the file. The names stay.
    pub(super) fn close(&mut self) {
        self.file = None;
    }

    fn read_records(&mut self, mut file: &File, process: &Process) -> Option<()> {
        let size = file.metadata().ok()?.len().min(LARGEST_FILE);
        let mut bytes = [0; HEADER_SIZE];
        file.read_exact_at(&mut bytes, 0).ok()?;
        let header = Header::parse(&bytes)?;
        if self.header.replace(header) != Some(header) || size < self.consumed {
            // The file is new, or was started afresh, as after an exec.
            self.history.restart(self.looked_at.max(self.latest.by));
            (self.consumed, self.next_lines) = (header.size, None);
            self.next_unwind_data.clear();
        }
        file.seek(SeekFrom::Start(self.consumed)).ok()?;
        let (mut input, mut body, now) = (BufReader::new(file), Vec::new(), clock::now());
        while self.consumed + PREFIX_SIZE as u64 <= size {
            let mut prefix = [0; PREFIX_SIZE];
            input.read_exact(&mut prefix).ok()?;
            let (kind, length, time) = parse_prefix(&prefix)?;
            // A record that is not whole yet is read again when it is.
            let rest = length.checked_sub(PREFIX_SIZE as u64)?;
            let end = Some(self.consumed + length).filter(|&end| end <= size)?;
            body.resize(rest.min(LARGEST_RECORD) as usize, 0);
            input.read_exact(&mut body).ok()?;
            input.seek_relative(rest.saturating_sub(LARGEST_RECORD) as i64).ok()?;
            self.consumed = end;
            let is_timed = header.has_monotonic_times && time <= now && !process.began_after(time);
            let (after, by) = if is_timed { (time, time) } else { (self.looked_at, now) };
            if let Some(record) = header.record(kind, &body) {
                self.add(record, Arrival { after, by }.no_sooner_than(self.latest));
            }
        }
        Some(())
    }

    fn add(&mut self, record: Record, arrival: Arrival) {
        let (code, name, details) = match record {
            Record::Lines { start, lines } => return self.next_lines = Some((start, lines)),
            Record::UnwindData(section) => return self.next_unwind_data = section,
            Record::Load { code, name } => {
                let lines = self.next_lines.take().filter(|(start, _)| *start == code.start);
                let lines = lines.map_or(Vec::new(), |(_, lines)| lines);
                let section = std::mem::take(&mut self.next_unwind_data);
                let details = Details::new(code.clone(), lines, section);
                (code, name, details.map(Arc::new))
            }
            Record::Move { from, to } => match self.history.latest_at(from) {
                Some((name, details)) => (to, name, details),
                None => return,
            },
        };
        self.latest = arrival;
        self.history.add_function(code, name, details, arrival);
    }
}
