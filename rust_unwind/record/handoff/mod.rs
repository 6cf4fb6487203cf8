// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What userspace needs to finish a walk: registers, mappings and memory. Sleeping contexts only.
//!
//! It is planned first and then copied straight into the ring, so a full ring costs no copy. All
//! waiting is done while planning, because an unfinished record holds up every later one.

mod mappings;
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
use crate::sys::mm::VmaHint;
use crate::sys::user_memory::UserMemory;
use crate::sys::{filled, uncharged};
use crate::uapi;
use crate::unwinder::{code_map::CodeMap, objects::Objects, spaces::KnownSpace, walker::Walk};
use mappings::Mappings;
pub(crate) use plan::StackLimit;
use plan::{Area, Chunk, ChunkList, NoMemory, Planner, Process, ThreadState};

const BOUNCE_WORDS: usize = 512;

pub(crate) struct Handoff<'a> {
    walk: &'a Walk<'a>,
    memory: UserMemory<'a>,
    mappings: Mappings,
    thread: ThreadState,
    chunks: KVVec<Chunk>,
    stack_cut: bool,
    request: Option<uapi::rust_unwind_request>,
    bounce: KVVec<u64>,
}

impl<'a> Handoff<'a> {
    pub(crate) fn plan(
        walk: &'a Walk<'a>,
        known: &mut KnownSpace,
        objects: &Objects,
        limit: StackLimit,
        request: Option<uapi::rust_unwind_request>,
    ) -> Result<Self> {
        let memory = UserMemory::with_windows(walk.space, &known.windows);
        let (thread, mut chunks) = (thread_state(walk), KVVec::new());
        let planner = Planner { process: &memory, thread: &thread, limit };
        let stack_cut = planner.add_stacks(&mut chunks)?;
        let mut code = CodeMap::new(known, objects, &memory, walk.thread);
        let mappings = Mappings::find(walk, &mut code, &planner, &mut chunks)?;
        mappings.add_sections(&mut chunks)?;
        planner.add_generated_code(&mappings.records, &mut chunks)?;
        chunks.keep_readable_parts(&memory)?;
        // Without all mappings, userspace would take an object's code for generated code.
        if walk.space.has_missed_a_mapping() {
            return Err(EAGAIN);
        }
        memory.stop_waiting();
        let bounce = filled(BOUNCE_WORDS, uncharged(), || 0)?;
        Ok(Self { walk, memory, mappings, thread, chunks, stack_cut, request, bounce })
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
        let Mappings { records, hijacks } = &self.mappings;
        let lists =
            [words(self.request.as_slice()), words(records), words(hijacks)].map(<[_]>::len);
        let before_chunks = lists.into_iter().fold(fixed, usize::saturating_add);
        let record_words =
            |chunk: &Chunk| chunk.words().saturating_add(size_of::<uapi::rust_unwind_memory>() / 8);
        self.chunks.iter().map(record_words).fold(before_chunks, usize::saturating_add)
    }

    fn write(mut self, out: &mut Reservation<'_>) {
        out.append(words(slice::from_ref(&self.state())));
        out.append(words(self.request.as_slice()));
        out.append(words(&self.mappings.records));
        out.append(words(&self.mappings.hijacks));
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
