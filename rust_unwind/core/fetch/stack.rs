// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The stack on which a probe's steps compute.

use super::values::Source;
use super::{load, History, Machine, Operation, Space, Step, MAX_HEIGHT, PROBE_VARIABLES};

/// `None` is a fault.
pub(super) struct Stack {
    words: [Option<u64>; MAX_HEIGHT],
    height: usize,
    variables: [Option<u64>; PROBE_VARIABLES],
}

impl Default for Stack {
    #[inline(always)]
    fn default() -> Self {
        Self { words: [None; MAX_HEIGHT], height: 0, variables: [Some(0); PROBE_VARIABLES] }
    }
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

    /// Takes a step that cannot rule the hit out. If that names the next value, it returns it.
    #[inline(always)]
    pub(super) fn take(
        &mut self,
        step: Step,
        machine: &impl Machine,
        history: &impl History,
    ) -> Option<Source> {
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
            // The remainder keeps even a mispredicted check within the array.
            Get => *self.variables.get(operand as usize % PROBE_VARIABLES)?,
            Set => {
                *self.variables.get_mut(operand as usize % PROBE_VARIABLES)? = self.pop();
                return None;
            }
            FaultAsZero => self.pop().or(Some(0)),
            Time => Some(history.now()),
            Take => self.pop().map(|key| history.take(key).unwrap_or(0)),
            Sample => {
                let operands = self.pop().zip(self.pop());
                operands.map(|(amount, stratum)| history.sample(stratum, amount, operand))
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
