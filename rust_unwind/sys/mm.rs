// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Address spaces and their mappings. Sleeping contexts only.

use core::cell::Cell;
use core::ptr::NonNull;

use kernel::mm::MmWithUser;
use kernel::prelude::*;
use kernel::task::CurrentTask;

use super::task::Thread;
use super::vma::{Contended, UprobesPage, Vma};
use super::{glue, sleep_us};
use crate::runwind_core::address::Address;

/// A thread that is changing the mappings is mostly done in this many attempts.
const ATTEMPTS_BEFORE_SLEEP: usize = 32;
/// A sleep takes up to twice this.
const SLEEP_US: u16 = 50;
/// How often one walk may sleep, in a thread that has not asked for it.
const SLEEPS_OF_A_TARGET: u32 = 4;
/// How often an ioctl or a worker may.
const SLEEPS_OF_A_CALLER: u32 = 200;

/// The address space that user accesses of the running task go to.
pub(crate) struct AddressSpace<'a> {
    mm: &'a MmWithUser,
    sleeps_left: Cell<u32>,
    has_missed_a_mapping: Cell<bool>,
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
        Self {
            mm,
            sleeps_left: Cell::new(SLEEPS_OF_A_TARGET),
            has_missed_a_mapping: Cell::new(false),
        }
    }

    /// Lets it wait longer for a thread that is changing the mappings, as that delays no target.
    pub(crate) fn patient(self) -> Self {
        self.sleeps_left.set(SLEEPS_OF_A_CALLER);
        self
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
        // SAFETY: The mm is alive.
        Some(unsafe { glue::ru_mm_sequence(self.raw()) }).filter(|sequence| sequence % 2 == 0)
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
        self.retry(|| Vma::look_up(self, address)).unwrap_or_else(|Contended| {
            self.has_missed_a_mapping.set(true);
            None
        })
    }

    /// Like [`Self::vma`], for a mere guess at an address, which is not worth a sleep or a failure.
    pub(super) fn vma_without_waiting(&self, address: Address) -> Option<Vma> {
        (0..ATTEMPTS_BEFORE_SLEEP).find_map(|_| Vma::look_up(self, address).ok())?
    }

    /// Whether [`Self::vma`] has given up on an address, which may be mapped after all.
    pub(crate) fn has_missed_a_mapping(&self) -> bool {
        self.has_missed_a_mapping.get()
    }

    /// Has the kernel bring in the page at `address`, if it needs no process for that, and returns
    /// whether it did. The page may take another call. An ordinary fault would wait for the mmap
    /// lock, which a hung process may hold, and might then find another mapping than was checked.
    pub(super) fn try_fault_in(&self, address: Address) -> Result<bool, Contended> {
        let mappings = self.mm.mmap_read_trylock().ok_or(Contended)?;
        let Some(vma) = mappings.vma_lookup(address.0 as usize) else { return Ok(false) };
        let Vma { accessible, device, served_by_userspace, .. } = Vma::of_locked(vma);
        if !accessible || device || served_by_userspace {
            return Ok(false);
        }
        let mut unlocked = false;
        // SAFETY: The mappings are locked for reading, and this one holds the address.
        let served = unsafe { glue::ru_vma_fault(vma.as_ptr().cast(), address.0, &mut unlocked) };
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
            if let Some(result) = (0..ATTEMPTS_BEFORE_SLEEP).find_map(|_| attempt().ok()) {
                return Ok(result);
            }
            self.sleeps_left.set(self.sleeps_left.get().checked_sub(1).ok_or(Contended)?);
            sleep_us(SLEEP_US);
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
        let result = visit(&AddressSpace::new(MmWithUser::from_raw(mm.cast())).patient());
        glue::ru_mm_unuse(mm);
        glue::ru_mm_put(mm);
        Some(result)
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
