// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The hot loop: the steps for which the region, the rule and the stack word are all at hand.
//!
//! It decides nothing. At any doubt it stops before the step, which the walk then takes with care.

use core::slice::IterMut;

use super::address::Address;
use super::arch::Arch;
use super::packed::PackedRule;
use super::step::{Context, Cursor, Memory};
use super::trace::{Frame, Method};
use super::trail::OpenTrail;
use super::walk::{CodeMap, Region, Rules};

/// A frame whose SP is aligned.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pc: Address,
    sp: u64,
    /// Where FP was last saved, or 0. Many frames save it and few use it, so it is read on demand.
    fp_slot: u64,
}

/// Has the compiler lay out the other branch as the straight path.
#[cold]
#[inline]
fn out_of_line() {}

impl Caller {
    /// The cursor of this frame, which a sprint from `start` has reached.
    #[inline(always)]
    pub(super) fn cursor(self, start: Cursor, memory: &impl Memory) -> Cursor {
        let fp = if self.fp_slot == 0 { start.fp } else { memory.word(Address(self.fp_slot)).ok() };
        Cursor { pc: self.pc, sp: Address(self.sp), fp, context: Context::Called }
    }

    /// Its own caller, whose PC may be 0 if that was not at hand. `first_fp` is 0 if it is unknown.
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
        let ra_depth = if A::LINK.is_some() { rule.ra_depth() } else { 8 };
        let ra_slot = sp.wrapping_sub(A::SP_OFF as u64).wrapping_sub(ra_depth);
        let pc = A::strip_return_address(peek(Address(ra_slot))?);
        let fp_slot = match rule.fp_gap() {
            0 => self.fp_slot,
            gap => ra_slot.wrapping_sub(gap),
        };
        Some(Self { pc, sp, fp_slot })
    }
}

/// Writes into `free` the callers of `start`, a frame in `region`, and returns the last of them.
#[inline(never)]
pub(super) fn sprint<'a, A: Arch, M: Memory, C: CodeMap<M>, F: From<Frame>>(
    start: Cursor,
    mut region: &'a Region<C::Rules>,
    code: &'a C,
    memory: &M,
    mut trail: OpenTrail<'_>,
    free: &mut IterMut<'_, F>,
) -> Option<Caller> {
    let mut cache = region.rules.cache();
    let is_aligned = start.sp.0 & A::SP_ALIGNMENT_MASK == 0;
    let mut rule = cache.get(start.pc, start.interrupted()).filter(|_| is_aligned)?;
    // It seldom changes, so a step only checks that it has not.
    let mut method = rule.method();
    let mut last = Caller { pc: start.pc, sp: start.sp.0, fp_slot: 0 };
    let (peek, first_fp) = (memory.peeker(), start.fp.unwrap_or(0));
    let mut slots = core::mem::take(free);

    'frames: loop {
        // Frames on the trail have a loop of their own, so that all it needs is in registers.
        let caller = loop {
            let Some(caller) = last.step::<A>(rule, method, &peek, first_fp) else {
                if core::mem::replace(&mut method, rule.method()) == method {
                    break 'frames;
                }
                continue 'frames;
            };
            let Some((frame, found)) = trail.get(caller.sp, caller.pc, method) else {
                break caller;
            };
            let Some(slot) = slots.next() else { break 'frames };
            (*slot, last, rule) = (frame.into(), caller, found);
        };
        // A PC of 0 is in no region.
        let call = Address(caller.pc.0.wrapping_sub(1));
        if !region.contains(call) {
            let Some(other) = code.region(call) else { break };
            (region, cache) = (other, other.rules.cache());
        }
        let Some(found) = cache.get(caller.pc, false) else { break };
        let Some(slot) = slots.next() else { break };
        let frame = region.frame(caller.pc, method, false);
        (*slot, last, rule) = (frame.into(), caller, found);
        trail.set(caller.sp, caller.pc, frame, rule);
    }

    *free = slots;
    (last.sp != start.sp.0).then_some(last)
}
