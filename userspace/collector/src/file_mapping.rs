// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The module knows a file by a mapping of it.

use std::ffi::c_void;
use std::fs::File;
use std::num::NonZeroUsize;
use std::ptr::NonNull;

use nix::sys::mman::{mmap, munmap, MapFlags, ProtFlags};

/// A private, read-only mapping that is never touched.
pub struct FileMapping {
    start: NonNull<c_void>,
    size: NonZeroUsize,
}

// SAFETY: Its memory is never touched, and any thread may unmap it.
unsafe impl Send for FileMapping {}

impl FileMapping {
    /// Maps the first `size` bytes of `file`.
    pub fn new(file: File, size: NonZeroUsize) -> nix::Result<Self> {
        // SAFETY: The mapping is new, so it replaces nothing.
        let start =
            unsafe { mmap(None, size, ProtFlags::PROT_READ, MapFlags::MAP_PRIVATE, file, 0) }?;
        Ok(Self { start, size })
    }

    /// Where the file's first byte is.
    pub fn address(&self) -> u64 {
        self.start.as_ptr() as u64
    }
}

impl Drop for FileMapping {
    fn drop(&mut self) {
        // SAFETY: The mapping is ours, and nothing refers to its memory.
        let _ = unsafe { munmap(self.start, self.size.get()) };
    }
}
