// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The text of a source file.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::object_file::open_regular;
use crate::text::printable;

/// A recording can name any file as a source.
const LARGEST_SOURCE: u64 = 64 << 20;
const TAB_WIDTH: usize = 8;

pub(super) struct SourceFile {
    pub(super) path: PathBuf,
    pub(super) modified: SystemTime,
    bytes: Vec<u8>,
}

impl SourceFile {
    /// Looks in `folder` for the longest end of the `recorded` path, and then at that path itself.
    pub(super) fn find(recorded: &[u8], folder: Option<&Path>) -> io::Result<Self> {
        let recorded = Path::new(OsStr::from_bytes(recorded));
        let parts = Vec::from_iter(recorded.strip_prefix("/").unwrap_or(recorded));
        let moved = (0..parts.len()).find_map(|skipped| {
            Self::read(folder?.join(PathBuf::from_iter(&parts[skipped..]))).ok()
        });
        moved.map_or_else(|| Self::read(recorded.to_owned()), Ok)
    }

    fn read(path: PathBuf) -> io::Result<Self> {
        let (file, mut bytes) = (open_regular(&path)?, Vec::new());
        let modified = file.metadata()?.modified()?;
        file.take(LARGEST_SOURCE).read_to_end(&mut bytes)?;
        Ok(Self { path, modified, bytes })
    }

    /// Its lines, without their ends.
    pub(super) fn lines(&self) -> Vec<&[u8]> {
        self.bytes.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end).collect()
    }
}

/// A line as text that is safe to print, with spaces for its tabs.
pub(super) fn shown(line: &[u8]) -> String {
    let mut parts = line.split(|&byte| byte == b'\t').map(printable);
    let first = parts.next().unwrap_or_default();
    let mut width = first.chars().count();
    parts.fold(first, |text, part| {
        let padding = TAB_WIDTH - width % TAB_WIDTH;
        width += padding + part.chars().count();
        text + &" ".repeat(padding) + &part
    })
}
