// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The product's unwinders, with ptrace in the module's place.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::unistd::Pid;
use runwind_core::address::Address;
use runwind_core::arch::Arch;
use runwind_core::goroutine::{GoThread, Goroutine};
use runwind_core::interpreter::Links;
use runwind_core::step::Cursor;
use runwind_core::trace;
use runwind_core::walk::DEFAULT_DEPTH;
use runwind_elf::Elf;
use runwind_handoff::{Chunk, End, Finished, Finisher, Frame, Snapshot, SpecialRegisters, Walked};

use super::tables::Tables;
use super::{Answer, Unwinder};
use crate::machine::{self, Native, Registers, RED_ZONE, REGISTER_COUNT};
use crate::process::{read, read_word, AddressSpace, Files};

/// The most bytes that are copied of one stack, or of one mapping of generated code.
const COPY_LIMIT: u64 = 1 << 20;

/// Unwinds in userspace, from a copy of the thread's state.
pub struct Userspace {
    tables: Option<Tables>,
    finisher: Finisher,
    files: Files,
    spaces: HashMap<i32, AddressSpace>,
}

impl Userspace {
    /// The hand-off's unwinder alone, from the registers.
    pub fn finisher() -> Self {
        Self::finisher_to_depth(DEFAULT_DEPTH as usize)
    }

    /// Like [`finisher`](Self::finisher), for stacks of up to `depth` frames.
    pub fn finisher_to_depth(depth: usize) -> Self {
        let finisher = Finisher::new(depth);
        Self { tables: None, finisher, files: Files::default(), spaces: HashMap::new() }
    }

    /// The module's walk over `.sframe` and converted tables, handing off what it cannot finish.
    pub fn core() -> Self {
        Self { tables: Some(Tables::default()), ..Self::finisher() }
    }
}

fn generated_code(space: &AddressSpace) -> impl Iterator<Item = Range<u64>> + '_ {
    let generated = space.code.iter().filter(|mapping| mapping.object == Frame::NO_OBJECT);
    generated.map(|mapping| mapping.start..mapping.end)
}

/// The stack that SP is in, the main one in case that is an alternate stack, and what Go keeps of
/// the thread.
fn stack_ranges(space: &AddressSpace, tid: Pid, registers: &Registers) -> Vec<Range<u64>> {
    let around = |address| space.writable.iter().find(|range| range.contains(&address));
    let (own, main) = (around(registers.sp), around(space.initial_sp));
    let main = main.filter(|_| main != own);
    let mut own = own.map(|own| own.start.max(registers.sp.saturating_sub(RED_ZONE))..own.end);
    let mut ranges = Vec::new();

    let g = <Native>::GO_G.map(|register| registers.values[usize::from(register.0)]);
    let word = |Address(at)| around(at).map(|_| read_word(tid, at, 8));
    let local = registers.thread_pointer.saturating_sub(8)..registers.thread_pointer;
    if let Some(go) = GoThread::find(g.into_iter().chain(word(Address(local.start))), &word) {
        ranges.push(local);
        ranges.extend(go.structures());
        if let Some(Goroutine { stack, .. }) = go.current {
            own = own.filter(|_| !stack.contains(&registers.sp));
            ranges.push(stack);
        }
    } else {
        ranges
            .extend(main.map(|main| main.start.max(main.end.saturating_sub(COPY_LIMIT))..main.end));
    }
    ranges.extend(own);
    ranges
}

struct Sources<'a> {
    files: &'a Files,
    links: Links<'a>,
    generated: Option<Cursor>,
}

impl runwind_handoff::Objects for Sources<'_> {
    fn elf(&mut self, object: u32) -> Option<Arc<Elf>> {
        self.files.elf(object)
    }

    fn link(&mut self, frame: &Cursor) -> Option<u64> {
        self.generated.get_or_insert(*frame);
        { self.links }.record_for(frame.sp.0)
    }
}

