// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names of generated code, from the `/tmp/perf-PID.map` that its process writes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runwind_symbols::text::leading_hexadecimal;
use rustc_hash::FxHashMap;

use crate::{NameId, Tables};

/// How far sample times must move before a map is looked at again.
const REFRESH_NS: u64 = 10_000_000;
/// Each holds a descriptor. Past this, the one unused for longest is dropped, to be read anew.
const MOST_MAPS: usize = 256;
const LARGEST_FILE: u64 = 512 << 20;
const LONGEST_LINE: u64 = 64 << 10;

pub(super) struct PerfMaps {
    root: PathBuf,
    by_pid: FxHashMap<u32, PerfMap>,
}

#[derive(Default)]
pub(super) struct PerfMap {
    /// Kept open, as the path goes away with the process's mount namespace.
    file: Option<File>,
    refreshed_at: Option<u64>,
    /// The file's size and time of change when it was last read.
    version: (u64, i64, i64),
    /// How far whole lines have been read, and the last of them.
    consumed: u64,
    last_line: Vec<u8>,
    /// Ranges that do not overlap, by their start.
    ranges: BTreeMap<u64, Piece>,
    found: FxHashMap<u64, Option<(NameId, u64)>>,
}

/// What later lines have left of a function.
#[derive(Clone)]
struct Piece {
    end: u64,
    function_start: u64,
    name: Arc<[u8]>,
}

impl PerfMaps {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, by_pid: FxHashMap::default() }
    }

    pub(super) fn forget_names(&mut self) {
        self.by_pid.values_mut().for_each(|map| map.found.clear());
    }

    /// The map of a process, for a sample taken at `time`.
    pub(super) fn at(&mut self, pid: u32, time: u64) -> &mut PerfMap {
        if self.by_pid.len() >= MOST_MAPS && !self.by_pid.contains_key(&pid) {
            let oldest = self.by_pid.iter().min_by_key(|(_, map)| map.refreshed_at);
            let oldest = oldest.map(|(&pid, _)| pid);
            self.by_pid.retain(|&pid, _| Some(pid) != oldest);
        }
        let map = self.by_pid.entry(pid).or_default();
        if map.refreshed_at.is_none_or(|then| then.abs_diff(time) >= REFRESH_NS) {
            let status = map.file.as_ref().and_then(|file| file.metadata().ok());
            if status.is_none_or(|status| status.nlink() == 0) {
                if let Some(file) = locate(&self.root, pid) {
                    *map = PerfMap { file: Some(file), ..PerfMap::default() };
                }
            }
            map.refreshed_at = Some(time);
            map.read_changes();
        }
        map
    }
}

/// The map where the process itself would put it or, failing that, in our own `/tmp`.
fn locate(root: &Path, pid: u32) -> Option<File> {
    let process = root.join(format!("proc/{pid}"));
    let status = fs::read(process.join("status")).unwrap_or_default();
    let own_pid = String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| line.strip_prefix("NSpid:")?.split_whitespace().last()?.parse().ok())
        .unwrap_or(pid);
    open_regular(&process.join(format!("root/tmp/perf-{own_pid}.map")))
        .or_else(|| open_regular(&root.join(format!("tmp/perf-{pid}.map"))))
}

/// Anyone may have put anything there: a FIFO would block, and a link could lead to a secret.
fn open_regular(path: &Path) -> Option<File> {
    fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?;
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}

impl PerfMap {
    /// The name and start of the function at `address`.
    pub(super) fn find(&mut self, address: u64, tables: &mut Tables) -> Option<(NameId, u64)> {
        if let Some(&known) = self.found.get(&address) {
            return known;
        }
        if self.piece(address).is_none() {
            self.read_changes();
        }
        let function = self.piece(address).map(|it| (tables.add_name(&it.name), it.function_start));
        self.found.insert(address, function);
        function
    }

    fn piece(&self, address: u64) -> Option<&Piece> {
        let (_, piece) = self.ranges.range(..=address).next_back()?;
        (address < piece.end).then_some(piece)
    }

    fn read_changes(&mut self) {
        let Some(file) = self.file.take() else { return };
        if let Ok(status) = file.metadata() {
            let version = (status.len(), status.mtime(), status.mtime_nsec());
            if std::mem::replace(&mut self.version, version) != version {
                self.found.clear();
                // A map that cannot be read further keeps the names that it has.
                let _ = self.read_lines(&file, status.len().min(LARGEST_FILE));
            }
        }
        self.file = Some(file);
    }

    fn read_lines(&mut self, mut file: &File, size: u64) -> std::io::Result<()> {
        let mut line = vec![0; self.last_line.len()];
        let still_there =
            file.read_exact_at(&mut line, self.consumed - self.last_line.len() as u64);
        if still_there.is_err() || line != self.last_line {
            // The file was started afresh, as after an exec.
            self.ranges.clear();
            self.last_line.clear();
            self.consumed = 0;
        }

        file.seek(SeekFrom::Start(self.consumed))?;
        let mut input = BufReader::new(file.take(size.saturating_sub(self.consumed)));
        loop {
            line.clear();
            let length = input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? as u64;
            self.add_line(&line);
            // A last line without its newline counts for now, and is read again when it grows.
            if length < LONGEST_LINE && !line.ends_with(b"\n") {
                return Ok(());
            }
            self.consumed += length;
            std::mem::swap(&mut self.last_line, &mut line);
        }
    }

    /// `START SIZE NAME`. It takes its range from whatever earlier lines put there.
    fn add_line(&mut self, line: &[u8]) -> Option<()> {
        let (start, rest) = leading_hexadecimal(line)?;
        let (size, name) = leading_hexadecimal(rest).filter(|(_, name)| !name.is_empty())?;
        let end = start.checked_add(size).filter(|&end| end > start)?;

        while let Some((&from, old)) =
            self.ranges.range(..end).next_back().filter(|it| it.1.end > start)
        {
            let old = old.clone();
            self.ranges.remove(&from);
            if old.end > end {
                self.ranges.insert(end, old.clone());
            }
            if from < start {
                self.ranges.insert(from, Piece { end: start, ..old });
            }
        }
        let name = name.trim_ascii_end().into();
        self.ranges.insert(start, Piece { end, function_start: start, name });
        Some(())
    }
}
