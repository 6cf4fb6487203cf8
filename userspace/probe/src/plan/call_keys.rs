// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps by which the probes of one call find each other, through the session's store.
//!
//! A call is known by its CFA and its return address. A tail call keeps both, recursion changes the
//! first, and what an exception leaves behind is replaced by the next call from the same place.

use runwind_core::fetch::{Operation, Step};
use runwind_steps::Expression;

use crate::arch::Arch;

/// Where a goroutine has the top of its stack.
const G_STACK_HIGH: u64 = 8;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
/// The keys of one call differ by these.
const SECOND_WORD: u64 = 1 << 63;
const ANNOUNCEMENT: u64 = 1 << 62;
/// A block's key is its address and this.
const BLOCK: u64 = 0xb10c << 48;
/// Variables.
const KEY: u64 = 0;
const ID: u64 = 1;
const SECOND: u64 = 2;
pub(super) const SPARE_VARIABLE: u64 = 3;

/// What the end of a call reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The time at which the call went on from its entry's probe.
    StartTime,
    /// The address that an allocator returns.
    Address,
}

/// Keeps the keys of a function from those of others, as one may jump to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tag(u64);

impl Tag {
    pub fn new(spec: u32, function: usize) -> Self {
        Self((u64::from(spec) << 32 | function as u64).wrapping_mul(GOLDEN_RATIO))
    }

    fn announcement(self, arch: &Arch) -> Expression {
        Expression::register(arch.sp) ^ (self.0 ^ ANNOUNCEMENT)
    }

    /// The registers at an entry do not show how it was reached, so a jump there says that it comes.
    /// SP keeps threads and signal handlers apart. These steps end without a hit.
    pub fn announce(self, arch: &Arch) -> Vec<Step> {
        [self.announcement(arch).keep(1), Expression::constant(0).required()].concat()
    }

    /// The steps that rule a hit out if it has been announced.
    pub fn unless_announced(self, arch: &Arch) -> Vec<Step> {
        (!self.announcement(arch).take()).required()
    }
}

/// The key of a call, at a site where its frame is not there.
#[derive(Clone)]
pub(super) struct CallKey(Expression);

impl CallKey {
    /// Only the low bits of the return address count, as a signature may be in the others.
    pub fn new(tag: Tag, cfa: Expression, return_address: Expression) -> Self {
        Self((cfa << 16) ^ (return_address & 0xffff) ^ tag.0)
    }

    /// Go moves stacks, so there the goroutine and the depth stand for the CFA.
    pub fn in_program(
        arch: &Arch,
        is_go: bool,
        tag: Tag,
        cfa: Expression,
        return_address: Expression,
    ) -> Self {
        let goroutine = Expression::register(arch.goroutine);
        let place = if is_go {
            ((goroutine.clone().word(G_STACK_HIGH) - cfa) * GOLDEN_RATIO) ^ goroutine
        } else {
            cfa
        };
        Self::new(tag, place, return_address)
    }

    /// The steps that forget an earlier call with this key, whose end was not seen.
    pub fn forget(&self) -> Vec<Step> {
        self.0.clone().take().stored_in(ID).0
    }

    /// The steps that open the call and fetch its id, and the variable that has the key.
    fn open(self) -> (Vec<Step>, Expression) {
        let ((set_key, key), (set_id, id)) =
            (self.0.stored_in(KEY), Expression::time().stored_in(ID));
        (
            [set_key, set_id, key.clone().keep(id.clone()), id.fetched(), key.clone().fetched()]
                .concat(),
            key,
        )
    }

    /// The last steps of an entry. The clock starts after the walk, which is no part of the call.
    pub fn start_timing(self) -> Vec<Step> {
        let later = (self.0.clone() ^ SECOND_WORD).keep(Expression::time());
        [self.open().0, vec![Step { operation: Operation::Afterwards, operand: 0 }], later].concat()
    }

    /// The steps of an allocator's entry. `result_place` is where it will store the address, or 0.
    pub fn start_allocation(self, result_place: Expression) -> Vec<Step> {
        let (steps, key) = self.open();
        [steps, (key ^ SECOND_WORD).keep(result_place)].concat()
    }

    /// The steps of a return, which is a hit if the call is open.
    pub fn end(self, arch: &Arch, outcome: Outcome) -> Vec<Step> {
        let (set_key, key) = self.0.stored_in(KEY);
        let (set_id, id) = key.clone().take().stored_in(ID);
        let (set_second, second) = (key.clone() ^ SECOND_WORD).take().stored_in(SECOND);
        let steps =
            [set_key, set_id, id.clone().required(), set_second, id.fetched(), key.fetched()]
                .concat();
        if outcome == Outcome::StartTime {
            return [steps, second.fetched()].concat();
        }
        let (result, is_direct) = (Expression::register(arch.result), second.clone().equals(0));
        let stored = second.word(0).or_zero() * (result.clone() << 32).equals(0);
        let (set_address, address) = (stored + result * is_direct).stored_in(SECOND);
        [steps, set_address, (address.clone() ^ BLOCK).keep(1), address.fetched()].concat()
    }
}

/// 1 if a sampled call has returned `address`, which is then forgotten.
pub(super) fn take_block(address: Expression) -> Expression {
    (address ^ BLOCK).take()
}
