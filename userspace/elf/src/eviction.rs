// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Bounds the table cache, by deleting the entries that were used longest ago.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::fs::{AtFlags, Dir, Mode, OFlags};

const MOST_BYTES: u64 = 1 << 30;
/// No entry counts as smaller, so there are at most 4,096.
const LEAST_SIZE: u64 = MOST_BYTES / 4096;
/// Eviction leaves this much free, so that the folder is listed only now and then.
const SLACK: u64 = MOST_BYTES / 16;

/// What may still be stored before the folder is listed. It begins as nothing.
#[derive(Debug, Default)]
pub(crate) struct Room(AtomicU64);

impl Room {
    /// Makes room for an entry of `size` bytes.
    pub(crate) fn make(&self, folder: &File, size: u64) -> io::Result<()> {
        let size = size.max(LEAST_SIZE);
        if self.0.fetch_update(Relaxed, Relaxed, |room| room.checked_sub(size)).is_err() {
            evict(folder, (MOST_BYTES - SLACK).saturating_sub(size))?;
            // Other processes store too, so no more is taken even if more is free.
            self.0.store(SLACK, Relaxed);
        }
        Ok(())
    }
}

/// An entry's time of modification says when it was last used.
fn evict(folder: &File, kept_bytes: u64) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mut entries = Vec::new();
    for entry in Dir::new(rustix::fs::openat(folder, ".", flags, Mode::empty())?)? {
        let name = CString::from(entry?.file_name());
        if !is_ours(name.as_bytes()) {
            continue;
        }
        // Another process may have deleted it meanwhile.
        if let Ok(status) = rustix::fs::statat(folder, &name, AtFlags::SYMLINK_NOFOLLOW) {
            let size = (status.st_size as u64).max(LEAST_SIZE);
            entries.push(((status.st_mtime, status.st_mtime_nsec), size, name));
        }
    }
    entries.sort_unstable();
    let mut total = 0u64;
    for (_, size, name) in entries.iter().rev() {
        total = total.saturating_add(*size);
        if total > kept_bytes {
            let _ = rustix::fs::unlinkat(folder, name, AtFlags::empty());
        }
    }
    Ok(())
}

/// An entry, or what a crash left of one. The user may have chosen a folder with other files.
fn is_ours(name: &[u8]) -> bool {
    let is_hash =
        |text: &[u8], length| text.len() == length && text.iter().all(u8::is_ascii_hexdigit);
    match name.rsplit(|&byte| byte == b'-').next().unwrap_or_default() {
        [b'.', rest @ ..] => rest.strip_suffix(b".partial").is_some_and(|hash| is_hash(hash, 16)),
        last => last.strip_suffix(b".table").is_some_and(|hash| is_hash(hash, 32)),
    }
}
