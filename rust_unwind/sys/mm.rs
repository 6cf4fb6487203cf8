// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Address spaces and their mappings. Sleeping contexts only.

use core::cell::Cell;
use core::ptr::NonNull;

use kernel::bindings;
use kernel::mm::{Mm, MmWithUser, MmWithUserAsync};
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::task::{CurrentTask, Task};
use kernel::time::{delay::fsleep, Delta};

use super::vma::{Contended, Stamp, UprobesPage, Vma};
use crate::glue;
use crate::runwind_core::address::Address;

/// A thread that is changing the mappings is mostly done in this many attempts.
const ATTEMPTS_BEFORE_SLEEP: usize = 32;
const SLEEP: Delta = Delta::from_micros(80);
/// How often one walk may sleep, in a thread that has not asked for it.
const SLEEPS_OF_A_TARGET: u32 = 4;
/// How often an ioctl or a worker may sleep.
const SLEEPS_OF_A_CALLER: u32 = 200;

/// The address space that user accesses of the running task go to.
pub(crate) struct AddressSpace<'a> {
    mm: &'a MmWithUser,
    sleeps_left: Cell<u32>,
    has_missed_a_mapping: Cell<bool>,
}

/// Roughly where a mapping is. It is read without `mmap_lock`, so it is only a hint.
#[derive(Clone, Copy)]
pub(crate) struct VmaHint {
    pub(crate) start: Address,
    pub(crate) end: Address,
    pub(crate) executable: bool,
}

impl<'a> AddressSpace<'a> {
    fn new(mm: &'a MmWithUser) -> Self {
        Self {
            mm,
            sleeps_left: Cell::new(SLEEPS_OF_A_TARGET),
            has_missed_a_mapping: Cell::new(false),
        }
    }

    /// Lets lookups wait longer for a thread that is changing the mappings, as that delays no target.
    pub(crate) fn patient(self) -> Self {
        self.sleeps_left.set(SLEEPS_OF_A_CALLER);
        self
    }

    /// The same address space, for reads whose sleeps and failures are their own.
    pub(crate) fn afresh(&self) -> Self {
        let fresh = Self::new(self.mm);
        fresh.sleeps_left.set(self.sleeps_left.get().max(SLEEPS_OF_A_TARGET));
        fresh
    }

    /// The caller's address space, unless it is a kernel thread or exiting. Any context.
    pub(crate) fn of(current: &'a CurrentTask) -> Option<Self> {
        current.mm().map(Self::new)
    }

    pub(super) fn raw(&self) -> *mut bindings::mm_struct {
        self.mm.as_raw()
    }

    pub(crate) fn id(&self) -> usize {
        id(self.mm)
    }

    /// `mmgrab`: keeps the [`id`] from being used again, but not the memory alive.
    pub(crate) fn grab(&self) -> ARef<Mm> {
        ARef::from(&**self.mm)
    }

    /// A number that changes whenever the mappings do. There is none during a change.
    pub(crate) fn version(&self) -> Option<u32> {
        // SAFETY: The mm is alive.
        Some(unsafe { glue::ru_mm_sequence(self.raw()) }).filter(|sequence| sequence % 2 == 0)
    }

    /// How many mappings it has.
    pub(crate) fn map_count(&self) -> usize {
        // SAFETY: The mm is alive.
        unsafe { glue::ru_mm_map_count(self.raw()) as usize }
    }

    /// Whether uprobes have put their page for returns and single steps into it.
    pub(crate) fn has_uprobes_page(&self) -> bool {
        // SAFETY: The mm is alive.
        unsafe { glue::ru_mm_has_xol_area(self.raw()) }
    }

    /// If the mapping of `stamp` has not changed since: whether it may differ from its file.
    pub(crate) fn confirm(&self, stamp: &Stamp) -> Option<bool> {
        stamp.confirm(self.mm)
    }

    /// The stack pointer that the program started with.
    pub(crate) fn initial_sp(&self) -> Address {
        // SAFETY: The mm is alive.
        Address(unsafe { glue::ru_mm_initial_sp(self.raw()) })
    }

    /// Whether exec has mapped the program yet. Any context.
    pub(crate) fn has_program(&self) -> bool {
        // SAFETY: The mm is alive.
        unsafe { glue::ru_mm_code_start(self.raw()) != 0 }
    }

    /// The mapping that holds `address`. No lock is left held, so user memory may be touched.
    pub(crate) fn vma(&self, address: Address) -> Option<Vma> {
        self.retry(|| Vma::look_up(self.mm, address)).unwrap_or_else(|Contended| {
            self.has_missed_a_mapping.set(true);
            None
        })
    }

    /// Like [`Self::vma`], for a mere guess at an address, which is not worth a sleep or a failure.
    pub(super) fn vma_without_waiting(&self, address: Address) -> Option<Vma> {
        spin(|| Vma::look_up(self.mm, address))?
    }

