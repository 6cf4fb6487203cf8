// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What userspace needs to finish a walk: registers, mappings and memory. Sleeping contexts only.
//!
//! It is planned first and then copied straight into the ring, so a full ring costs no copy. All
//! waiting is done while planning, because an unfinished record holds up every later one.

mod plan;

use core::slice;
use core::sync::atomic::Ordering::Relaxed;

use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::transmute::AsBytes;

use super::header::{header, header_word, words};
use super::ring::Payload;
use crate::arch::{KernelArch, Native, UserAbi};
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;
use crate::runwind_core::ring::Reservation;
use crate::runwind_core::rule::Register;
use crate::runwind_core::step::{Cursor, Registers};
use crate::runwind_core::trace::Frame;
use crate::sys::mm::VmaHint;
use crate::sys::user_memory::UserMemory;
use crate::sys::{filled, uncharged};
use crate::unwinder::{code_map, objects::Objects, walker::Walk};
use crate::{limits, uapi};
pub(crate) use plan::StackLimit;
use plan::{Area, Chunk, ChunkList, NoMemory, Planner, Process, ThreadState};

const BOUNCE_WORDS: usize = 512;

pub(crate) struct Handoff<'a> {
    walk: &'a Walk<'a>,
    memory: UserMemory<'a>,
    mappings: KVVec<uapi::rust_unwind_mapping>,
    hijacks: KVec<uapi::rust_unwind_hijack>,
    thread: ThreadState,
    chunks: KVVec<Chunk>,
    stack_cut: bool,
    bounce: KVVec<u64>,
}

impl<'a> Handoff<'a> {
    pub(crate) fn plan(walk: &'a Walk<'a>, objects: &Objects, limit: StackLimit) -> Result<Self> {
        let mut handoff = Self {
            walk,
            memory: UserMemory::new(walk.space),
            mappings: KVVec::new(),
            hijacks: KVec::new(),
            thread: thread_state(walk),
            chunks: KVVec::new(),
            stack_cut: false,
            bounce: filled(BOUNCE_WORDS, uncharged(), || 0)?,
        };
        handoff.add_mappings(objects)?;
        let Self { memory, thread, mappings, chunks, .. } = &mut handoff;
        handoff.stack_cut = Planner { process: memory, thread, mappings, limit }.plan(chunks)?;
        // Without all mappings, userspace would take an object's code for generated code.
        if walk.space.has_missed_a_mapping() {
            return Err(EAGAIN);
        }
        handoff.memory.stop_waiting();
        Ok(handoff)
    }

    fn add_mappings(&mut self, objects: &Objects) -> Result {
        let mut next = Address(0);
        let mut section_budget = limits::HANDOFF_SECTION_BYTES;
        for _ in 0..limits::HANDOFF_VMAS {
            let Some(hint) = self.walk.space.next_vma(next) else { break };
            let start = hint.start.max(next);
            let region = if hint.executable {
                code_map::resolve(start, objects, &self.memory)
            } else {
                None
            };
            let Some(region) = region else {
                next = hint.end;
                continue;
            };
            next = region.end;
            if region.rules.unidentified.is_some() {
                continue;
            }
            if region.object == Frame::NO_OBJECT
                && self.walk.space.is_uretprobe_trampoline(region.start)
            {
                self.add_hijacks(region.start)?;
            }
            let range = region.rules.range.as_ref();
            let (section, section_size) =
                range.map_or((0, 0), |range| (range.section.0, range.section_size));
            if let Some(rest) = section_budget.checked_sub(section_size) {
                section_budget = rest;
                self.chunks.add(section, section.saturating_add(section_size))?;
            }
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
            self.mappings.push(mapping, uncharged())?;
            if self.mappings.len() >= limits::HANDOFF_MAPPINGS {
                break;
            }
        }
        Ok(())
    }

    fn add_hijacks(&mut self, trampoline: Address) -> Result {
        for probe in self.walk.thread.uretprobes() {
            let hijack = uapi::rust_unwind_hijack {
                record: header::<uapi::rust_unwind_hijack>(uapi::RUST_UNWIND_RECORD_HIJACK, 0),
                sp: probe.sp.wrapping_add(Native::pushed_by_call(self.walk.registers.compat)),
                return_address: Native::strip_return_address(probe.return_address).0,
                trampoline: trampoline.0,
            };
            self.hijacks.push(hijack, uncharged())?;
        }
        Ok(())
    }

