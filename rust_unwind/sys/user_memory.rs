// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reading a target's memory without harm. Sleeping contexts only.
//!
//! Only ordinary mappings are read. Each read is made with page faults disabled. If it fails, and
//! the kernel itself can bring the page in, it is made again after that. That takes `mmap_lock`,
//! so while another thread has it, a page of an unchanged file is read from the page cache instead.

use core::cell::Cell;

use kernel::page::PAGE_SIZE;

use super::file;
use super::mm::AddressSpace;
use super::vma::{Contended, Vma};
use crate::arch::{KernelArch, Native, UserAbi};
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::sframe::{self, Source};
use crate::runwind_core::step::{Fault, Memory};
use crate::{glue, limits};

const WORD: u64 = 8;
/// What a faulting read yields. A word that really has this value is only read a second time.
pub(super) const FAULTED: u64 = 0xffff_ffff_a5c3_96e1;
/// A page on disk takes two: one to start the read and wait for it, and one to map the page.
const FAULT_ATTEMPTS: usize = 4;

/// An ordinary mapping, or a part of one, in which words are read inline.
///
/// # Invariants
///
/// `span` is 0, or else inline reads are possible and `start + span` is a user address.
#[derive(Clone, Copy, Default)]
pub(crate) struct Window {
    start: u64,
    end: u64,
    /// A word at any smaller distance from `start` is inside the mapping.
    span: u64,
}

impl Window {
    /// The part of `vma` from `start` to `end`, if reading that has no side effects.
    pub(crate) fn of(vma: &Vma, start: Address, end: Address) -> Option<Self> {
        let (Address(start), Address(end)) = (start.max(vma.start), end.min(vma.end));
        // INVARIANT: Both numbers are within a mapping, which lies in user space.
        let span = end.saturating_sub(start).saturating_sub(WORD - 1);
        let span = if Native::can_read_inline() { span } else { 0 };
        (!vma.device).then_some(Self { start, end, span })
    }

    #[inline(always)]
    pub(super) fn contains(&self, address: Address) -> bool {
        (self.start..self.end).contains(&address.0)
    }

    /// # Safety
    ///
    /// Page faults are disabled.
    #[inline(always)]
    pub(super) unsafe fn word_or(self, address: Address, otherwise: u64) -> u64 {
        let offset = Native::untagged(address).0.wrapping_sub(self.start);
        // SAFETY: The invariant and the caller's promise are all that it asks for.
        unsafe { Native::read_inline(self.start, offset, self.span, otherwise) }
    }

    /// # Safety
    ///
    /// Page faults are disabled.
    #[inline(always)]
    pub(super) unsafe fn words(self, address: Address, fields: [u16; 3]) -> Option<[u64; 3]> {
        let offset = Native::untagged(address).0.wrapping_sub(self.start);
        // SAFETY: The invariant and the caller's promise are all that it asks for.
        unsafe { Native::read_fields_inline(self.start, offset, self.span, fields) }
    }
}

/// Where reads are likely to go. These may be kept for as long as the mappings do not change.
#[derive(Clone, Copy, Default)]
pub(crate) struct Windows {
    stack: Window,
    recent: Window,
}

/// The memory of an address space. Page faults are disabled while it exists.
pub(crate) struct UserMemory<'a> {
    pub(crate) space: &'a AddressSpace<'a>,
    /// Where a stack word was read last.
    stack: Cell<Window>,
    /// The mapping that any other read had to look up last.
    recent: Cell<Window>,
    /// The code that the walk has reached.
    pub(crate) code: Cell<Window>,
    has_moved: Cell<bool>,
    may_fault: Cell<bool>,
    /// How many more reads a [`Metered`] section may make. Page faults count too.
    pub(crate) reads_left: Cell<u64>,
}

impl<'a> UserMemory<'a> {
    pub(crate) fn new(space: &'a AddressSpace<'a>) -> Self {
        Self::with_windows(space, &Windows::default())
    }

    /// `windows` are true of `space`.
    #[inline(always)]
    pub(crate) fn with_windows(space: &'a AddressSpace<'a>, windows: &Windows) -> Self {
        // SAFETY: `drop` undoes it, in the same task since this type is not `Send`.
        unsafe { glue::ru_pagefault_disable() };
        Self {
            space,
            stack: windows.stack.into(),
            recent: windows.recent.into(),
            code: Cell::default(),
            has_moved: Cell::new(false),
            may_fault: Cell::new(true),
            reads_left: Cell::new(u64::MAX),
        }
    }