/// The stack of a thread, as the product has it.
pub struct Unwound<'a> {
    /// Its frames.
    pub finished: Finished,
    /// Those of the frames that the hand-off has walked.
    pub stack_pointers: &'a [u64],
    /// The first frame of generated code that the hand-off has met.
    pub generated: Option<Cursor>,
    /// The core's walk did not get to the end on its own.
    pub handed_off: bool,
    /// The thread's mappings.
    pub space: &'a AddressSpace,
    /// What the frames' objects are.
    pub files: &'a Files,
}

impl Userspace {
    /// The mappings of the thread `tid`, and the objects of their code.
    pub fn mappings(&mut self, tid: i32) -> Result<(&AddressSpace, &Files)> {
        let space = match self.spaces.entry(tid) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(AddressSpace::read(tid, &mut self.files)?),
        };
        Ok((space, &self.files))
    }

    /// The stack of the thread `tid`, which the calling thread has stopped with ptrace. With `links`,
    /// the hand-off leaves generated code by those alone, and gets no copy of it.
    pub fn stack(&mut self, tid: i32, links: Option<Links<'_>>) -> Result<Unwound<'_>> {
        self.mappings(tid)?;
        let Self { tables, finisher, files, spaces } = self;
        let space = &spaces[&tid];
        let tid = Pid::from_raw(tid);
        let registers = machine::registers(tid)?;
        let wide = registers.word == 8;
        let snapshot = Snapshot {
            architecture: registers.architecture,
            pc: registers.pc,
            registers: registers.values,
            known_registers: u32::MAX >> (32 - REGISTER_COUNT),
            initial_sp: space.initial_sp,
            return_address_mask: registers.return_address_mask,
            hijacks: &[],
            stack_cut: false,
            walked: None,
            mappings: &space.code,
            memory: &[],
        };
        let mut sources = Sources { files, links: links.unwrap_or_default(), generated: None };
        let mut finish = |walked| {
            let code = generated_code(space).filter(|_| links.is_none());
            let copy = |Range { start, end }: Range<u64>| {
                (start, read(tid, start..end.min(start.saturating_add(COPY_LIMIT))))
            };
            let copies: Vec<_> =
                code.chain(stack_ranges(space, tid, &registers)).map(copy).collect();
            let chunks = copies.iter().map(|(address, bytes)| Chunk { address: *address, bytes });
            let memory = &chunks.collect::<Vec<_>>();
            let mut special = SpecialRegisters::default();
            special.thread_pointer = registers.thread_pointer;
            special.vector_length = registers.vector_length;
            finisher.finish_with(&Snapshot { walked, memory, ..snapshot }, special, &mut sources)
        };

        let walk =
            tables.as_mut().filter(|_| wide).map(|tables| tables.walk(tid, &snapshot, files));
        let handed_off =
            walk.as_ref().is_none_or(|(_, outcome)| outcome.end != trace::End::Outermost);
        let finished = match walk {
            None => finish(None),
            Some((frames, _)) if !handed_off => Finished { frames, end: End::Outermost },
            Some((frames, outcome)) => {
                let last = outcome.last;
                let (last_pc, last_sp, last_fp) = (last.pc.0, last.sp.0, last.fp);
                finish(Some(Walked { frames: &frames, last_pc, last_sp, last_fp }))
            }
        };
        let stack_pointers = if handed_off { finisher.stack_pointers() } else { &[] };
        Ok(Unwound {
            finished,
            stack_pointers,
            generated: sources.generated,
            handed_off,
            space,
            files,
        })
    }
}

impl Unwinder for Userspace {
    fn unwind(&mut self, tid: i32) -> Result<Answer> {
        let Unwound { finished: Finished { frames, end }, handed_off, space, .. } =
            self.stack(tid, None)?;
        let addresses = frames.iter().map(|frame| space.address_of(frame.object, frame.offset));
        Answer::new(
            addresses.collect::<Option<_>>().context("a frame is in no mapping")?,
            (end != End::Outermost).then(|| format!("{end:?}")),
            handed_off,
        )
    }

    fn mappings_changed(&mut self) {
        self.spaces.clear();
        self.tables.iter_mut().for_each(Tables::forget_mappings);
    }
}
