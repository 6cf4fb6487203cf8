// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The last resort: the chain of frame pointers, or the back chain.

use runwind_core::address::CodeAddress;

use super::{Position, Walk};
use crate::arch::LinkAbi;
use crate::rule::Value;
use crate::{Frame, Method};

/// The largest frame that is left by its frame pointer alone.
const UNDESCRIBED_FRAME_LIMIT: u64 = 1 << 16;
/// The most bytes that a function is taken to skip when it realigns its frame.
const REALIGNMENT_LIMIT: u64 = 128;

impl Walk<'_> {
    /// If the function keeps no frame pointer, FP is some caller's, and following it skips frames.
    /// Their return addresses then lie between SP and FP.
    pub(super) fn follow_frame_pointer(&mut self, from: &Position) -> Option<Position> {
        let Position { registers, frame, .. } = from;
        let (arch, sp) = (self.arch, registers.sp);
        let fp = registers.get(arch, arch.fp).ok()?;
        fp.checked_sub(sp).filter(|&size| size <= UNDESCRIBED_FRAME_LIMIT)?;
        let mut caller =
            self.follow(from, &arch.frame_pointer_rule(), Method::FramePointer).ok()?;
        caller.strategy.as_ref()?;
        for slot in (sp..fp).step_by(arch.word.into()) {
            let word = self.snapshot.number(slot, arch.word).ok()?;
            // HotSpot's adapters leave such a copy. Were it a recursion, its first call would show.
            if registers.pc == CodeAddress::Return(word) {
                continue;
            }
            if self.may_return_to(from, word, slot.wrapping_add(arch.word.into())) {
                // In generated code it is often a stale one, and nothing else leads on.
                caller.follows_gap = true;
                return (frame.object == Frame::NO_OBJECT).then_some(caller);
            }
        }
        // A realigned frame holds a copy of its return address, and ends only at the original.
        let above = caller.registers.sp..caller.registers.sp.saturating_add(REALIGNMENT_LIMIT);
        let copy = self.snapshot.number(fp.wrapping_add(arch.word.into()), arch.word);
        let original = |slot| self.snapshot.number(slot, arch.word) == copy;
        // Generated code is not realigned so, and a recursion there repeats its return addresses.
        let is_generated = frame.object == Frame::NO_OBJECT && !frame.interrupted;
        (is_generated || !above.step_by(arch.word.into()).any(original)).then_some(caller)
    }

    /// Where there is a link register, an interrupted function may have no frame of its own, and
    /// one that made a call must hold one return address and no more.
    pub(super) fn follow_chain(&mut self, from: &Position, abi: &LinkAbi) -> Option<Position> {
        let (arch, registers) = (self.arch, &from.registers);
        if registers.pc.is_instruction() {
            return None;
        }
        let mut caller = self.follow(from, &(abi.chain_rule)(), Method::FramePointer).ok()?;
        caller.strategy.as_ref()?;
        if abi.chains_records {
            let least = caller.registers.sp;
            caller.registers.sp = self.sp_from_record(&caller).filter(|&sp| sp >= least)?;
        }
        let size = caller.registers.sp.checked_sub(registers.sp)?;
        if size > UNDESCRIBED_FRAME_LIMIT {
            return None;
        }
        let mut count = 0;
        for offset in (0..size).step_by(8) {
            let slot = (registers.sp + offset).wrapping_add_signed(-arch.sp_off());
            let word = self.snapshot.number(slot, arch.word).ok()?;
            count += u32::from(self.may_return_to(from, word, caller.registers.sp));
        }
        (count == 1).then_some(caller)
    }

    /// Whether `word`, in the frame at `from`, may be the return address of a caller that has `sp`.
    fn may_return_to(&mut self, from: &Position, word: u64, sp: u64) -> bool {
        let address = CodeAddress::Return(self.snapshot.return_address(word, sp));
        // Most words point to no code, and are told by that alone.
        if self.space.mapping(address.for_lookup()).is_none() {
            return false;
        }
        let caller = from.registers.caller(self.arch, CodeAddress::Return(word), sp);
        self.locate(caller, Method::FramePointer).is_return_address() != Some(false)
    }

    /// The SP of a frame whose FP points to its record, by where its rule says that record is.
    /// A rule that starts from FP neither tells SP nor needs it, so the lower bound stays.
    pub(super) fn sp_from_record(&self, position: &Position) -> Option<u64> {
        let arch = self.arch;
        let (rule, _) = position.strategy.as_ref()?.described.as_ref().ok()?;
        if matches!(rule.cfa, Value::Register(base, _) if base == arch.fp) {
            return Some(position.registers.sp);
        }
        let Value::Load(record, 0) = rule.saved(arch.fp)? else { return None };
        let (&Value::Cfa(slot), &Value::Register(base, size)) = (&**record, &rule.cfa) else {
            return None;
        };
        let fp = position.registers.get(arch, arch.fp).ok().filter(|_| base == arch.sp)?;
        fp.checked_add_signed(slot.checked_add(size)?.checked_neg()?)
    }
}
