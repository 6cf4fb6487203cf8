// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The executable mappings that a hand-off lists. Sleeping contexts only.

use kernel::error::code::{EAGAIN, ENOMEM};
use kernel::prelude::{KVVec, KVec, Result};

use super::super::header::header;
use super::plan::{Chunk, ChunkList, Planner};
use crate::arch::{Native, UserAbi};
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;
use crate::runwind_core::rule::Register;
use crate::runwind_core::step::Registers;
use crate::sys::uncharged;
use crate::sys::user_memory::UserMemory;
use crate::unwinder::code_map::CodeMap;
use crate::unwinder::walker::Walk;
use crate::{limits, uapi};

#[derive(Default)]
pub(super) struct Mappings {
    /// They are in order.
    pub(super) records: KVVec<uapi::rust_unwind_mapping>,
    pub(super) hijacks: KVec<uapi::rust_unwind_hijack>,
}

impl Mappings {
    /// All of them, if that is cheap. Otherwise those that the registers or `chunks` point into,
    /// which are the only ones that an unwinder can get to.
    pub(super) fn find(
        walk: &Walk<'_>,
        code: &mut CodeMap<'_>,
        planner: &Planner<'_, UserMemory<'_>>,
        chunks: &mut KVVec<Chunk>,
    ) -> Result<Self> {
        let mut found = Self::default();
        if let Some(count) = code.list_executable() {
            for index in 0..count {
                let range = code.executable(index).ok_or(EAGAIN)?;
                let mut next = Some(range.start);
                while let Some(address) = next.filter(|&address| address < range.end) {
                    next = found.add(address, walk, code)?;
                }
            }
        } else {
            let registers = (0..Native::CONVENTION.general_registers)
                .filter_map(|number| walk.registers.get(Register(number)))
                .chain([walk.registers.pc().0, walk.outcome.last.pc.0])
                .chain(walk.thread.uretprobes().map(|probe| probe.return_address));
            // A page that is not searched now must not be copied later.
            chunks.keep_readable_parts(planner.process)?;
            let add = |address| found.add(address, walk, code).map(drop);
            planner.visit_code_pointers(registers, chunks, add)?;
        }
        if code.is_short_of_memory {
            return Err(ENOMEM);
        }
        Ok(found)
    }

    /// Adds the region at `address`. Returns its end, unless there is none or the list is full.
    fn add(
        &mut self,
        address: Address,
        walk: &Walk<'_>,
        code: &mut CodeMap<'_>,
    ) -> Result<Option<Address>> {
        let index = self.records.partition_point(|mapping| mapping.end <= address.0);
        if let Some(listed) = self.records.get(index).filter(|next| next.start <= address.0) {
            return Ok(Some(Address(listed.end)));
        }
        let has_room = self.records.len() < limits::HANDOFF_MAPPINGS && !code.is_short_of_memory;
        let Some(region) = has_room.then(|| code.find(address)).flatten() else { return Ok(None) };
        if region.rules.unidentified.is_some() {
            return Ok(Some(region.end));
        }
        if region.rules.is_uprobes_page && walk.space.is_uretprobe_trampoline(region.start) {
            self.add_hijacks(region.start, walk)?;
        }
        let range = region.rules.range.as_ref();
        let (section, section_size) =
            range.map_or((0, 0), |range| (range.section.0, range.section_size));
        let mapping = uapi::rust_unwind_mapping {
            record: header::<uapi::rust_unwind_mapping>(uapi::RUST_UNWIND_RECORD_MAPPING, 0),
            start: region.start.0,
            end: region.end.0,
            file_offset: region.start.0.wrapping_sub(region.object_base.0),
            section,
            section_size,
            object: region.object,
            reserved: 0,
        };
        self.records.reserve(1, uncharged())?;
        self.records.insert_within_capacity(index, mapping)?;
        Ok(Some(region.end))
    }

    fn add_hijacks(&mut self, trampoline: Address, walk: &Walk<'_>) -> Result {
        for probe in walk.thread.uretprobes() {
            let hijack = uapi::rust_unwind_hijack {
                record: header::<uapi::rust_unwind_hijack>(uapi::RUST_UNWIND_RECORD_HIJACK, 0),
                sp: probe.sp.wrapping_add(Native::pushed_by_call(walk.registers.compat)),
                return_address: Native::strip_return_address(probe.return_address).0,
                trampoline: trampoline.0,
            };
            self.hijacks.push(hijack, uncharged())?;
        }
        Ok(())
    }

    /// Has the sections of registered ranges copied, as far as the limit goes.
    pub(super) fn add_sections(&self, chunks: &mut KVVec<Chunk>) -> Result {
        let mut budget = limits::HANDOFF_SECTION_BYTES;
        for mapping in self.records.iter().filter(|mapping| mapping.section_size != 0) {
            if let Some(rest) = budget.checked_sub(mapping.section_size) {
                budget = rest;
                chunks
                    .add(mapping.section, mapping.section.saturating_add(mapping.section_size))?;
            }
        }
        Ok(())
    }
}
