// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which stacks a hand-off copies, and how far. Sleeping contexts only.
//!
//! This only chooses what to copy, so a false match is harmless.

use kernel::error::Result;

use super::chunks::Chunks;
use super::mapping_at;
use crate::arch::{self, Native};
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;
use crate::runwind_core::goroutine::{GoThread, Goroutine};
use crate::runwind_core::step::{Cursor, Memory, Registers};
use crate::sys::mm::Hint;
use crate::sys::user_memory::UserMemory;
use crate::uapi;
use crate::walker::Walk;

const FRAME_RECORD_HOPS: usize = 64;
/// An mlock or madvise of a local variable splits a stack into several mappings.
const STACK_PARTS: usize = 16;

/// How many bytes of one stack are copied.
#[derive(Clone, Copy)]
pub(crate) struct StackLimit {
    bounded: u64,
    /// For a stack in the heap, which has no end that we can see, and is seldom deep.
    pub(super) unbounded: u64,
}

impl StackLimit {
    /// Most of an unbounded copy is wasted, so it shrinks before whole hand-offs are lost.
    pub(crate) fn new(size: u32, reader_is_behind: bool) -> Self {
        let bounded = u64::from(size);
        Self { bounded, unbounded: if reader_is_behind { bounded / 64 } else { bounded / 8 } }
    }
}

pub(super) struct Stacks<'a> {
    walk: &'a Walk<'a>,
    memory: &'a UserMemory<'a>,
    limit: StackLimit,
    thread_pointer: Address,
    go: Option<GoThread>,
    /// Some stack is larger than its copy.
    pub(super) is_cut: bool,
}

impl<'a> Stacks<'a> {
    pub(super) fn new(walk: &'a Walk<'a>, memory: &'a UserMemory<'a>, limit: StackLimit) -> Self {
        let thread_pointer = walk.thread.thread_pointer();
        let word = |address| memory.resident_word(address);
        // Go code has its `g` in a register. C code finds it in a thread-local variable, and
        // during a call to the vDSO it may only be at the bottom of the signal stack.
        let in_register = Native::GO_G.and_then(|register| walk.registers.get(register));
        let locals = Native::CONVENTION.first_thread_locals.clone().step_by(8);
        let locals = locals.map_while(|offset| word(thread_pointer.offset(offset)?));
        let beneath_signals = core::iter::once_with(|| word(walk.thread.alternate_stack().0));
        let candidates = in_register.into_iter().chain(locals).chain(beneath_signals.flatten());
        let go = if walk.registers.compat { None } else { GoThread::find(candidates, &word) };
        Self { walk, memory, limit, thread_pointer, go, is_cut: false }
    }

    pub(super) fn add_all(
        &mut self,
        mappings: &[uapi::rust_unwind_mapping],
        chunks: &mut Chunks,
    ) -> Result {
        let top = Cursor::top::<Native>(self.walk.registers);
        let beneath = self.stack_beneath_handler(top.sp);
        for sp in [Some(top.sp), Some(self.walk.outcome.last.sp), beneath].into_iter().flatten() {
            self.add(arch::untagged(sp), chunks)?;
        }
        if let Some(go) = self.go.clone() {
            self.add_go(&go, top.sp, chunks)?;
        }
        match top.fp.and_then(|fp| self.record_on_another_stack(fp, mappings, chunks)) {
            Some(record) => self.add(record, chunks),
            None => Ok(()),
        }
    }

    /// Adds the stack that the thread is not on, and the structures that lead there.
    fn add_go(&mut self, go: &GoThread, sp: Address, chunks: &mut Chunks) -> Result {
        let locals = Native::CONVENTION.first_thread_locals.clone();
        let [start, end] = [locals.start, locals.end].map(|to| self.thread_pointer.offset(to));
        if let Some((start, end)) = start.zip(end).filter(|_| self.thread_pointer.0 != 0) {
            chunks.add(start.0, end.0)?;
        }
        for structure in go.structures() {
            chunks.add(structure.start, structure.end)?;
        }
        if go.system.saved_sp != 0 {
            self.add(Address(go.system.saved_sp), chunks)?;
        }
        let left = go.current.as_ref().filter(|g| !g.stack.is_empty() && !g.stack.contains(&sp.0));
        let Some(Goroutine { stack, saved_sp, .. }) = left else { return Ok(()) };
        // A call to the vDSO saves no SP, so an ordinary stack is copied whole.
        let start = stack.start.max(stack.end.saturating_sub(self.limit.unbounded));
        let start = if stack.contains(saved_sp) { start.min(*saved_sp) } else { start };
        self.add(Address(start), chunks)
    }

