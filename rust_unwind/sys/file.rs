// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Mapped files: telling them apart, and finding them again later. Sleeping contexts only.

use core::ptr::NonNull;

use kernel::bindings;
use kernel::error::from_err_ptr;
use kernel::fs::File;
use kernel::prelude::*;
use kernel::sync::aref::ARef;

use super::glue;

/// A file, whatever it holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Inode([u64; 3]);

/// A file and what it holds: any change to it makes a new identity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity {
    pub(crate) inode: Inode,
    size: u64,
    changed_ns: u64,
}

impl Identity {
    pub(crate) fn of(file: &File) -> Self {
        let mut raw = glue::ru_file_identity::default();
        // SAFETY: The file is alive, and `raw` is writable.
        unsafe { glue::ru_file_identity(file.as_ptr().cast(), &mut raw) };
        let inode = Inode([raw.device, raw.inode, raw.generation]);
        Self { inode, size: raw.size, changed_ns: raw.changed_ns }
    }
}

/// The way to a mapped file. Unlike the open file, it keeps no lock or write access alive.
///
/// # Invariants
///
/// `path` holds a count on its mount and its dentry.
pub(crate) struct Path {
    path: bindings::path,
    /// A network file system cannot open a deleted file again, so that one is kept open.
    unlinked: Option<ARef<File>>,
}

// SAFETY: Any thread may use and release a path.
unsafe impl Send for Path {}

impl Path {
    pub(crate) fn of(file: &File) -> Self {
        let mut path = bindings::path::default();
        // SAFETY: The file is alive, and `path` is writable.
        let unlinked = unsafe {
            glue::ru_file_get_path(file.as_ptr().cast(), (&raw mut path).cast());
            glue::ru_file_is_unlinked_and_read_only(file.as_ptr().cast())
        };
        Self { path, unlinked: unlinked.then(|| file.into()) }
    }

    /// Its name, built in `buffer`.
    pub(crate) fn name<'a>(&self, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
        let size = buffer.len().try_into()?;
        // SAFETY: The path is alive, and the buffer has `size` bytes.
        let start =
            from_err_ptr(unsafe { bindings::d_path(&self.path, buffer.as_mut_ptr(), size) })?;
        let offset = (start as usize).wrapping_sub(buffer.as_ptr() as usize);
        let name = buffer.get(offset..).ok_or(ENAMETOOLONG)?;
        name.split(|&byte| byte == 0).next().ok_or(ENAMETOOLONG)
    }

    /// Opens it for reading, whatever its permissions say.
    pub(crate) fn open(&self) -> Result<ARef<File>> {
        // SAFETY: The path is alive, and is only read.
        let file = unsafe { glue::ru_path_open((&raw const self.path).cast_mut().cast()) };
        match from_err_ptr(file) {
            // SAFETY: A new file comes with one count, which this takes over.
            Ok(file) => Ok(unsafe { ARef::from_raw(NonNull::new(file.cast()).ok_or(EBADF)?) }),
            Err(error) => self.unlinked.clone().ok_or(error),
        }
    }
}

impl Drop for Path {
    fn drop(&mut self) {
        // SAFETY: This gives back the counts of the invariant.
        unsafe { bindings::path_put(&self.path) }
    }
}
