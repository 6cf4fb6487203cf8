// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From an address to its object and unwind data. Sleeping contexts only.

use core::ops::Range;

use kernel::prelude::*;

use super::objects::Objects;
pub(crate) use super::region::Region;
use super::region::{self, RegionRules};
use super::spaces::KnownSpace;
use super::trampolines;
use crate::runwind_core::address::Address;
use crate::runwind_core::step::Cursor;
use crate::runwind_core::walk::{self, Outcome};
use crate::sys::task::Thread;
use crate::sys::user_memory::UserMemory;
use crate::{limits, sys};

/// A limit of the module's that has ended a walk. The numbers go on from those of the core's `End`.
#[derive(Clone, Copy)]
pub(crate) enum Limit {
    Memory = 10,
    Work = 12,
    Objects = 13,
}

/// The code of the thread being unwound.
pub(crate) struct CodeMap<'a> {
    known: &'a mut KnownSpace,
    objects: &'a Objects,
    /// A region was found, and there was no memory to keep it in.
    pub(crate) is_short_of_memory: bool,
    memory: &'a UserMemory<'a>,
    thread: Thread<'a>,
}

impl<'a> CodeMap<'a> {
    #[inline(always)]
    pub(crate) fn new(
        known: &'a mut KnownSpace,
        objects: &'a Objects,
        memory: &'a UserMemory<'a>,
        thread: Thread<'a>,
    ) -> Self {
        known.executable.update(memory.space, &mut known.charge);
        Self { known, objects, is_short_of_memory: false, memory, thread }
    }

    /// Whether walks of this process have met an interpreter.
    #[inline(always)]
    pub(super) fn has_interpreters(&self) -> bool {
        self.known.interpreters.count() != 0
    }

    /// The region at `address`, whether it was known or not.
    pub(crate) fn find(&mut self, address: Address) -> Option<&Region> {
        if self.known.region(address).is_none() {
            walk::CodeMap::discover(self, address);
        }
        self.known.region(address)
    }

    /// Lists the executable mappings, if a hand-off's share of that work is enough by now. Returns
    /// how many there are.
    pub(crate) fn list_executable(&mut self) -> Option<usize> {
        let KnownSpace { executable, charge, .. } = self.known;
        executable.count_lookups(limits::HANDOFF_LOOKUPS);
        executable.update(self.memory.space, charge);
        executable.list().map(<[_]>::len)
    }

    pub(crate) fn executable(&self, index: usize) -> Option<Range<Address>> {
        self.known.executable.list()?.get(index).cloned()
    }

    /// The module's own limit that ended a walk, if one did. The core would blame the program.
    #[cold]
    pub(crate) fn limit_behind(&self, outcome: &Outcome) -> Option<Limit> {
        if self.is_short_of_memory {
            return Some(Limit::Memory);
        }
        if self.memory.reads_left.get() == 0 || self.memory.space.has_missed_a_mapping() {
            return Some(Limit::Work);
        }
        let region = walk::CodeMap::region(self, outcome.last.lookup_address())?;
        match region.rules.unidentified? {
            ENOSPC => Some(Limit::Objects),
            error if error == ENOMEM || error == sys::errno!(EDQUOT) => Some(Limit::Memory),
            _ => None,
        }
    }
}

impl<'a> walk::CodeMap<UserMemory<'a>> for CodeMap<'a> {
    type Rules = RegionRules;

    #[inline]
    fn region(&self, address: Address) -> Option<&Region> {
        self.known.region(address)
    }

    #[cold]
    #[inline(never)]
    fn discover(&mut self, address: Address) -> bool {
        if self.known.confirm(address, self.memory.space) {
            return true;
        }
        let Some(mut region) = region::resolve(address, self.objects, self.memory) else {
            return false;
        };
        // The byte before a uretprobe's trampoline must not look like the call that returns there.
        if self.memory.space.is_uretprobe_trampoline(region.end) {
            region.end = Address(region.end.0.saturating_sub(1));
        }
        if !region.contains(address) {
            return false;
        }
        self.is_short_of_memory = self.known.insert(region, self.memory.space).is_err();
        !self.is_short_of_memory
    }

    #[inline(always)]
    fn note_miss(&self, region: &Region) {
        self.memory.code.set(region.rules.window);
        if region.rules.object.as_ref().is_some_and(|rules| rules.is_due_to_grow()) {
            self.objects.note_crowded_cache(region.object);
        }
    }

    #[inline(always)]
    fn may_be_code(&self, address: Address) -> bool {
        self.known.executable.contains(address, self.memory.space)
    }

    #[inline(always)]
    fn may_search(&self, words: u64) -> bool {
        self.memory.spend(words);
        self.memory.reads_left.get() != 0
    }

    #[inline(always)]
    fn runs_v8(&self) -> bool {
        !cfg!(target_arch = "s390x") && self.known.interpreters.has_v8()
    }

    fn hijacked_return(&self, cursor: Cursor) -> Option<Address> {
        trampolines::replaced_return_address(self.thread, cursor.sp, false)
            .filter(|_| self.memory.space.is_uretprobe_trampoline(cursor.pc))
    }
}
