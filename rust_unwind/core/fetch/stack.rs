// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The stack on which a probe's steps compute.

use super::values::Source;
use super::{load, Machine, Operation, Space, Step, MAX_HEIGHT};

/// `None` is a fault.
#[derive(Default)]
pub(super) struct Stack {
    words: [Option<u64>; MAX_HEIGHT],
    height: usize,
}

impl Stack {
    #[inline(always)]
    fn push(&mut self, word: Option<u64>) {
        if let Some(slot) = self.words.get_mut(self.height) {
            *slot = word;
        }
        self.height = self.height.wrapping_add(1);
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<u64> {
        self.height = self.height.wrapping_sub(1);
        *self.words.get(self.height)?
    }

    /// Takes a step that computes a word, or one that names the next value, which it returns.
    #[inline(always)]
    pub(super) fn take(&mut self, step: Step, machine: &impl Machine) -> Option<Source> {
        use Operation::*;
        let Step { operation, operand } = step;
        let space = |of_kernel| if operation == of_kernel { Space::Kernel } else { Space::User };
        let word = match operation {
            Constant => Some(operand),
            Register => machine.register(operand),
            Address => Some(machine.address()),
            Flags => Some(machine.flags()),
            LoadUser | LoadKernel => {
                self.pop().and_then(|address| load(machine, space(LoadKernel), address, operand))
            }
            Number => return Some(Source::Number(self.pop())),
            UserString | KernelString => {
                let (space, address) = (space(KernelString), self.pop());
                return Some(Source::String { space, address, most: operand });
            }
            _ => self.pop().zip(self.pop()).map(|(right, left)| operation.apply(left, right)),
        };
        self.push(word);
        None
    }
}
