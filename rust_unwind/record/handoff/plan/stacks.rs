// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which stacks a hand-off copies, and how far. Needs no kernel.
//!
//! This only chooses what to copy, so a false match is harmless.

use super::ocaml::Domain;
use super::{Area, ChunkList, NoMemory, Planner, Process, StackLimit};
use crate::arch::{Native, UserAbi};
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;
use crate::runwind_core::goroutine::{GoThread, Goroutine};
use crate::runwind_core::step::Cursor;

const FRAME_RECORD_HOPS: usize = 64;
/// An mlock or madvise of a local variable splits a stack into several mappings.
const STACK_PARTS: usize = 16;
/// Of a stack that is too large, this part of the copy goes to its outermost frames.
const OUTERMOST_FRACTION: u64 = 16;

impl<P: Process> Planner<'_, P> {
    /// Returns whether some stack is larger than its copy.
    pub(crate) fn add_stacks<C: ChunkList>(&self, chunks: &mut C) -> Result<bool, NoMemory> {
        let (top, (go, ocaml)) = (self.thread.top, self.runtime());
        let fibre = ocaml.as_ref().map(|domain| domain.fibre);
        let mut is_cut = fibre.map_or(Ok(false), |fibre| self.add_fibres(fibre, chunks))?;
        let mut add = |sp, chunks: &mut C| {
            if !fibre.is_some_and(|fibre| fibre.contains(sp)) {
                is_cut |= self.add_stack(sp, go.as_ref(), chunks)?;
            }
            Ok(())
        };
        let beneath = self.stack_beneath_handler(top.sp);
        for sp in [Some(top.sp), Some(self.thread.last.sp), beneath].into_iter().flatten() {
            add(Native::untagged(sp), chunks)?;
        }
        if let Some(domain) = ocaml {
            add(domain.c_stack, chunks)?;
        }
        if let Some(go) = &go {
            self.add_go_structures(go, chunks)?;
            if go.system.saved_sp != 0 {
                add(Address(go.system.saved_sp), chunks)?;
            }
            if let Some(sp) = self.goroutine_left_behind(go) {
                add(sp, chunks)?;
            }
        }
        if let Some(record) = top.fp.and_then(|fp| self.record_on_another_stack(fp, chunks)) {
            add(record, chunks)?;
        }
        Ok(is_cut)
    }

    /// Go code has its `g` in a register. C code finds it in a thread-local variable, and during a
    /// call to the vDSO it may only be at the bottom of the signal stack. OCaml keeps the state of its
    /// domain in the same register, and in such a variable.
    fn runtime(&self) -> (Option<GoThread>, Option<Domain>) {
        let (thread, word) = (self.thread, |address| self.process.word_at_hand(address));
        if thread.compat {
            return (None, None);
        }
        let locals = Native::CONVENTION.first_thread_locals.clone().step_by(8);
        let locals = locals.map_while(|offset| word(thread.thread_pointer.offset(offset)?));
        let beneath_signals = core::iter::once_with(|| word(thread.alternate_stack.0)).flatten();
        let mut domain = None;
        let candidates = thread.go_register.into_iter().chain(locals).chain(beneath_signals);
        let candidates = candidates.inspect(|&state| {
            domain = domain.take().or_else(|| Domain::at(state, &word));
        });
        (GoThread::find(candidates, &word), domain)
    }

    /// Adds the structures that lead to the stack that the thread is not on.
    fn add_go_structures(
        &self,
        go: &GoThread,
        chunks: &mut impl ChunkList,
    ) -> Result<(), NoMemory> {
        let pointer = self.thread.thread_pointer;
        let locals = &Native::CONVENTION.first_thread_locals;
        let bounds = pointer.offset(locals.start).zip(pointer.offset(locals.end));
        if let Some((start, end)) = bounds.filter(|_| pointer.0 != 0) {
            chunks.add(start.0, end.0)?;
        }
        go.structures().try_for_each(|structure| chunks.add(structure.start, structure.end))
    }

    /// Where to begin the copy of the goroutine's stack, if the thread is on another.
    fn goroutine_left_behind(&self, go: &GoThread) -> Option<Address> {
        let Goroutine { stack, saved_sp, .. } = go.current.as_ref()?;
        if stack.is_empty() || stack.contains(&self.thread.top.sp.0) {
            return None;
        }
        // A call to the vDSO saves no SP, so an ordinary stack is copied whole.
        let start = stack.start.max(stack.end.saturating_sub(self.limit.unbounded));
        Some(Address(if stack.contains(saved_sp) { start.min(*saved_sp) } else { start }))
    }

    /// The top of the alternate signal stack, if `sp` is on it.
    fn alternate_top(&self, sp: Address) -> Option<u64> {
        let (start, size) = self.thread.alternate_stack;
        start.0.checked_add(size).filter(|&top| (start.0..top).contains(&sp.0))
    }

    /// The SP that the first handler on the alternate stack interrupted. Its signal frame is near
    /// the top, and names that stack.
    fn stack_beneath_handler(&self, sp: Address) -> Option<Address> {
        let compat = self.thread.compat;
        let alignment = if compat { 4 } else { Native::SIGNAL_FRAME_ALIGNMENT };
        let top = self.alternate_top(sp)? & alignment.wrapping_neg();
        let (start, size) = self.thread.alternate_stack;
        let interrupted_sp = |frame: Address| {
            let word = |slot| self.process.word(frame.offset(slot)?).ok();
            if compat {
                return Native::compat_interrupted_sp(word);
            }
            if !Native::is_signal_frame(frame, word, (start.0, size)) {
                return None;
            }
            Some(Cursor::interrupted_by::<Native>(frame, self.process).ok()?.sp)
        };
        (0..Native::SIGNAL_FRAME_REACH)
            .step_by(alignment as usize)
            .map_while(|below| top.checked_sub(below).map(Address).filter(|&frame| frame >= sp))
            .find_map(interrupted_sp)
    }

    /// Where the chain of frame pointers leaves the stacks found so far, as a coroutine's may.
    fn record_on_another_stack(&self, mut fp: u64, chunks: &impl ChunkList) -> Option<Address> {
        let mut code: Option<Area> = None;
        for _ in 0..FRAME_RECORD_HOPS {
            let record = Native::untagged(Address(fp));
            let slot = record.offset(Native::FRAME_RECORD_RETURN_ADDRESS?)?;
            let caller = Native::strip_return_address(self.process.word(slot).ok()?);
            // The callers are mostly in one mapping.
            if !code.is_some_and(|code| (code.start..code.end).contains(&caller)) {
                let area = self.process.next_area(caller);
                code = Some(area.filter(|area| area.executable && area.start <= caller)?);
            }
            if chunks.end_after(record.0).is_none() {
                return Some(record);
            }
            fp = self.process.word(record).ok()?;
        }
        None
    }

    /// Where the stack that `sp` is on ends. Its `mapping` may hold other stacks, or a heap.
    fn known_top(&self, sp: Address, mapping: Area, go: Option<&GoThread>) -> Option<u64> {
        let adjacent = |part: &Area| {
            self.process
                .next_area(part.end)
                .filter(|next| next.start <= part.end && !next.executable)
        };
        let is_above = |address: Address| {
            let mut parts = core::iter::successors(Some(mapping), adjacent).take(STACK_PARTS);
            sp <= address && parts.any(|part| (part.start..part.end).contains(&address))
        };
        let end_of = |g: &Goroutine| g.stack.contains(&sp.0).then_some(g.stack.end);
        if let Some(top) = self.alternate_top(sp).or_else(|| end_of(go?.current.as_ref()?)) {
            return Some(top);
        }
        let initial = self.thread.initial_sp;
        if is_above(initial) {
            return Some(initial.0.saturating_add(8));
        }
        // A C library keeps a thread's control block just above its stack. Go's own is in the `m`.
        let Address(pointer) = self.thread.thread_pointer;
        let is_in_m = go.is_some_and(|go| pointer.wrapping_sub(go.address.0) < GoThread::SIZE);
        let is_near = pointer < mapping.end.0.max(sp.0.saturating_add(self.limit.bounded));
        if !is_in_m && is_near && is_above(self.thread.thread_pointer) {
            return Some(pointer);
        }
        end_of(&go?.system)
    }

    /// Returns whether the stack is larger than its copy.
    fn add_stack(
        &self,
        sp: Address,
        go: Option<&GoThread>,
        chunks: &mut impl ChunkList,
    ) -> Result<bool, NoMemory> {
        // SP may be below the mapping, if the stack has not yet grown that far.
        let Some(mapping) = self.process.next_area(sp) else { return Ok(false) };
        let known_top = self.known_top(sp, mapping, go);
        let whole = known_top.unwrap_or(mapping.end.0).saturating_sub(sp.0);
        let Self { limit: StackLimit { bounded, unbounded }, .. } = *self;
        let size = match known_top {
            None if whole > bounded => unbounded,
            // One huge frame may be the cause, as that of Ruby's threads is. Its callers are at the top.
            Some(top) if whole > bounded => {
                let outermost = bounded / OUTERMOST_FRACTION;
                chunks.add(top.saturating_sub(outermost), top)?;
                bounded.saturating_sub(outermost)
            }
            _ => whole,
        };
        let start = sp.0.saturating_sub(Native::CONVENTION.red_zone as u64).max(mapping.start.0);
        chunks.add(start, sp.0.saturating_add(size))?;
        Ok(size < whole)
    }
}
