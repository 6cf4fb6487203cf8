// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lists and copies the goroutines of a process that goes on running.
//!
//! Nothing keeps a goroutine from running, or its stack from moving, while it is read. So a copy
//! counts only if the `g` is the same before and after it, and a second copy agrees.

use std::ops::Range;
use std::sync::Arc;

use runwind_core::address::{Address, CodeAddress};
use runwind_core::goroutine::{GoThread, Goroutine};
use runwind_elf::{Elf, GoScheduler, GoTable};

use crate::snapshot::{Architecture, Chunk, Mapping, Snapshot};

/// The runtime's numbers for the states of a goroutine, which it keeps from version to version.
const RUNNABLE: u32 = 1;
const RUNNING: u32 = 2;
const IN_SYSTEM_CALL: u32 = 3;
const WAITING: u32 = 4;
const DEAD: u32 = 6;
const COPYING_STACK: u32 = 8;
const PREEMPTED: u32 = 9;
const LEAKED: u32 = 10;
const DEAD_AND_SPARE: u32 = 11;
/// It is added to a state while the collector scans the stack.
const SCANNED: u32 = 0x1000;

/// The linker sorts variables by size, so the list of goroutines is among the first bytes.
const VARIABLES_SEARCHED: u64 = 1 << 20;
const MOST_GOROUTINES: u64 = 1 << 26;
/// How often the list is read, if it moves meanwhile.
const LIST_ATTEMPTS: usize = 16;
/// A `g` has fewer bytes than this before the last field that is read.
const STRUCTURE_LIMIT: u64 = 4096;

/// The memory of a running process.
pub trait LiveMemory {
    /// Up to `size` bytes at `address`. There are fewer if the rest cannot be read.
    fn read(&self, address: u64, size: u64) -> Vec<u8>;
}

/// Why the goroutines of a file cannot be listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoRuntimeError {
    /// It has no function table of Go 1.18 or later.
    NotGo,
    /// It is a 32-bit program, or its `g` lacks a field.
    UnknownLayout,
    /// Its runtime has not started, or its memory cannot be read.
    NoList,
}

/// The first bytes of a `g`, of one instant.
#[derive(Clone, Debug)]
pub struct GoroutineHeader {
    /// Where the structure is.
    pub address: u64,
    /// The copy.
    pub bytes: Vec<u8>,
}

/// What a goroutine is and does, as far as that may change from one instant to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoroutineState {
    /// Its number in the runtime's tracebacks. No other goroutine of the runtime ever has it.
    pub id: u64,
    /// The `m` that runs it, or 0.
    pub thread: u64,
    status: u32,
    wait_reason: u8,
    turns: u8,
}

impl GoroutineState {
    /// Whether the `g` is only waiting to be used again.
    pub fn has_ended(&self) -> bool {
        matches!(self.status, DEAD | DEAD_AND_SPARE)
    }
}

/// A goroutine as it was found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiveGoroutine {
    /// What it does.
    pub state: GoroutineState,
    /// The `m` that it is locked to, or 0.
    pub locked_thread: u64,
    /// The return address of the `go` statement that made it, or 0.
    pub creator: u64,
    saved: Goroutine,
    /// The SP and the return address with which it has entered a system call or C.
    system_call: (u64, u64),
    start: u64,
}

/// The stack of a goroutine that runs no Go code, for [`Finisher::finish_goroutine`].
///
/// [`Finisher::finish_goroutine`]: crate::Finisher::finish_goroutine
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoroutineCopy {
    pub(crate) architecture: Architecture,
    pub(crate) pc: CodeAddress,
    pub(crate) sp: u64,
    pub(crate) goroutine: Goroutine,
    /// The thread whose system stack has the C frames between the goroutine's own.
    pub(crate) thread: Option<GoThread>,
    pub(crate) memory: Vec<(u64, Vec<u8>)>,
    pub(crate) is_cut: bool,
}

/// Go's runtime in one object of a process.
pub struct GoRuntime {
    architecture: Architecture,
    table: Arc<GoTable>,
    scheduler: GoScheduler,
    /// From link-time addresses to the process's.
    bias: u64,
    /// The address of the slice `allgs`.
    list: u64,
    /// The bytes of a `g` that are read.
    structure_size: u64,
}

