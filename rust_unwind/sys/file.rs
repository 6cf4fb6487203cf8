// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Mapped files: telling them apart, and finding them again later. Sleeping contexts only.

use core::marker::PhantomData;
use core::ptr::{null_mut, NonNull};

use kernel::bindings;
use kernel::error::{from_err_ptr, to_result};
use kernel::fs::File;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::aref::ARef;

use super::errno;
use crate::runwind_core::address::FileOffset;
use crate::{glue, limits};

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
        // SAFETY: The file is alive.
        let raw = unsafe { glue::ru_file_identity(file.as_ptr()) };
        let inode = Inode([raw.device, raw.inode, raw.generation]);
        Self { inode, size: raw.size, changed_ns: raw.changed_ns }
    }
}

pub(super) use glue::ru_file_kind as Kind;

/// The policy on which files a walk may read.
impl Kind {
    pub(super) fn of(file: &File) -> Self {
        // SAFETY: The file is alive.
        unsafe { glue::ru_file_kind(file.as_ptr()) }
    }

    /// A read may have side effects, or the memory is secretmem or a virtual machine's own.
    pub(super) fn is_device(&self) -> bool {
        !self.is_regular || self.is_secretmem || self.is_inaccessible
    }

    /// The file only stands for anonymous huge pages.
    pub(super) fn is_unnamed_hugetlb(&self) -> bool {
        self.is_hugetlb && !self.has_links
    }
}

pub(crate) fn belongs_to_root(file: &File) -> bool {
    Kind::of(file).is_roots
}

/// Fills `buffer`, of a page or less, from the page cache of a regular file, if it is all there.
pub(crate) fn read_cached(file: &File, FileOffset(offset): FileOffset, buffer: &mut [u8]) -> bool {
    let in_first_page = PAGE_SIZE.wrapping_sub(offset as usize % PAGE_SIZE).min(buffer.len());
    let Some((first, second)) = buffer.split_at_mut_checked(in_first_page) else {
        return false;
    };
    let read = |offset: u64, part: &mut [u8]| {
        let (to, size) = (part.as_mut_ptr().cast(), part.len().min(PAGE_SIZE) as u32);
        // SAFETY: The file is alive, and `part` has `size` bytes. The first part ends with its
        // page at the latest, and a second one starts a page and is no longer than that.
        size == 0 || unsafe { glue::ru_file_read_cached(file.as_ptr(), offset, to, size) }
    };
    !Kind::of(file).is_device()
        && read(offset, first)
        && read(offset.wrapping_add(in_first_page as u64), second)
}

/// The way to a mapped file. Unlike the open file, it keeps no lock or write access alive.
///
/// # Invariants
///
/// Both paths hold a count on their mount and their dentry.
pub(crate) struct Path {
    /// The path beneath any overlay, whose owner could put another file in its place.
    real: bindings::path,
    shown: bindings::path,
    /// A network file system cannot open a deleted file again, so that one is kept open.
    unlinked: Option<ARef<File>>,
}

// SAFETY: Any thread may use and release a path.
unsafe impl Send for Path {}
// SAFETY: Its methods only read it.
unsafe impl Sync for Path {}

/// Whether any process maps the file of a [`Path`].
pub(crate) enum Mapped {
    No,
    /// It is mapped through the same mount, or that cannot be told now.
    Yes,
    /// It is mapped only through other mounts, as this file.
    Elsewhere(ARef<File>),
}

impl Path {
    pub(crate) fn of(file: &File) -> Self {
        let (mut real, mut shown) = Default::default();
        // SAFETY: The file is alive, and both paths are writable.
        let unlinked = unsafe {
            glue::ru_file_get_paths(file.as_ptr(), &mut real, &mut shown);
            glue::ru_file_is_unlinked_and_read_only(file.as_ptr())
        };
        Self { real, shown, unlinked: unlinked.then(|| file.into()) }
    }

