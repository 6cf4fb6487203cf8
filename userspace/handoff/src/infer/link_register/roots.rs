// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the code at which a program or a thread begins.

use std::ops::Range;

use super::{Condition, Flow, LinkAnalyser, Target};
use crate::infer::Root;
use crate::rule::Value;

/// The most bytes of a program's entry code.
const ENTRY_REACH: u64 = 256;
/// The most bytes between a clone and the end of its child's code.
const CLONE_REACH: u64 = 128;
/// The most instructions between a clone and the test of its result, and in the child's code.
const TEST_LIMIT: usize = 3;
const CHILD_LIMIT: usize = 12;

impl LinkAnalyser<'_> {
    /// The straight run of instructions at `entry`. It is empty if `pc` is too far away to matter.
    pub(super) fn entry_code(&self, entry: u64, pc: u64) -> Range<u64> {
        let (mut end, mut after_call) = (entry, false);
        if pc.wrapping_sub(entry) >= ENTRY_REACH {
            return entry..end;
        }
        for instruction in self.instructions(entry).take_while(|next| next.address <= pc) {
            if after_call && self.code.named_functions().binary_search(&instruction.address).is_ok()
            {
                break;
            }
            end = instruction.end();
            let calls = self.is_call(&instruction);
            // The second of two calls is to abort, and another function follows.
            if matches!(self.flow(&instruction), Flow::Jump(_) | Flow::Stop)
                || (calls && after_call)
            {
                break;
            }
            after_call = calls;
        }
        entry..end
    }

    /// Whether the instruction that holds `address` is one that a new thread runs first.
    pub(super) fn root_after_clone(&self, address: u64) -> Option<Root> {
        let next = (address | (self.abi.sizes[0] - 1)).checked_add(1)?;
        let mut clones = self.before(next, CLONE_REACH).filter(|&call| self.is_clone(call));
        clones.find_map(|call| {
            let (both, child) = self.paths_from_clone(call)?;
            let root = child.contains(&address).then_some(Root::Always);
            root.or(both.contains(&address).then_some(Root::InChild))
        })
    }

    fn is_clone(&self, address: u64) -> bool {
        let Some(Flow::SystemCall(number)) = self.decode(address).map(|call| self.flow(&call))
        else {
            return false;
        };
        let number = number.or_else(|| {
            self.approaches(address).find_map(|machine| {
                match machine.get(self.abi.number_register) {
                    Value::Constant(number) => Some(*number),
                    _ => None,
                }
            })
        });
        number.is_some_and(|number| self.abi.clone_numbers.contains(&number))
    }

    /// The code that both threads run after the clone at `call`, and that which only the child does.
    fn paths_from_clone(&self, call: u64) -> Option<(Range<u64>, Range<u64>)> {
        let after = self.decode(call)?.end();
        let mut shared = self.instructions(after).take(TEST_LIMIT);
        let test = shared.find(|next| self.flow(next) != Flow::Next)?;
        let parted = test.end();
        let start = match self.flow(&test) {
            Flow::Branch(Condition::Zero, Target::Address(target)) => target,
            Flow::Branch(Condition::NotZero, _) => parted,
            _ => return None,
        };
        // A child that calls no thread function is a fork's, and has its parent's frames.
        let mut called = false;
        for instruction in self.instructions(start).take(CHILD_LIMIT) {
            match self.flow(&instruction) {
                Flow::Next => {}
                Flow::Call { direct: false } => called = true,
                Flow::SystemCall(_) if called => {
                    return Some((after..parted, start..instruction.end()));
                }
                _ => break,
            }
        }
        None
    }
}
