// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The hot loop: the steps for which the region, the rule and the stack word are all at hand.
//!
//! It decides nothing. At any doubt it stops before the step, which the walk then takes with care.

use core::slice::IterMut;

use super::address::{Address, CodeAddress};
use super::arch::Arch;
use super::frame_cache::{CachedFrame, OpenFrameCache};
use super::out_of_line;
use super::packed::PackedRule;
use super::step::{Context, Cursor, Memory};
use super::trace::{FrameRecord, Method};
use super::walk::{CodeMap, Region, Rules};

/// A frame whose SP is aligned.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pc: Address,
    sp: u64,
    /// Where FP was last saved, or 0. Many frames save it and few use it, so it is read on demand.
    fp_slot: u64,
}

impl Caller {
    /// The cursor of this frame, which the fast path from `start` has reached.
    #[inline(always)]
    pub(super) fn cursor(self, start: Cursor, memory: &impl Memory) -> Cursor {
        let fp = if self.fp_slot == 0 { start.fp } else { memory.word(Address(self.fp_slot)).ok() };
        Cursor { pc: self.pc, sp: Address(self.sp), fp, context: Context::Called }
    }

    /// The caller of this frame, whose PC may be 0 if that was not at hand. `first_fp` is 0 if it is unknown.
    #[inline(always)]
    fn step<A: Arch>(
        self,
        rule: PackedRule,
        method: Method,
        peek: &impl Fn(Address) -> Option<u64>,
        first_fp: u64,
    ) -> Option<Self> {
        let sp = if let Some(size) = rule.size_from_sp::<A>(method) {
            self.sp.checked_add(size)?
        } else {
            out_of_line();
            let size = rule.size_from_fp(method)?;
            let fp = if self.fp_slot == 0 { first_fp } else { peek(Address(self.fp_slot))? };
            let sp = fp.checked_add(size).filter(|_| fp != 0)?;
            (sp > self.sp && sp & A::SP_ALIGNMENT_MASK == 0).then_some(sp)?
        };
        let ra_slot = ra_slot::<A>(sp, rule);
        let pc = A::strip_return_address(peek(Address(ra_slot))?);
        Some(Self { pc, sp, fp_slot: saved_fp(self.fp_slot, ra_slot, rule) })
    }
}

/// Where the return address is, by `rule` and the caller's `sp`.
#[inline(always)]
fn ra_slot<A: Arch>(sp: u64, rule: PackedRule) -> u64 {
    let ra_depth = if A::LINK.is_some() { rule.ra_depth() } else { 8 };
    sp.wrapping_sub(A::SP_OFF as u64).wrapping_sub(ra_depth)
}

/// Where the caller's FP is: where `rule` has saved it, or else where it was `before`.
#[inline(always)]
fn saved_fp(before: u64, ra_slot: u64, rule: PackedRule) -> u64 {
    match rule.fp_gap() {
        0 => before,
        gap => ra_slot.wrapping_sub(gap),
    }
}

/// Goes on from `last`, whose entry is `cached`, for as long as the frames are in the frame cache
/// and have plain rules. It is a function of its own so that all it needs is in registers.
#[inline(never)]
fn follow<A: Arch, F: FrameRecord>(
    (last, cached): (&mut Caller, &CachedFrame),
    frame_cache: &OpenFrameCache<'_>,
    method: Method,
    memory: &impl Memory,
    free: &mut IterMut<'_, F>,
) -> PackedRule {
    let (peek, plain) = (memory.peeker(), PackedRule::plain(method));
    let (Caller { mut pc, sp, mut fp_slot }, mut slots) = (*last, core::mem::take(free));
    let ((_, mut rule), mut place) = (cached.unpack(method), cached.next_sp);
    // Only the next SP is kept, so that the loop has a register for all that it needs.
    let (mut next, mut has_wrapped) = sp.overflowing_add(rule.plain_size::<A>());
    'walk: loop {
        // Two steps a round spare the moves that would keep the last step's results.
        for _ in 0..2 {
            let ra_slot = ra_slot::<A>(next, rule);
            let word = if has_wrapped { None } else { peek(Address(ra_slot)) };
            let Some(word) = word.map(A::strip_return_address) else { break 'walk };
            let Some(found) = frame_cache.get::<A>(place.into(), word, Some(plain)) else {
                break 'walk;
            };
            let Some(slot) = slots.next() else { break 'walk };
            let frame;
            (pc, place, fp_slot) = (found.pc, found.next_sp, saved_fp(fp_slot, ra_slot, rule));
            (frame, rule) = found.unpack(method);
            *slot = F::of(frame, Address(next));
            (next, has_wrapped) = next.overflowing_add(rule.plain_size::<A>());
        }
    }
    let sp = next.wrapping_sub(rule.plain_size::<A>());
    (*last, *free) = (Caller { pc, sp, fp_slot }, slots);
    rule
}

/// Writes into `free` the callers of `start`, a frame with `rule` in `region`. Returns the last of
/// them, and its rule.
#[inline(never)]
pub(super) fn walk_cached<'a, A: Arch, M: Memory, C: CodeMap<M>, F: FrameRecord>(
    (start, mut rule, mut region): (&Cursor, PackedRule, &'a Region<C::Rules>),
    code: &'a C,
    memory: &M,
    mut frame_cache: OpenFrameCache<'_>,
    free: &mut IterMut<'_, F>,
) -> Option<(Caller, PackedRule)> {
    if start.sp.0 & A::SP_ALIGNMENT_MASK != 0 {
        return None;
    }
    let mut cache = region.rules.cache();
    // It seldom changes, so a step only checks that it has not.
    let mut method = rule.method();
    let mut last = Caller { pc: start.pc, sp: start.sp.0, fp_slot: 0 };
    let (peek, first_fp) = (memory.peeker(), start.fp.unwrap_or(0));
    let mut slots = core::mem::take(free);

    loop {
        let Some(caller) = last.step::<A>(rule, method, &peek, first_fp) else {
            if core::mem::replace(&mut method, rule.method()) == method {
                break;
            }
            continue;
        };
        if let Some(cached) = frame_cache.get::<A>(caller.sp, caller.pc, None) {
            let Some(slot) = slots.next() else { break };
            let (frame, found) = cached.unpack(method);
            (*slot, last, rule) = (F::of(frame, Address(caller.sp)), caller, found);
            if rule.size_from_sp::<A>(method).is_some() {
                // With copies, the originals can stay in registers.
                let (mut reached, mut rest) = (last, slots);
                rule =
                    follow::<A, F>((&mut reached, cached), &frame_cache, method, memory, &mut rest);
                (last, slots) = (reached, rest);
            }
            continue;
        }
        // A PC of 0 is in no region.
        let call = Address(CodeAddress::Return(caller.pc.0).for_lookup());
        if !region.contains(call) {
            let Some(other) = code.region(call) else { break };
            (region, cache) = (other, other.rules.cache());
        }
        let Some(found) = cache.get(caller.pc, false) else { break };
        let Some(slot) = slots.next() else { break };
        let frame = region.frame(caller.pc, method, false);
        (*slot, last, rule) = (F::of(frame, Address(caller.sp)), caller, found);
        frame_cache.set::<A>(caller.sp, caller.pc, frame, rule);
    }

    *free = slots;
    (last.sp != start.sp.0).then_some((last, rule))
}
