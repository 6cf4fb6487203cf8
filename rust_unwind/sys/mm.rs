// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Address spaces and their mappings. Sleeping contexts only.

use core::cell::Cell;
use core::ptr::NonNull;

use kernel::fs::File;
use kernel::mm::{virt::VmaRef, MmWithUser};
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::task::CurrentTask;

use super::file::{Identity, Inode};
use super::task::Thread;
use super::{glue, sleep_us};
use crate::unwind::address::{Address, FileOffset};

/// How often, and how long, one walk waits for a thread that is changing the mappings.
const PATIENCE: u32 = 40;
const WAIT_US: u16 = 250;

/// The address space that user accesses of the running task go to.
pub(crate) struct AddressSpace<'a> {
    mm: &'a MmWithUser,
    patience: Cell<u32>,
}

/// A mapping, as it was when it was looked up.
pub(crate) struct Vma {
    pub(crate) start: Address,
    pub(crate) end: Address,
    pub(crate) file_offset: FileOffset,
    pub(crate) file: Option<ARef<File>>,
    /// Set for the vDSO: it tells the kernel's images apart.
    pub(crate) vdso: Option<usize>,
    uprobes: bool,
    accessible: bool,
    pub(crate) executable: bool,
    pub(crate) shared: bool,
    /// Reading it may have side effects, or it is secret memory.
    pub(crate) device: bool,
    /// A fault in it waits for some process, possibly for ever.
    served_by_userspace: bool,
    /// It may differ from its file.
    pub(crate) written: bool,
    /// Uprobes on its file apply to it.
    pub(crate) takes_breakpoints: bool,
}

/// Roughly where a mapping is. It is read without a lock, so it is only a hint.
#[derive(Clone, Copy)]
pub(crate) struct Hint {
    pub(crate) start: Address,
    pub(crate) end: Address,
    pub(crate) executable: bool,
}

impl<'a> AddressSpace<'a> {
    fn new(mm: &'a MmWithUser) -> Self {
        Self { mm, patience: Cell::new(PATIENCE) }
    }

    /// The caller's own, unless it is a kernel thread or exiting. Any context.
    pub(crate) fn of(current: &'a CurrentTask) -> Option<Self> {
        current.mm().map(Self::new)
    }

    pub(super) fn raw(&self) -> *mut c_void {
        self.mm.as_raw().cast()
    }

    /// A number that no other address space has while this one, or a [`Pinned`] of it, exists.
    pub(crate) fn id(&self) -> usize {
        self.raw() as usize
    }

    pub(crate) fn pin(&self) -> Pinned {
        // SAFETY: The mm is alive.
        unsafe { glue::ru_mm_grab(self.raw()) };
        Pinned(self.id())
    }

    /// A number that changes whenever the mappings do. There is none during a change.
    pub(crate) fn version(&self) -> Option<u32> {
        let mut version = 0;
        // SAFETY: The mm is alive, and `version` is writable.
        unsafe { glue::ru_mm_version(self.raw(), &mut version) }.then_some(version)
    }

    /// The stack pointer that the program started with.
    pub(crate) fn initial_sp(&self) -> Address {
        // SAFETY: The mm is alive.
        Address(unsafe { glue::ru_mm_initial_sp(self.raw()) })
    }

    /// False while exec is still filling it. Any context.
    pub(crate) fn has_program(&self) -> bool {
        // SAFETY: The mm is alive.
        unsafe { glue::ru_mm_code_start(self.raw()) != 0 }
    }

    /// The mapping that holds `address`. No lock is left held, so user memory may be touched.
    pub(crate) fn vma(&self, address: Address) -> Option<Vma> {
        loop {
            if let Some(vma) = self.mm.lock_vma_under_rcu(address.0 as usize) {
                return Some(Vma::describe(&vma));
            }
            self.next_vma(address).filter(|hint| hint.start <= address)?;
            if let Some(mappings) = self.mm.mmap_read_trylock() {
                return mappings.vma_lookup(address.0 as usize).map(Vma::describe);
            }
            self.wait()?;
        }
    }