    /// The windows, if they are not those that it began with.
    #[inline(always)]
    pub(crate) fn moved_windows(&self) -> Option<Windows> {
        self.has_moved.get().then(|| Windows { stack: self.stack.get(), recent: self.recent.get() })
    }

    /// Fills as much of `buffer` as can be read, and returns how much that is.
    pub(crate) fn read_some(&self, address: Address, buffer: &mut [u8]) -> usize {
        let (address, mut done) = (Native::untagged(address), 0);
        while let Some(rest) = buffer.get_mut(done..).filter(|rest| !rest.is_empty()) {
            let from = address.offset(done as i64);
            let copied = from.and_then(|from| self.read_mapping(from, rest).ok()).unwrap_or(0);
            if copied == 0 {
                break;
            }
            done = done.saturating_add(copied);
        }
        done
    }

    /// Brings in the page at `address`, and returns whether it can be read.
    pub(crate) fn bring_in(&self, address: Address) -> Result<bool, Contended> {
        self.read_mapping(address, &mut [0]).map(|copied| copied != 0)
    }

    /// The word at a guessed address, if it is at hand: nothing is brought in or waited for.
    pub(crate) fn resident_word(&self, address: Address) -> Option<u64> {
        // An aligned word lies in one mapping.
        let address = Some(Native::untagged(address)).filter(|address| address.0 % WORD == 0)?;
        let window =
            self.ordinary_mapping_by(address, || self.space.vma_without_waiting(address))?;
        // SAFETY: Page faults are disabled while `self` exists.
        let (word, mut bytes) = (unsafe { window.word_or(address, FAULTED) }, [0; WORD as usize]);
        if word != FAULTED {
            return Some(word);
        }
        (copy_present(address, &mut bytes) == bytes.len()).then_some(u64::from_ne_bytes(bytes))
    }

    /// The first bytes of one of the kernel's pages for uprobes, which only claim to be a device's.
    pub(crate) fn uprobes_code(&self, page: &Vma) -> Option<[u8; 32]> {
        let mut code = [0; 32];
        (page.uprobes.is_some() && copy_present(page.start, &mut code) == code.len())
            .then_some(code)
    }

    /// From now on a read fails rather than sleeps.
    pub(crate) fn stop_waiting(&self) {
        self.may_fault.set(false);
        self.space.stop_sleeping();
    }

    /// The mapping at `address`, if reading it has no side effects.
    pub(super) fn ordinary_mapping(&self, address: Address) -> Option<Window> {
        self.ordinary_mapping_by(address, || self.space.vma(address))
    }

    fn ordinary_mapping_by(
        &self,
        address: Address,
        look_up: impl FnOnce() -> Option<Vma>,
    ) -> Option<Window> {
        let Self { stack, recent, code, .. } = self;
        let mut known = [code, recent, stack].into_iter().map(Cell::get);
        if let Some(window) = known.find(|window| window.contains(address)) {
            return Some(window);
        }
        let vma = look_up()?;
        self.has_moved.set(true);
        Window::of(&vma, vma.start, vma.end).inspect(|&window| recent.set(window))
    }

    /// Reads from one mapping only, and returns how many bytes.
    fn read_mapping(&self, address: Address, buffer: &mut [u8]) -> Result<usize, Contended> {
        let Some(Window { end, .. }) = self.ordinary_mapping(address) else { return Ok(0) };
        let size = end.saturating_sub(address.0).min(buffer.len() as u64);
        let buffer = buffer.get_mut(..size as usize).unwrap_or_default();
        match copy_present(address, buffer) {
            0 => self.read_absent(address, buffer),
            copied => Ok(copied),
        }
    }

    #[cold]
    fn read_absent(&self, address: Address, buffer: &mut [u8]) -> Result<usize, Contended> {
        if !self.may_fault.get() {
            return Ok(self.read_page_cache(address, buffer).unwrap_or(0));
        }
        for _ in 0..FAULT_ATTEMPTS {
            let served = match self.try_fault_in(address) {
                Ok(served) => served,
                Err(Contended) => match self.read_page_cache(address, buffer) {
                    Some(copied) => return Ok(copied),
                    None => self.space.retry(|| self.try_fault_in(address))?,
                },
            };
            let copied = copy_present(address, buffer);
            if copied != 0 || !served {
                return Ok(copied);
            }
        }
        Ok(0)
    }

    fn try_fault_in(&self, address: Address) -> Result<bool, Contended> {
        if self.reads_left.get() == 0 {
            return Ok(false);
        }
        // SAFETY: This lifts what `new` did, and the next call but one restores it.
        unsafe { glue::ru_pagefault_enable() };
        let served = self.space.try_fault_in(address);
        // SAFETY: As above.
        unsafe { glue::ru_pagefault_disable() };
        self.spend(if served.is_ok() { limits::READS_PER_FAULT } else { 1 });
        served
    }

