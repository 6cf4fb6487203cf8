// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The bytes of a file, fetched on demand.
//!
//! A profiled file may be truncated at any time. A read then fails, where a mapping would kill us.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use memchr::memmem::Finder;

use super::open_file::OpenFile;
use crate::Error;

/// The most that is read or decompressed at once.
pub(super) const SIZE_LIMIT: u64 = 1 << 31;
/// A search reads this much at a time, so that it touches little memory.
const SEARCH_BLOCK_SIZE: usize = 1 << 16;

pub(super) enum Data {
    File(Box<OpenFile>),
    Memory(Vec<u8>),
    /// The rest of another file, from `start` on.
    Tail {
        whole: Arc<Data>,
        start: u64,
    },
}

impl Data {
    pub(super) fn open(file: File) -> Result<Self, Error> {
        Ok(Self::File(Box::new(OpenFile::new(file)?)))
    }

    pub(super) fn size(&self) -> u64 {
        match self {
            Self::File(file) => file.size(),
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Tail { whole, start } => whole.size().saturating_sub(*start),
        }
    }

    pub(super) fn read(&self, offset: u64, size: u64) -> Result<Vec<u8>, Error> {
        let end = offset.checked_add(size).filter(|&end| end <= self.size());
        let end = end.ok_or(Error::Truncated)?;
        if size > SIZE_LIMIT {
            return Err(Error::TooLarge(size));
        }
        match self {
            Self::Memory(bytes) => Ok(bytes[offset as usize..end as usize].to_vec()),
            Self::Tail { whole, start } => whole.read(start + offset, size),
            Self::File(file) => file.read(offset, size),
        }
    }

    pub(super) fn file(&self) -> Option<&OpenFile> {
        match self {
            Self::File(file) => Some(file),
            Self::Tail { whole, .. } => whole.file(),
            Self::Memory(_) => None,
        }
    }

    /// Whether `text` is among the `size` bytes at `offset`, as far as those can be read.
    pub(super) fn contains(&self, offset: u64, size: u64, text: &[u8]) -> bool {
        let (finder, end) = (Finder::new(text), offset.saturating_add(size));
        let starts = (offset..end).step_by(SEARCH_BLOCK_SIZE);
        let block =
            |start| self.read(start, (end - start).min((SEARCH_BLOCK_SIZE + text.len()) as u64));
        starts.map_while(|start| block(start).ok()).any(|bytes| finder.find(&bytes).is_some())
    }

    /// A reader with a position of its own, since the descriptor's may be shared.
    pub(super) fn stream(&self) -> impl Read + Seek + '_ {
        Stream { data: self, position: 0 }
    }
}

struct Stream<'a> {
    data: &'a Data,
    position: u64,
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.data.size().saturating_sub(self.position).min(buffer.len() as u64);
        let bytes = self.data.read(self.position, size).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position += size;
        Ok(bytes.len())
    }
}

impl Seek for Stream<'_> {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.position = match target {
            SeekFrom::Start(position) => position,
            SeekFrom::End(offset) => self.data.size().saturating_add_signed(offset),
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
        };
        Ok(self.position)
    }
}