    /// The file's name, built in `buffer`.
    pub(crate) fn name<'a>(&self, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
        let size = buffer.len().try_into()?;
        // SAFETY: The path is alive, and the buffer has `size` bytes.
        let start =
            from_err_ptr(unsafe { bindings::d_path(&self.shown, buffer.as_mut_ptr(), size) })?;
        let offset = (start as usize).wrapping_sub(buffer.as_ptr() as usize);
        let name = buffer.get(offset..).ok_or(errno!(ENAMETOOLONG))?;
        name.split(|&byte| byte == 0).next().ok_or(errno!(ENAMETOOLONG))
    }

    /// Opens the file for reading, whatever its permissions say. FUSE's own rule is kept: it bars
    /// even root from a user's server, which could keep the caller for ever, past SIGKILL.
    pub(crate) fn open(&self) -> Result<ARef<File>> {
        // SAFETY: The path is alive, and is only read.
        let file = unsafe {
            if glue::ru_path_is_fuse(&self.real) {
                to_result(glue::ru_path_permission(&self.real))?;
            }
            glue::ru_path_open(&self.real)
        };
        match from_err_ptr(file) {
            // SAFETY: A new file comes with one count, which this takes over.
            Ok(file) => Ok(unsafe { ARef::from_raw(NonNull::new(file.cast()).ok_or(EBADF)?) }),
            Err(error) => self.unlinked.clone().ok_or(error),
        }
    }

    /// Whether its file is no longer the one that had `identity`.
    pub(crate) fn has_changed_since(&self, identity: &Identity) -> bool {
        // SAFETY: The path is alive, and its count on the dentry keeps the inode there.
        unsafe { glue::ru_path_changed_ns(&self.real) != identity.changed_ns }
    }

    /// A `PROT_NONE` mapping does not count, so that the tool can hold a file by one. Never waits.
    pub(crate) fn mapped(&self) -> Mapped {
        let Some(rmap) = RmapReadGuard::try_for_path(self) else { return Mapped::Yes };
        let (mut vma, mut found) = (null_mut(), Mapped::No);
        for _ in 0..limits::VMAS_OF_A_FILE {
            // SAFETY: `i_mmap_rwsem` is held, and `vma` is null or came from this tree under it.
            vma = unsafe { glue::ru_rmap_next(rmap.0, vma) };
            if vma.is_null() {
                return found;
            }
            let mut copy = glue::ru_vma_snapshot::default();
            // SAFETY: A mapping leaves the tree, under that lock, before it is freed.
            unsafe { glue::ru_vma_copy(vma, &mut copy) };
            if !copy.accessible || copy.file.is_null() {
                continue;
            }
            // SAFETY: A mapping holds a count on its file until it has left the tree.
            if unsafe { glue::ru_file_mount(copy.file) } == self.shown.mnt {
                return Mapped::Yes;
            }
            if let Mapped::No = found {
                // SAFETY: As above. The file's position is never used.
                found = Mapped::Elsewhere(unsafe { File::from_raw_file(copy.file) }.into());
            }
        }
        // The rest is likely to be like these. If not, the path only changes to another good one.
        match found {
            Mapped::No => Mapped::Yes,
            elsewhere => elsewhere,
        }
    }
}

impl Drop for Path {
    fn drop(&mut self) {
        // SAFETY: This gives back the counts of the invariant.
        unsafe {
            bindings::path_put(&self.real);
            bindings::path_put(&self.shown);
        }
    }
}

/// A read lock on `i_mmap_rwsem`, which guards the tree of a file's mappings.
///
/// # Invariants
///
/// The `address_space` lasts for `'a`, and the task that made the guard holds its lock.
pub(super) struct RmapReadGuard<'a>(*mut glue::address_space, PhantomData<&'a ()>);

impl<'a> RmapReadGuard<'a> {
    pub(super) fn try_for_file(file: &'a File) -> Option<Self> {
        // SAFETY: The file is alive, and keeps its mapping.
        unsafe { Self::try_lock(glue::ru_file_mapping(file.as_ptr())) }
    }

    fn try_for_path(path: &'a Path) -> Option<Self> {
        // SAFETY: The path is alive, and its count on the dentry keeps the inode there.
        unsafe { Self::try_lock(glue::ru_path_mapping(&path.real)) }
    }

    /// # Safety
    ///
    /// `mapping` lasts for `'a`.
    unsafe fn try_lock(mapping: *mut glue::address_space) -> Option<Self> {
        // SAFETY: The caller's promise.
        unsafe { glue::ru_rmap_trylock(mapping) }.then(|| Self(mapping, PhantomData))
    }
}

impl Drop for RmapReadGuard<'_> {
    fn drop(&mut self) {
        // SAFETY: By the invariant this task holds the lock, as the guard is not `Send`.
        unsafe { glue::ru_rmap_unlock(self.0) }
    }
}