    /// Whether [`Self::vma`] has given up on an address, which may be mapped after all.
    pub(crate) fn has_missed_a_mapping(&self) -> bool {
        self.has_missed_a_mapping.get()
    }

    /// Has the kernel bring in the page at `address`, if it needs no process for that, and returns
    /// whether it did. The page may take another call. An ordinary fault would wait for
    /// `mmap_lock`, which a hung process may hold, and might then find another VMA than was checked.
    pub(super) fn try_fault_in(&self, address: Address) -> Result<bool, Contended> {
        let mappings = self.mm.mmap_read_trylock().ok_or(Contended)?;
        let Some(vma) = mappings.vma_lookup(address.0 as usize) else { return Ok(false) };
        let Vma { accessible, device, served_by_userspace, .. } = Vma::of_locked(vma);
        if !accessible || device || served_by_userspace {
            return Ok(false);
        }
        let mut unlocked = false;
        // SAFETY: The mappings are locked for reading, and this one holds the address.
        let served = unsafe { glue::ru_vma_fault(vma.as_ptr(), address.0, &mut unlocked) };
        if unlocked {
            // The kernel has released the lock itself, to wait for the disk.
            core::mem::forget(mappings);
        }
        Ok(served)
    }

    /// Repeats `attempt` until it is not contended, or this may sleep no more.
    pub(super) fn retry<T>(
        &self,
        attempt: impl Fn() -> Result<T, Contended>,
    ) -> Result<T, Contended> {
        loop {
            if let Some(result) = spin(&attempt) {
                return Ok(result);
            }
            self.sleeps_left.set(self.sleeps_left.get().checked_sub(1).ok_or(Contended)?);
            fsleep(SLEEP);
        }
    }

    pub(super) fn stop_sleeping(&self) {
        self.sleeps_left.set(0);
    }

    /// Whether `address` is the one that uretprobes put in the place of return addresses.
    pub(crate) fn is_uretprobe_trampoline(&self, address: Address) -> bool {
        // Most such addresses begin a file's data, whose lookup can be contended.
        self.next_vma(address).is_some_and(|hint| hint.executable && hint.start == address)
            && (self.vma(address))
                .is_some_and(|vma| vma.uprobes == Some(UprobesPage::Return) && vma.start == address)
    }

    /// The first mapping that ends after `address`.
    pub(crate) fn next_vma(&self, address: Address) -> Option<VmaHint> {
        let (mut start, mut end, mut executable) = (address.0, 0, false);
        // SAFETY: The mm has a user, so its tree is intact. The other three are writable.
        unsafe { glue::ru_mm_next_vma(self.raw(), &mut start, &mut end, &mut executable) }
            .then_some(VmaHint { start: Address(start), end: Address(end), executable })
    }
}

/// A number that no other address space has while `mm` exists.
pub(crate) fn id(mm: &Mm) -> usize {
    mm.as_raw().addr()
}

/// Whether some thread can still run in `mm`.
pub(crate) fn has_users(mm: &Mm) -> bool {
    // SAFETY: The mm is alive.
    unsafe { glue::ru_mm_users(mm.as_raw()) > 0 }
}

/// Repeats `attempt` a few times without sleeping, until it is not contended.
fn spin<T>(attempt: impl Fn() -> Result<T, Contended>) -> Option<T> {
    (0..ATTEMPTS_BEFORE_SLEEP).find_map(|_| attempt().ok())
}

/// `mmgrab` for the address space of `task`, if it has one.
pub(crate) fn grab_from(task: &Task) -> Option<ARef<Mm>> {
    let mm = used_by(task)?;
    let mm: &Mm = &mm;
    Some(mm.into())
}

fn used_by(task: &Task) -> Option<ARef<MmWithUserAsync>> {
    // SAFETY: The task is alive.
    let mm = NonNull::new(unsafe { bindings::get_task_mm(task.as_ptr()) })?;
    // SAFETY: This takes over a count of `mm_users`. It ends with `mmput_async`, as the last user
    // may have to wait for a FUSE server.
    Some(unsafe { ARef::from_raw(mm.cast()) })
}

/// Calls `visit` inside the address space of `task`, if it has one.
///
/// # Safety
///
/// The caller is a kernel thread with no address space, such as a worker of a workqueue.
pub(crate) unsafe fn visit<T>(
    task: &Task,
    visit: impl FnOnce(&AddressSpace<'_>) -> T,
) -> Option<T> {
    let mm = used_by(task)?;
    // SAFETY: The mm has a user, and the caller may adopt one with `kthread_use_mm`.
    unsafe {
        glue::ru_mm_use(mm.as_raw());
        let result = visit(&AddressSpace::new(&mm).patient());
        glue::ru_mm_unuse(mm.as_raw());
        Some(result)
    }
}