impl GoRuntime {
    /// That of `elf`, of which the process has this `mapping`.
    pub fn find(
        elf: &Elf,
        mapping: &Mapping,
        memory: &impl LiveMemory,
    ) -> Result<Self, GoRuntimeError> {
        use GoRuntimeError::*;
        let table = elf.go_table().ok_or(NotGo)?.clone();
        let architecture = elf.architecture().filter(|_| elf.is_64_bit()).ok_or(UnknownLayout)?;
        let scheduler = GoScheduler::read(elf, &table).ok_or(UnknownLayout)?;
        let text = table.code().start;
        let from_mapping = elf.file_offset_of(text).ok_or(NotGo)?.wrapping_sub(mapping.file_offset);
        let bias = mapping.start.wrapping_add(from_mapping).wrapping_sub(text);
        let fields = &scheduler.fields;
        let last_field = fields.start.max(fields.creator).max(fields.locked_thread);
        let structure_size = last_field.min(STRUCTURE_LIMIT) + 8;
        let runtime = Self { architecture, table, scheduler, bias, list: 0, structure_size };
        Ok(Self { list: runtime.find_list(memory).ok_or(NoList)?, ..runtime })
    }

    /// No symbol need name `allgs`. It is the only variable that is a slice of goroutines.
    fn find_list(&self, memory: &impl LiveMemory) -> Option<u64> {
        let Range { start, end } = self.scheduler.variables;
        let address = start.wrapping_add(self.bias);
        let words =
            self.words(memory, address, end.checked_sub(start)?.min(VARIABLES_SEARCHED) / 8);
        let is_list = |slice: &[u64]| {
            let &[array, length, capacity] = slice else { return false };
            let starts_in_go = |first: LiveGoroutine| {
                self.table.code().contains(&first.start.wrapping_sub(self.bias))
            };
            let first = || self.goroutine(memory, *self.words(memory, array, 1).first()?);
            (1..=capacity).contains(&length)
                && capacity <= MOST_GOROUTINES
                && first().is_some_and(starts_in_go)
        };
        Some(address.wrapping_add(8 * words.windows(3).position(is_list)? as u64))
    }

    /// The address of each `g`. Some have no goroutine at present.
    pub fn list(&self, memory: &impl LiveMemory) -> Option<Vec<u64>> {
        // While the slice grows, its length may be stored before its new array is.
        (0..LIST_ATTEMPTS).find_map(|_| {
            let &[array, length] = &self.words(memory, self.list, 2)[..] else { return None };
            let mut all = self.words(memory, array, length.min(MOST_GOROUTINES));
            let has_stayed =
                all.len() as u64 == length && self.words(memory, self.list, 1) == [array];
            all.retain(|&address| address != 0);
            has_stayed.then_some(all)
        })
    }

    /// The goroutine whose `g` is at `address`. There is none while the runtime is making it.
    pub fn goroutine(&self, memory: &impl LiveMemory, address: u64) -> Option<LiveGoroutine> {
        let header = GoroutineHeader { address, bytes: memory.read(address, self.structure_size) };
        let (fields, word) = (&self.scheduler.fields, |at| self.number(&header.bytes, at, 8));
        let at_address = |Address(at)| word(at.wrapping_sub(address));
        if !Goroutine::is_scheduled(Address(address), &at_address) {
            return None;
        }
        Some(LiveGoroutine {
            state: self.state(&header)?,
            locked_thread: word(fields.locked_thread)?,
            creator: word(fields.creator)?,
            saved: Goroutine::read(Address(address), &at_address)?,
            system_call: (word(fields.system_call_sp)?, word(fields.system_call_pc)?),
            start: word(fields.start)?,
        })
    }

    /// The state in `header`. A hand-off's copy may end before the reason for waiting.
    pub fn state(&self, header: &GoroutineHeader) -> Option<GoroutineState> {
        let fields = &self.scheduler.fields;
        let number = |offset, size| self.number(&header.bytes, offset, size);
        Some(GoroutineState {
            id: number(fields.id, 8)?,
            thread: number(fields.thread, 8)?,
            status: number(fields.status, 4)? as u32 & !SCANNED,
            wait_reason: number(fields.wait_reason, 1).unwrap_or(0) as u8,
            turns: number(fields.turns, 1).unwrap_or(0) as u8,
        })
    }

