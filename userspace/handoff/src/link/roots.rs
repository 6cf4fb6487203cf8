// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the code at which a program or a thread begins.

use std::ops::Range;

use super::{Condition, Flow, Reader, Target};
use crate::reader::Root;
use crate::rule::Value;

/// The most bytes of a program's entry code.
const ENTRY_REACH: u64 = 256;
/// The most bytes between a clone and the end of its child's code.
const CLONE_REACH: u64 = 128;
/// The most instructions between a clone and the test of its result, and in the child's code.
const TEST_LIMIT: usize = 3;
const CHILD_LIMIT: usize = 12;

impl Reader<'_> {
    /// The straight run of instructions at `entry`. It is empty if `pc` is too far away to matter.
    pub(super) fn entry_code(&self, entry: u64, pc: u64) -> Range<u64> {
        let (mut end, mut after_call) = (entry, false);
        if pc.wrapping_sub(entry) >= ENTRY_REACH {
            return entry..end;
        }
        for (address, instruction) in self.instructions(entry).take_while(|it| it.0 <= pc) {
            if after_call && self.code.named_functions().binary_search(&address).is_ok() {
                break;
            }
            end = address.saturating_add(instruction.size);
            let calls = matches!(instruction.flow, Flow::Call { .. });
            // The second of two calls is to abort, and another function follows.
            if matches!(instruction.flow, Flow::Jump(_) | Flow::Stop) || (calls && after_call) {
                break;
            }
            after_call = calls;
        }
        entry..end
    }

    /// Whether the instruction that holds `address` is one that a new thread runs first.
    pub(super) fn root_after_clone(&self, address: u64) -> Option<Root> {
        let next = (address | (self.dialect.sizes[0] - 1)).checked_add(1)?;
        let mut clones = self.before(next, CLONE_REACH).filter(|&call| self.is_clone(call));
        clones.find_map(|call| {
            let (both, child) = self.paths_from_clone(call)?;
            let root = child.contains(&address).then_some(Root::Always);
            root.or(both.contains(&address).then_some(Root::InChild))
        })
    }

    fn is_clone(&self, address: u64) -> bool {
        let Some(Flow::SystemCall(number)) = self.decode(address).map(|it| it.flow) else {
            return false;
        };
        let number = number.or_else(|| {
            self.approaches(address).find_map(|it| match it.get(self.dialect.number_register) {
                Value::Constant(number) => Some(*number),
                _ => None,
            })
        });
        number.is_some_and(|number| self.dialect.clone_numbers.contains(&number))
    }

    /// The code that both threads run after the clone at `call`, and that which only the child does.
    fn paths_from_clone(&self, call: u64) -> Option<(Range<u64>, Range<u64>)> {
        let after = call.checked_add(self.decode(call)?.size)?;
        let mut shared = self.instructions(after).take(TEST_LIMIT);
        let (address, test) = shared.find(|(_, it)| it.flow != Flow::Next)?;
        let parted = address.checked_add(test.size)?;
        let start = match test.flow {
            Flow::Branch(Condition::Zero, Target::Address(target)) => target,
            Flow::Branch(Condition::NotZero, _) => parted,
            _ => return None,
        };
        // A child that calls no thread function is a fork's, and has its parent's frames.
        let mut called = false;
        for (address, instruction) in self.instructions(start).take(CHILD_LIMIT) {
            match instruction.flow {
                Flow::Next => {}
                Flow::Call { direct: false } => called = true,
                Flow::SystemCall(_) if called => {
                    return Some((after..parted, start..address.checked_add(instruction.size)?));
                }
                _ => break,
            }
        }
        None
    }
}