    /// Has the kernel bring in the page at `address`, if it needs no process for that. The page may
    /// take another call. An ordinary fault would wait for the lock on the mappings, which a hung
    /// process may hold, and might then find another mapping than the one that was checked.
    pub(super) fn fault_in(&self, address: Address) -> Option<()> {
        let mappings = loop {
            match self.mm.mmap_read_trylock() {
                Some(mappings) => break mappings,
                None => self.wait()?,
            }
        };
        let vma = mappings.vma_lookup(address.0 as usize)?;
        let Vma { accessible, device, served_by_userspace, .. } = Vma::describe(vma);
        (accessible && !device && !served_by_userspace).then_some(())?;
        let mut unlocked = false;
        // SAFETY: The mappings are locked for reading, and this one holds the address.
        let served = unsafe { glue::ru_vma_fault(vma.as_ptr().cast(), address.0, &mut unlocked) };
        if unlocked {
            // The kernel has released the lock itself, to wait for the disk.
            core::mem::forget(mappings);
        }
        served.then_some(())
    }

    fn wait(&self) -> Option<()> {
        self.patience.set(self.patience.get().checked_sub(1)?);
        sleep_us(WAIT_US);
        Some(())
    }

    pub(super) fn lose_patience(&self) {
        self.patience.set(0);
    }

    /// Whether `address` is the one that uretprobes put in the place of return addresses.
    pub(crate) fn is_uretprobe_trampoline(&self, address: Address) -> bool {
        self.vma(address).is_some_and(|vma| vma.uprobes && vma.start == address)
    }

    /// The first mapping that ends after `address`.
    pub(crate) fn next_vma(&self, address: Address) -> Option<Hint> {
        let (mut start, mut end, mut executable) = (address.0, 0, false);
        // SAFETY: The mm has a user, so its tree is intact. The other three are writable.
        unsafe { glue::ru_mm_next_vma(self.raw(), &mut start, &mut end, &mut executable) }
            .then_some(Hint { start: Address(start), end: Address(end), executable })
    }
}

/// Calls `visit` inside the address space of `thread`, if it has one.
///
/// # Safety
///
/// The caller is a kernel thread with no address space, such as a worker of a workqueue.
pub(crate) unsafe fn visit<T>(
    thread: Thread<'_>,
    visit: impl FnOnce(&AddressSpace<'_>) -> T,
) -> Option<T> {
    // SAFETY: The task is alive.
    let mm = NonNull::new(unsafe { glue::ru_mm_get(thread.raw()) })?.as_ptr();
    // SAFETY: We are a user of the mm until `ru_mm_put`, and the caller may adopt one.
    unsafe {
        glue::ru_mm_use(mm);
        let result = visit(&AddressSpace::new(MmWithUser::from_raw(mm.cast())));
        glue::ru_mm_unuse(mm);
        glue::ru_mm_put(mm);
        Some(result)
    }
}

impl Vma {
    fn describe(vma: &VmaRef) -> Self {
        let mut raw = glue::ru_vma::default();
        // SAFETY: A `VmaRef` is locked for reading, and `raw` is writable.
        unsafe { glue::ru_vma_describe(vma.as_ptr().cast(), &mut raw) };
        Self {
            start: Address(raw.start),
            end: Address(raw.end),
            file_offset: FileOffset(raw.file_offset),
            // SAFETY: The locked mapping keeps its file alive. The file's position is never used.
            file: (!raw.file.is_null())
                .then(|| unsafe { File::from_raw_file(raw.file.cast()) }.into()),
            vdso: (!raw.vdso.is_null()).then_some(raw.vdso as usize),
            uprobes: raw.uprobes,
            accessible: raw.accessible,
            executable: raw.executable,
            shared: raw.shared,
            device: raw.device,
            served_by_userspace: raw.served_by_userspace,
            written: raw.written,
            takes_breakpoints: raw.takes_breakpoints,
        }
    }

    pub(crate) fn inode(&self) -> Option<Inode> {
        self.file.as_deref().map(|file| Identity::of(file).inode)
    }

    /// Where the first byte of its file would be.
    pub(crate) fn file_base(&self) -> Address {
        Address(self.start.0.wrapping_sub(self.file_offset.0))
    }
}

/// Keeps an [`AddressSpace::id`] from being used again, but not the memory alive.
pub(crate) struct Pinned(usize);

impl Pinned {
    pub(crate) fn id(&self) -> usize {
        self.0
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: This gives back the count that `pin` took.
        unsafe { glue::ru_mm_drop(self.0 as *mut c_void) }
    }
}