    fn state(&self) -> uapi::rust_unwind_handoff {
        let Walk { registers, outcome, thread, .. } = self.walk;
        let flag = |set: bool, flag: u32| if set { flag } else { 0 };
        let mut state = uapi::rust_unwind_handoff {
            record: header::<uapi::rust_unwind_handoff>(uapi::RUST_UNWIND_RECORD_HANDOFF, 0),
            flags: flag(registers.compat, uapi::RUST_UNWIND_HANDOFF_COMPAT)
                | flag(outcome.last.fp.is_none(), uapi::RUST_UNWIND_HANDOFF_NO_LAST_FP)
                | flag(self.stack_cut, uapi::RUST_UNWIND_HANDOFF_STACK_CUT),
            pc: registers.pc().0,
            last_pc: outcome.last.pc.0,
            last_sp: outcome.last.sp.0,
            last_fp: outcome.last.fp.unwrap_or(0),
            initial_sp: self.thread.initial_sp.0,
            return_address_mask: Native::return_address_mask(),
            thread_pointer: self.thread.thread_pointer.0,
            vector_length: Native::vector_length(thread.0),
            ..Default::default()
        };
        let values = (0..32).map_while(|number| registers.get(Register(number)));
        for (slot, value) in state.registers.iter_mut().zip(values) {
            *slot = value;
            state.known_registers = (state.known_registers << 1) | 1;
        }
        state
    }

    fn write_chunk(&mut self, chunk: Chunk, out: &mut Reservation<'_>) {
        let record =
            header::<uapi::rust_unwind_memory>(uapi::RUST_UNWIND_RECORD_MEMORY, chunk.words());
        out.append(&[header_word(record), chunk.start]);
        let length = out.defer();

        let mut readable_end = chunk.start;
        for start in (chunk.start..chunk.end).step_by(BOUNCE_WORDS * 8) {
            let count = Chunk { start, ..chunk }.words().min(BOUNCE_WORDS);
            let bounce = self.bounce.get_mut(..count).unwrap_or_default();
            let bytes = AsBytes::as_bytes_mut(bounce);
            let contiguous = readable_end == start;
            let copied = if contiguous { self.memory.read_some(Address(start), bytes) } else { 0 };
            bytes.get_mut(copied..).unwrap_or_default().fill(0);
            readable_end = readable_end.saturating_add(copied as u64);
            out.append(bounce);
        }
        if let Some(length) = length {
            length.store(readable_end.saturating_sub(chunk.start), Relaxed);
        }
    }
}

impl Payload for Handoff<'_> {
    fn words(&self) -> usize {
        let fixed = size_of::<uapi::rust_unwind_handoff>() / 8;
        let lists = [words(&self.mappings).len(), words(&self.hijacks).len()];
        let before_chunks = lists.into_iter().fold(fixed, usize::saturating_add);
        let record_words =
            |chunk: &Chunk| chunk.words().saturating_add(size_of::<uapi::rust_unwind_memory>() / 8);
        self.chunks.iter().map(record_words).fold(before_chunks, usize::saturating_add)
    }

    fn write(mut self, out: &mut Reservation<'_>) {
        out.append(words(slice::from_ref(&self.state())));
        out.append(words(&self.mappings));
        out.append(words(&self.hijacks));
        for chunk in core::mem::take(&mut self.chunks) {
            self.write_chunk(chunk, out);
        }
    }
}

fn thread_state(walk: &Walk<'_>) -> ThreadState {
    let Walk { registers, thread, .. } = *walk;
    ThreadState {
        top: Cursor::top::<Native>(registers),
        last: walk.outcome.last,
        link_register: Native::LINK.and_then(|register| registers.get(register)),
        go_register: Native::GO_G.and_then(|register| registers.get(register)),
        compat: registers.compat,
        thread_pointer: thread.thread_pointer(),
        initial_sp: walk.space.initial_sp(),
        alternate_stack: thread.alternate_stack(),
    }
}

impl Process for UserMemory<'_> {
    const PAGE_SIZE: u64 = PAGE_SIZE as u64;

    fn word_at_hand(&self, address: Address) -> Option<u64> {
        self.resident_word(address)
    }

    fn next_area(&self, address: Address) -> Option<Area> {
        let VmaHint { start, end, executable } = self.space.next_vma(address)?;
        Some(Area { start, end, executable })
    }

    fn fault_in(&self, address: Address) -> Option<bool> {
        self.bring_in(address).ok()
    }

    fn is_uretprobe_trampoline(&self, address: Address) -> bool {
        self.space.is_uretprobe_trampoline(address)
    }
}

impl ChunkList for KVVec<Chunk> {
    fn try_push(&mut self, chunk: Chunk) -> Result<(), NoMemory> {
        self.push(chunk, uncharged()).map_err(|_| NoMemory)
    }
}

impl From<NoMemory> for Error {
    fn from(_: NoMemory) -> Self {
        ENOMEM
    }
}