    /// Whether a `go` statement has made `goroutine`. The main one is made by the entry code.
    pub fn has_creator(&self, goroutine: &LiveGoroutine) -> bool {
        let creator = self.table.function(goroutine.creator.wrapping_sub(self.bias));
        creator.is_some_and(|function| !function.is_assembly())
    }

    /// What the runtime's tracebacks call `state`.
    pub fn state_name(&self, state: &GoroutineState) -> &[u8] {
        let reason = self.scheduler.wait_reasons.get(usize::from(state.wait_reason));
        match (state.status, reason.filter(|reason| !reason.is_empty())) {
            (WAITING | LEAKED, Some(reason)) => reason,
            (WAITING, None) => b"waiting",
            (LEAKED, None) => b"leaked",
            (RUNNABLE, _) => b"runnable",
            (RUNNING, _) => b"running",
            (IN_SYSTEM_CALL, _) => b"syscall",
            (COPYING_STACK, _) => b"copystack",
            (PREEMPTED, _) => b"preempted",
            _ => b"unknown state",
        }
    }

    /// Up to `limit` bytes of each stack that `goroutine` has frames on. There is no copy if it runs
    /// Go code, or has run or moved since it was read.
    pub fn copy(
        &self,
        memory: &impl LiveMemory,
        goroutine: &LiveGoroutine,
        limit: u64,
    ) -> Option<GoroutineCopy> {
        let LiveGoroutine { state, saved, locked_thread, .. } = goroutine;
        let (sp, pc) = match (state.status, state.thread) {
            (IN_SYSTEM_CALL, _) => goroutine.system_call,
            // One with a thread may be running, and only tell the collector that it waits.
            (RUNNABLE | WAITING | PREEMPTED | LEAKED, 0) => (saved.saved_sp, saved.saved_pc),
            _ => return None,
        };
        let size = saved.stack.contains(&sp).then(|| saved.stack.end - sp)?;
        let is_unchanged = || self.goroutine(memory, saved.address.0).as_ref() == Some(goroutine);
        let stack = memory.read(sp, size.min(limit));
        if !is_unchanged() {
            return None;
        }
        // A callback locks its goroutine to the thread whose system stack has the C frames.
        let word = |Address(at)| self.words(memory, at, 1).pop();
        // While C runs, it may be about to call back, and the thread's state is then that of the next call.
        let is_thread_idle = *locked_thread != 0 && state.status != IN_SYSTEM_CALL;
        let thread = || {
            let system_g = is_thread_idle.then(|| word(Address(*locked_thread)))?;
            Some(GoThread { current: Some(saved.clone()), ..GoThread::find(system_g, &word)? })
        };
        let mut copy = GoroutineCopy {
            architecture: self.architecture,
            // One that has not started goes on at its first instruction.
            pc: CodeAddress::new(pc, pc == goroutine.start),
            sp,
            goroutine: saved.clone(),
            thread: thread(),
            memory: Vec::new(),
            is_cut: size > limit,
        };
        if let Some(GoThread { system, .. }) = &copy.thread {
            // The runtime may only have guessed where the stack of a thread of C's ends.
            let size = system.stack.end.saturating_sub(system.saved_sp).max(limit / 8);
            copy.memory.push((system.saved_sp, memory.read(system.saved_sp, size.min(limit))));
            copy.memory.push((saved.address.0, memory.read(saved.address.0, Goroutine::SIZE)));
        }
        let agrees = memory.read(sp, size.min(limit)) == stack && thread() == copy.thread;
        copy.memory.insert(0, (sp, stack));
        (agrees && is_unchanged()).then_some(copy)
    }

    fn words(&self, memory: &impl LiveMemory, address: u64, count: u64) -> Vec<u64> {
        let bytes = memory.read(address, 8 * count);
        bytes.chunks(8).filter_map(|word| self.number(word, 0, 8)).collect()
    }

    fn number(&self, bytes: &[u8], offset: u64, size: u8) -> Option<u64> {
        let memory = [Chunk { address: 0, bytes }];
        Snapshot { memory: &memory, ..Snapshot::blank(self.architecture) }.number(offset, size).ok()
    }
}
