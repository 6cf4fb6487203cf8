// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Looks up a mapping without `mmap_lock`, so that no thread of the process can hold it up.
//!
//! Upstream does not export its per-VMA lock. The tree of mappings can be walked under RCU, but a
//! `vm_area_struct` or a `file` may be freed and reused at any time (`SLAB_TYPESAFE_BY_RCU`). So a
//! mapping's fields are copied, and no pointer among them is followed until the copy is confirmed.

use core::ptr::NonNull;

use kernel::bindings;
use kernel::fs::File;
use kernel::mm::{virt::VmaRef, MmWithUser};
use kernel::prelude::*;
use kernel::sync::{aref::ARef, rcu};

use super::file::{Identity, Inode, Kind, RmapReadGuard};
use crate::glue;
use crate::runwind_core::address::{Address, FileOffset};

/// A page of code that the kernel has put into a process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UprobesPage {
    /// Uretprobes return to its start, and probed instructions are stepped in the rest.
    Return,
    /// Optimised uprobes call its start.
    Call,
}

/// A mapping, as it was when it was looked up.
pub(crate) struct Vma {
    pub(crate) start: Address,
    pub(crate) end: Address,
    pub(crate) file_offset: FileOffset,
    pub(crate) file: Option<ARef<File>>,
    /// For the vDSO, a number that tells the kernel's images apart.
    pub(crate) vdso: Option<usize>,
    pub(crate) uprobes: Option<UprobesPage>,
    pub(crate) accessible: bool,
    /// Its file only stands for memory: the mapping is shared, or of anonymous huge pages.
    has_nominal_file: bool,
    /// A read gives the bytes of its file, whichever thread makes it.
    pub(super) shows_its_file: bool,
    pub(crate) executable: bool,
    /// Reading it may have side effects, or it is secret memory.
    pub(crate) device: bool,
    /// A fault in it waits for some process, possibly for ever.
    pub(super) served_by_userspace: bool,
    /// It may differ from its file.
    pub(crate) written: bool,
    /// Uprobes on its file apply to it.
    pub(crate) takes_breakpoints: bool,
    /// There is none while a writer has it locked, nor on a kernel for one CPU.
    pub(crate) stamp: Option<Stamp>,
}

/// Tells whether a mapping is as it was, without a write to anything that CPUs share.
///
/// Whoever adds or changes a mapping first locks it, which gives it a new `vm_lock_seq`.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    /// An address in the mapping.
    start: u64,
    lock_sequence: u32,
    /// The address of the `vm_area_struct`, which is only compared.
    vma: usize,
}

impl Stamp {
    /// If the mapping in `mm`, which the running task is using, has not changed: whether it may
    /// differ from its file. Never sleeps.
    pub(super) fn confirm(&self, mm: &MmWithUser) -> Option<bool> {
        let (mut now, _rcu) = (Snapshot::default(), rcu::read_lock());
        // SAFETY: The mm has a user, so its tree is intact. This is under RCU.
        let is_same = unsafe { glue::ru_vma_find(mm.as_raw(), self.start, &mut now) }
            && (now.vma.addr(), now.lock_sequence) == (self.vma, self.lock_sequence)
            && now.mm == mm.as_raw()
            && now.attached;
        is_same.then_some(now.written)
    }
}

/// Another thread was changing the mappings. The next attempt may succeed.
pub(crate) struct Contended;

/// The copy of a mapping's fields.
type Snapshot = glue::ru_vma_snapshot;

impl Vma {
    /// The mapping that holds `address` in `mm`, which the running task is using. Never sleeps.
    pub(super) fn look_up(mm: &MmWithUser, address: Address) -> Result<Option<Self>, Contended> {
        let (mm, _rcu) = (mm.as_raw(), rcu::read_lock());
        // SAFETY: The mm is alive.
        let sequence = || unsafe { glue::ru_mm_sequence(mm) };
        let snapshot = || {
            let mut copy = Snapshot::default();
            // SAFETY: The mm has a user, so its tree is intact. This is under RCU.
            unsafe { glue::ru_vma_find(mm, address.0, &mut copy) }.then_some(copy)
        };

        let began = sequence();
        let Some(seen) = snapshot() else { return Ok(None) };
        let confirm = || if snapshot() == Some(seen) { Ok(()) } else { Err(Contended) };
        // A copy of a struct that is being reused can hold half of a pointer. To pass, the struct
        // would have to be caught so twice, with the same half, and be back at this address in
        // between, all within one hold of `mmap_lock`.
        confirm()?;
        if seen.mm != mm || !seen.attached || sequence() != began {
            return Err(Contended);
        }

        let is_locked = began % 2 == 1 && seen.lock_sequence == began;
        let Snapshot { start, lock_sequence, vma, .. } = seen;
        let stamp = (!is_locked).then_some(Stamp { start, lock_sequence, vma: vma.addr() });

        // SAFETY: The pointer was to a file during this RCU section, so it is still to some file.
        let Some(file) = (unsafe { acquire(seen.file) })? else {
            // SAFETY: The mm is alive.
            return Ok(Some(unsafe { Self::describe(&seen, None, stamp) }));
        };
        // The file might be a new one in the old one's memory, and half opened.
        confirm()?;
        // A split or a merge changes the start and the offset one after the other, and then the
        // tree, all under the file's `i_mmap_rwsem`. A fork has the mapping locked too, and changes
        // neither. Any fork or exit may have that lock, so the page itself is asked first.
        let offset = seen.file_offset.wrapping_add(address.0.wrapping_sub(seen.start));
        // SAFETY: The file is alive, and the mm whose page table is read is the running task's.
        if is_locked && !unsafe { glue::ru_file_is_mapped_at(seen.file, offset, address.0) } {
            let _rmap = RmapReadGuard::try_for_file(&file).ok_or(Contended)?;
            confirm()?;
            if (seen.start, seen.end) != (seen.own_start, seen.own_end) {
                return Err(Contended);
            }
        }
        // SAFETY: The mm is alive.
        Ok(Some(unsafe { Self::describe(&seen, Some(file), stamp) }))
    }

