// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads of an interpreter's structures, which lie in several mappings. Sleeping contexts only.

use core::cell::Cell;
use core::marker::PhantomData;

use super::user_memory::{UserMemory, Window, FAULTED};
use crate::arch::{Native, UserAbi};
use crate::runwind_core::address::Address;
use crate::runwind_core::interpreter::{Peeker, Site};
use crate::runwind_core::step::Memory;

const KNOWN: usize = 16;

/// The mappings that were read lately. They may be kept for as long as the mappings do not change.
pub(crate) struct HeapWindows {
    known: [Cell<Window>; KNOWN],
    /// The index of the window in which each site has read last.
    latest: [Cell<u8>; 1 << Site::BITS],
    /// How many have been looked up.
    count: Cell<usize>,
}

impl Default for HeapWindows {
    fn default() -> Self {
        let latest = [const { Cell::new(0) }; 1 << Site::BITS];
        Self { known: Default::default(), latest, count: Cell::new(0) }
    }
}

impl HeapWindows {
    pub(crate) fn forget(&mut self) {
        if self.count.take() != 0 {
            self.known = Default::default();
        }
    }

    pub(crate) fn swap(&self, sites: [Site; 2]) {
        if let [Some(one), Some(other)] = sites.map(|site| self.latest.get(usize::from(site))) {
            one.set(other.replace(one.get()));
        }
    }

    #[inline(always)]
    fn of(&self, site: Site) -> Window {
        let index = self.latest.get(usize::from(site)).map_or(0, Cell::get);
        self.known.get(usize::from(index) % KNOWN).map(Cell::get).unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Heap<'a> {
    pub(crate) memory: &'a UserMemory<'a>,
    /// They are true of the memory's address space.
    pub(crate) windows: &'a HeapWindows,
}

impl<'a> Heap<'a> {
    #[inline(always)]
    pub(crate) fn word(&self, site: Site, address: u64) -> Option<u64> {
        // SAFETY: Page faults are disabled while the memory exists.
        match unsafe { self.windows.of(site).word_or(Address(address), FAULTED) } {
            FAULTED => self.word_elsewhere(site, Address(address)),
            word => Some(word),
        }
    }

    /// A reader of the words that are present in the mapping that `site` has read last.
    #[inline(always)]
    pub(crate) fn peeker(&self, site: Site) -> impl Peeker + use<'a> {
        InWindow(self.windows.of(site), PhantomData::<&'a UserMemory<'a>>)
    }

    #[cold]
    #[inline(never)]
    fn word_elsewhere(&self, site: Site, address: Address) -> Option<u64> {
        let (HeapWindows { latest, known, count }, address) =
            (self.windows, Native::untagged(address));
        let found = known.iter().position(|window| window.get().contains(address));
        let index = found.or_else(|| {
            let window = self.memory.ordinary_mapping(address)?;
            let index = count.replace(count.get().wrapping_add(1)) % KNOWN;
            known.get(index)?.set(window);
            Some(index)
        })?;
        latest.get(usize::from(site))?.set(index as u8);
        // SAFETY: Page faults are disabled while the memory exists.
        match unsafe { self.windows.of(site).word_or(address, FAULTED) } {
            FAULTED => self.word_slowly(address),
            word => Some(word),
        }
    }

    #[inline(never)]
    fn word_slowly(&self, address: Address) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address.0, &mut bytes).then(|| u64::from_ne_bytes(bytes))
    }

    pub(crate) fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        self.memory.read(Address(address), buffer).is_ok()
    }
}

/// It borrows the memory, and page faults are disabled while that exists.
#[derive(Clone, Copy)]
struct InWindow<'a>(Window, PhantomData<&'a UserMemory<'a>>);

impl Peeker for InWindow<'_> {
    #[inline(always)]
    fn word(&self, address: u64) -> u64 {
        // SAFETY: Page faults are disabled while `self` exists.
        unsafe { self.0.word_or(Address(address), 0) }
    }

    #[inline(always)]
    fn words(&self, address: u64, offsets: [u16; 3]) -> Option<[u64; 3]> {
        // SAFETY: As above.
        unsafe { self.0.words(Address(address), offsets) }
    }
}
