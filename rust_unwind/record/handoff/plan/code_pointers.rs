// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the code that a hand-off's registers and memory point to. Needs no kernel.

use core::ops::Range;

use super::{Chunk, NoMemory, Planner, Process};
use crate::arch::Native;
use crate::limits;
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;

/// The words of a stack point to few places, so this many spare most of the lookups.
const REMEMBERED_AREAS: usize = 8;
/// No code lies this high, on any architecture.
const ADDRESS_LIMIT: u64 = 1 << 56;

impl<P: Process> Planner<'_, P> {
    /// Shows `visit` the `registers` and the words of `chunks` that point into executable memory.
    /// It fails rather than look up mappings without end.
    pub(crate) fn visit_code_pointers<E: From<NoMemory>>(
        &self,
        registers: impl Iterator<Item = u64>,
        chunks: &[Chunk],
        mut visit: impl FnMut(Address) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut areas = Areas { recent: Default::default(), lookups: 0 };
        let mut consider = |word: u64| {
            let halves = [word & u64::from(u32::MAX), word >> 32];
            for &value in
                if self.thread.compat { &halves[..] } else { core::slice::from_ref(&word) }
            {
                let Address(pointer) = Native::strip_return_address(value);
                if !(P::PAGE_SIZE..ADDRESS_LIMIT).contains(&pointer) {
                    continue;
                }
                // A call can be the last instruction of its mapping.
                let starts_page = pointer & P::PAGE_SIZE.wrapping_sub(1) == 0;
                for address in pointer.wrapping_sub(starts_page.into())..=pointer {
                    if areas.is_executable(Address(address), self.process) {
                        visit(Address(address))?;
                    }
                }
            }
            if areas.lookups > limits::SCANNED_MAPPINGS {
                return Err(E::from(NoMemory));
            }
            Ok(())
        };
        for register in registers {
            consider(register)?;
        }
        for chunk in chunks {
            let mut slot = chunk.start;
            while slot < chunk.end {
                slot = match self.process.word(Address(slot)) {
                    Ok(word) => consider(word).map(|()| slot.saturating_add(8))?,
                    Err(_) => (slot | P::PAGE_SIZE.wrapping_sub(1)).saturating_add(1),
                };
            }
        }
        Ok(())
    }
}

/// The mappings and holes that were looked up last, and whether each is executable.
struct Areas {
    recent: [(Range<Address>, bool); REMEMBERED_AREAS],
    lookups: usize,
}

impl Areas {
    fn is_executable(&mut self, address: Address, process: &impl Process) -> bool {
        if let Some(&(_, executable)) = self.recent.iter().find(|(area, _)| area.contains(&address))
        {
            return executable;
        }
        let (area, executable) = match process.next_area(address) {
            Some(area) if area.start <= address => (area.start..area.end, area.executable),
            next => (address..next.map_or(Address(u64::MAX), |next| next.start), false),
        };
        if let Some(slot) = self.recent.get_mut(self.lookups % REMEMBERED_AREAS) {
            *slot = (area, executable);
        }
        self.lookups = self.lookups.wrapping_add(1);
        executable
    }
}
