// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Keeps any number of files within reach, with a bounded number of descriptors.
//!
//! Once they have a quarter of `RLIMIT_NOFILE`, the one that was opened longest ago is closed. A
//! mapping then holds its file, and `/proc/self/map_files` opens that again, even if it has been
//! deleted or its mounts are gone. That takes `CAP_SYS_ADMIN`: without it, files stay open.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use rustix::fs::{Mode, OFlags};
use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{getrlimit, Resource};

/// The rest of the limit is for outputs, perf maps and files that are open only briefly.
const SHARE_OF_LIMIT: u64 = 4;
/// Half of the default `vm.max_map_count`, which threads and the heap need too.
const MOST_ANCHORS: usize = 32_768;

/// Those that are open and may be closed, by when they were opened.
static OPEN: Mutex<VecDeque<Weak<Descriptor>>> = Mutex::new(VecDeque::new());
/// How many may be open, by the limit as it was when [`OPEN`] was last swept.
static MOST_OPEN: AtomicUsize = AtomicUsize::new(0);
static ANCHORS: AtomicUsize = AtomicUsize::new(0);

/// A file that is open whenever it is needed.
pub(super) struct Descriptor {
    /// `None` only if there is an anchor.
    file: Mutex<Option<Arc<File>>>,
    anchor: OnceLock<Anchor>,
}

impl Descriptor {
    pub(super) fn new(file: File) -> Arc<Self> {
        let file = Mutex::new(Some(Arc::new(file)));
        let descriptor = Arc::new(Self { file, anchor: OnceLock::new() });
        descriptor.count_as_open();
        descriptor
    }

    pub(super) fn file(self: &Arc<Self>) -> io::Result<Arc<File>> {
        if let Some(file) = &*self.file.lock().unwrap() {
            return Ok(file.clone());
        }
        let file = Arc::new(self.anchor.get().ok_or(io::ErrorKind::NotFound)?.open()?);
        let earlier = self.file.lock().unwrap().replace(file.clone());
        if earlier.is_none() {
            self.count_as_open();
        }
        Ok(file)
    }

    /// Closes another, if this is one too many.
    fn count_as_open(self: &Arc<Self>) {
        let is_over = |open: &VecDeque<_>| open.len() > MOST_OPEN.load(Relaxed);
        let mut open = OPEN.lock().unwrap();
        if open.len() == open.capacity() || is_over(&open) {
            open.retain(|descriptor| descriptor.strong_count() > 0);
            let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            MOST_OPEN.store((limit / SHARE_OF_LIMIT).max(1) as usize, Relaxed);
        }
        open.push_back(Arc::downgrade(self));
        let oldest = if is_over(&open) { open.pop_front() } else { None };
        // A file system may hang, so no lock is held while a file is mapped or closed.
        drop(open);
        if let Some(oldest) = oldest.as_ref().and_then(Weak::upgrade) {
            oldest.close();
        }
    }

    /// A file that could not be opened again stays open.
    fn close(&self) {
        let Some(file) = self.file.lock().unwrap().clone() else { return };
        if self.anchor.get().is_none() {
            let Some(anchor) = Anchor::of(&file) else { return };
            self.anchor.get_or_init(|| anchor);
        }
        *self.file.lock().unwrap() = None;
    }
}

/// A `PROT_NONE` mapping of the start of a file. The module does not count it as a use of the file.
struct Anchor {
    start: usize,
    size: usize,
}

impl Anchor {
    fn of(file: &File) -> Option<Self> {
        if ANCHORS.load(Relaxed) >= MOST_ANCHORS {
            return None;
        }
        // On hugetlbfs a mapping is of whole blocks.
        let block = usize::try_from(file.metadata().ok()?.blksize()).ok()?;
        let size = block.max(1).checked_next_multiple_of(rustix::param::page_size())?;
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: The mapping replaces nothing, and is never touched.
        let start =
            unsafe { rustix::mm::mmap(null_mut(), size, ProtFlags::empty(), flags, file, 0) };
        let anchor = Self { start: start.ok()? as usize, size };
        ANCHORS.fetch_add(1, Relaxed);
        anchor.open().is_ok().then_some(anchor)
    }

    fn open(&self) -> io::Result<File> {
        let path = format!("/proc/self/map_files/{:x}-{:x}", self.start, self.start + self.size);
        // NONBLOCK: do not wait for the holder of a lease.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
    }
}

impl Drop for Anchor {
    fn drop(&mut self) {
        // SAFETY: `of` made the mapping, and nothing points into it.
        let _ = unsafe { rustix::mm::munmap(self.start as *mut _, self.size) };
        ANCHORS.fetch_sub(1, Relaxed);
    }
}