    /// Reads up to the end of the page, if a fault would map that page of a file as it is.
    fn read_page_cache(&self, address: Address, buffer: &mut [u8]) -> Option<usize> {
        self.spend(limits::READS_PER_CACHED_PAGE);
        let vma = self.space.vma(address)?;
        if !vma.shows_its_file || vma.device || vma.served_by_userspace {
            return None;
        }
        let size = PAGE_SIZE.wrapping_sub(address.0 as usize % PAGE_SIZE).min(buffer.len());
        let offset = FileOffset(address.0.wrapping_sub(vma.file_base().0));
        file::read_cached(vma.file.as_deref()?, offset, buffer.get_mut(..size)?).then_some(size)
    }

    pub(crate) fn spend(&self, reads: u64) {
        self.reads_left.set(self.reads_left.get().saturating_sub(reads));
    }

    /// The word at `address`, if it is present and in the code or the recent mapping, or else [`FAULTED`].
    fn word_in_window(&self, address: Address) -> u64 {
        let Self { recent, code, .. } = self;
        let window = if code.get().contains(address) { code } else { recent };
        // SAFETY: Page faults are disabled while `self` exists.
        unsafe { window.get().word_or(address, FAULTED) }
    }

    #[cold]
    #[inline(never)]
    fn word_slowly(&self, address: Address) -> Result<u64, Fault> {
        self.has_moved.set(true);
        self.stack.set(self.ordinary_mapping(Native::untagged(address)).ok_or(Fault)?);
        let mut bytes = [0; WORD as usize];
        self.read(address, &mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }
}

/// Copies until the first absent page, if page faults are disabled. Returns how many bytes.
fn copy_present(address: Address, buffer: &mut [u8]) -> usize {
    let size = buffer.len() as u64;
    // SAFETY: The buffer has `size` bytes, and the copy checks the user's address.
    let left = unsafe { glue::ru_copy_from_user(buffer.as_mut_ptr().cast(), address.0, size) };
    size.saturating_sub(left) as usize
}

impl Drop for UserMemory<'_> {
    fn drop(&mut self) {
        // SAFETY: It undoes what `new` did.
        unsafe { glue::ru_pagefault_enable() }
    }
}

impl Memory for UserMemory<'_> {
    #[inline(always)]
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        if buffer.len() <= WORD as usize {
            let word = self.word_in_window(address);
            if let Some(bytes) = word.to_ne_bytes().get(..buffer.len()).filter(|_| word != FAULTED)
            {
                buffer.copy_from_slice(bytes);
                return Ok(());
            }
        }
        if self.read_some(address, buffer) < buffer.len() {
            return Err(Fault);
        }
        Ok(())
    }

    #[inline(always)]
    fn word(&self, address: Address) -> Result<u64, Fault> {
        // SAFETY: Page faults are disabled while `self` exists.
        match unsafe { self.stack.get().word_or(address, FAULTED) } {
            FAULTED => self.word_slowly(address),
            word => Ok(word),
        }
    }

    #[inline(always)]
    fn peeker(&self) -> impl Fn(Address) -> Option<u64> {
        let stack = self.stack.get();
        // SAFETY: The reader borrows `self`, and page faults are disabled while that exists.
        move |address| Some(unsafe { stack.word_or(address, 0) })
    }
}

/// A section whose reads count against [`UserMemory::reads_left`].
pub(crate) struct Metered<'a, S>(pub(crate) S, pub(crate) &'a UserMemory<'a>);

impl<S: Source> Source for Metered<'_, S> {
    #[inline(always)]
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), sframe::Error> {
        let left = &self.1.reads_left;
        left.set(left.get().checked_sub(1).ok_or(sframe::Error::Unreadable)?);
        self.0.read(offset, buffer)
    }
}

/// An SFrame section in a target's memory.
pub(crate) struct InPlace<'a> {
    pub(crate) memory: &'a UserMemory<'a>,
    pub(crate) address: Address,
}

impl Source for InPlace<'_> {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), sframe::Error> {
        // Checking a whole section takes many reads, and must not hold up a SIGKILL.
        if super::is_dying() {
            return Err(sframe::Error::Unreadable);
        }
        let address = self.address.0.checked_add(offset).ok_or(sframe::Error::Unreadable)?;
        self.memory.read(Address(address), buffer).map_err(|Fault| sframe::Error::Unreadable)
    }
}
