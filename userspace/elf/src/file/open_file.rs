// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A file as it was when it was opened. `cp`, `strip` and the like write a new one into the same
//! inode, and no part of that may pass for a part of the old one.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::descriptor::Descriptor;
use crate::Error;

/// Linkers put the headers and the build ID within this many bytes.
const HEAD_SIZE: u64 = 4096;
const LARGEST_COPY: u64 = 16 << 20;
/// The bytes that are left for the copies of all files.
static ROOM: AtomicU64 = AtomicU64::new(64 << 20);

pub(super) struct OpenFile {
    descriptor: Arc<Descriptor>,
    status: Metadata,
    head: Vec<u8>,
    /// The head has a build ID, and so stands for all the rest.
    is_identified: bool,
    copy: OnceLock<Vec<u8>>,
}

impl OpenFile {
    pub(super) fn new(file: File) -> Result<Self, Error> {
        let status = file.metadata()?;
        if !status.is_file() {
            return Err(Error::NotElf);
        }
        let head = read(&file, 0, status.len().min(HEAD_SIZE))?;
        let descriptor = Descriptor::new(file);
        Ok(Self { descriptor, status, head, is_identified: false, copy: OnceLock::new() })
    }

    pub(super) fn identify_by(&mut self, build_id: &[u8]) {
        self.is_identified = memchr::memmem::find(&self.head, build_id).is_some();
    }

    pub(super) fn size(&self) -> u64 {
        self.status.len()
    }

    pub(super) fn modified(&self) -> Option<SystemTime> {
        self.status.modified().ok()
    }

    /// The range must lie within its size.
    pub(super) fn read(&self, offset: u64, size: u64) -> Result<Vec<u8>, Error> {
        if let Some(copy) = self.copy.get() {
            return Ok(copy[offset as usize..][..size as usize].to_vec());
        }
        let file = self.descriptor.file()?;
        let bytes = read(&file, offset, size);
        if self.is_overwritten(&file)? {
            return Err(Error::Overwritten);
        }
        bytes
    }

    /// The time of change alone would not do: it also moves when a file is renamed or deleted.
    fn is_overwritten(&self, file: &File) -> io::Result<bool> {
        let (then, now) = (&self.status, file.metadata()?);
        let changed = |status: &Metadata| (status.ctime(), status.ctime_nsec());
        if now.len() != then.len() {
            return Ok(true);
        }
        if changed(&now) == changed(then) {
            return Ok(false);
        }
        let head = read(file, 0, self.head.len() as u64);
        let has_same_head = head.is_ok_and(|head| head == self.head);
        Ok(!has_same_head || (!self.is_identified && now.modified().ok() != self.modified()))
    }

    pub(super) fn preserve(&self) {
        let size = self.size();
        if size > LARGEST_COPY
            || ROOM.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(size)).is_err()
        {
            return;
        }
        if !self.read(0, size).is_ok_and(|bytes| self.copy.set(bytes).is_ok()) {
            ROOM.fetch_add(size, Relaxed);
        }
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        ROOM.fetch_add(self.copy.get().map_or(0, Vec::len) as u64, Relaxed);
    }
}

fn read(file: &File, offset: u64, size: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; size as usize];
    match file.read_exact_at(&mut bytes, offset) {
        Ok(()) => Ok(bytes),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(Error::Truncated),
        Err(error) => Err(error.into()),
    }
}