    /// The top of the alternate signal stack, if `sp` is on it.
    fn alternate_top(&self, sp: Address) -> Option<u64> {
        let (start, size) = self.walk.thread.alternate_stack();
        start.0.checked_add(size).filter(|&top| (start.0..top).contains(&sp.0))
    }

    /// The SP that the first handler on the alternate stack interrupted. Its signal frame is near
    /// the top, and names that stack.
    fn stack_beneath_handler(&self, sp: Address) -> Option<Address> {
        let compat = self.walk.registers.compat;
        let alignment = if compat { 4 } else { arch::SIGNAL_FRAME_ALIGNMENT };
        let top = self.alternate_top(sp)? & alignment.wrapping_neg();
        let (start, size) = self.walk.thread.alternate_stack();
        let interrupted_sp = |frame: Address| {
            let word = |slot| self.memory.word(frame.offset(slot)?).ok();
            if compat {
                return arch::compat_interrupted_sp(word);
            }
            arch::is_signal_frame(frame, word, (start.0, size)).then_some(())?;
            Some(Cursor::interrupted_by::<Native>(frame, self.memory).ok()?.sp)
        };
        (0..arch::SIGNAL_FRAME_REACH)
            .step_by(alignment as usize)
            .map_while(|below| top.checked_sub(below).map(Address).filter(|&frame| frame >= sp))
            .find_map(interrupted_sp)
    }

    /// Where the chain of frame pointers leaves the stacks found so far, as a coroutine's may.
    fn record_on_another_stack(
        &self,
        mut fp: u64,
        mappings: &[uapi::rust_unwind_mapping],
        chunks: &Chunks,
    ) -> Option<Address> {
        for _ in 0..FRAME_RECORD_HOPS {
            let record = arch::untagged(Address(fp));
            let slot = record.offset(arch::FRAME_RECORD_RETURN_ADDRESS?)?;
            mapping_at(mappings, Native::strip_return_address(self.memory.word(slot).ok()?).0)?;
            if chunks.end_after(record.0).is_none() {
                return Some(record);
            }
            fp = self.memory.word(record).ok()?;
        }
        None
    }

    /// Where the stack that `sp` is on ends. Its `mapping` may hold other stacks, or a heap.
    fn known_top(&self, sp: Address, mapping: Hint) -> Option<u64> {
        let space = self.walk.space;
        let adjacent = |part: &Hint| {
            space.next_vma(part.end).filter(|next| next.start <= part.end && !next.executable)
        };
        let is_above = |address: Address| {
            let mut parts = core::iter::successors(Some(mapping), adjacent).take(STACK_PARTS);
            sp <= address && parts.any(|part| (part.start..part.end).contains(&address))
        };
        let end_of = |g: &Goroutine| g.stack.contains(&sp.0).then_some(g.stack.end);
        let go = self.go.as_ref();
        if let Some(top) = self.alternate_top(sp).or_else(|| end_of(go?.current.as_ref()?)) {
            return Some(top);
        }
        let initial = space.initial_sp();
        if is_above(initial) {
            return Some(initial.0.saturating_add(8));
        }
        // A C library keeps a thread's control block just above its stack. Go's own is in the `m`.
        let Address(pointer) = self.thread_pointer;
        let is_in_m = go.is_some_and(|go| pointer.wrapping_sub(go.address.0) < GoThread::SIZE);
        let is_near = pointer < mapping.end.0.max(sp.0.saturating_add(self.limit.bounded));
        if !is_in_m && is_near && is_above(self.thread_pointer) {
            return Some(pointer);
        }
        end_of(&go?.system)
    }

    fn add(&mut self, sp: Address, chunks: &mut Chunks) -> Result {
        // SP may be below the mapping, if the stack has not yet grown that far.
        let Some(mapping) = self.walk.space.next_vma(sp) else {
            return Ok(());
        };
        let known_top = self.known_top(sp, mapping);
        let size = match known_top.unwrap_or(mapping.end.0).saturating_sub(sp.0) {
            size if size <= self.limit.bounded => size,
            _ => {
                self.is_cut = true;
                known_top.map_or(self.limit.unbounded, |_| self.limit.bounded)
            }
        };
        let start = sp.0.saturating_sub(arch::RED_ZONE).max(mapping.start.0);
        chunks.add(start, sp.0.saturating_add(size))
    }
}