    pub(super) fn of_locked(vma: &VmaRef) -> Self {
        let mut copy = Snapshot::default();
        // SAFETY: A `VmaRef` is locked for reading, so the copy is true, and its mm and its file
        // are alive. The file's position is never used.
        unsafe {
            glue::ru_vma_copy(vma.as_ptr(), &mut copy);
            let file = (!copy.file.is_null()).then(|| File::from_raw_file(copy.file).into());
            Self::describe(&copy, file, None)
        }
    }

    /// # Safety
    ///
    /// The mm of `copy` is alive.
    unsafe fn describe(copy: &Snapshot, file: Option<ARef<File>>, stamp: Option<Stamp>) -> Self {
        let kind = file.as_deref().map(Kind::of);
        let is_special = file.is_none() && !copy.private_data.is_null();
        // SAFETY: The caller's promise. It does not follow `private_data`.
        let vdso = unsafe { glue::ru_arch_vdso_image(copy.mm, copy.start, copy.private_data) };
        let uprobes = if is_special { UprobesPage::of(copy.private_data) } else { None };
        Self {
            start: Address(copy.start),
            end: Address(copy.end),
            file_offset: FileOffset(copy.file_offset),
            vdso: (is_special && !vdso.is_null()).then_some(vdso as usize),
            uprobes,
            accessible: copy.accessible,
            shows_its_file: copy.freely_readable && !copy.shared && !copy.written,
            executable: copy.executable,
            has_nominal_file: copy.shared || kind.is_some_and(|kind| kind.is_unnamed_hugetlb()),
            device: copy.io || kind.is_some_and(|kind| kind.is_device()),
            served_by_userspace: copy.userfaultfd || kind.is_some_and(|kind| kind.is_fuse),
            written: copy.written,
            takes_breakpoints: copy.takes_breakpoints,
            stamp,
            file,
        }
    }

    /// The file that its code or data was loaded from, if any was.
    pub(crate) fn loaded_file(&self) -> Option<&File> {
        self.file.as_deref().filter(|_| !self.has_nominal_file && !self.device)
    }

    /// Makes this a private copy of the file of `original`, whose first byte would be at `base`.
    pub(crate) fn stand_in_for(&mut self, original: Self, base: Address) {
        self.file_offset = FileOffset(self.start.0.wrapping_sub(base.0));
        self.file = original.file;
        (self.has_nominal_file, self.shows_its_file, self.written) = (false, false, true);
    }

    pub(crate) fn inode(&self) -> Option<Inode> {
        self.file.as_deref().map(|file| Identity::of(file).inode)
    }

    /// Where the first byte of its file would be.
    pub(crate) fn file_base(&self) -> Address {
        Address(self.start.0.wrapping_sub(self.file_offset.0))
    }
}

impl UprobesPage {
    fn of(private_data: *mut c_void) -> Option<Self> {
        let mut name = [0; 9];
        // SAFETY: `name` has that many bytes, and the glue tolerates any `private_data`.
        let was_read = unsafe { glue::ru_special_mapping_name(private_data, name.as_mut_ptr(), 9) };
        match &name {
            b"[uprobes]" if was_read => Some(Self::Return),
            b"[uprobes-" if was_read => Some(Self::Call),
            _ => None,
        }
    }
}

/// Takes a count on whichever file is now at `file`. It must be confirmed before any other use.
///
/// # Safety
///
/// `file` is null, or pointed to a file at some time in the caller's RCU section.
unsafe fn acquire(mut file: *mut bindings::file) -> Result<Option<ARef<File>>, Contended> {
    if file.is_null() {
        return Ok(None);
    }
    // SAFETY: The caller's promise. This takes a count, unless the last one is gone.
    let file = NonNull::new(unsafe { bindings::get_file_active(&mut file) }).ok_or(Contended)?;
    // SAFETY: This takes over the count. The file's position is never used.
    Ok(Some(unsafe { ARef::from_raw(file.cast()) }))
}
