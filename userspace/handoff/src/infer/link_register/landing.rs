// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Recognises libgcc while it installs an exception's handler.

use super::{Flow, LinkAnalyser, Target};
use crate::rule::Rule;

/// The most instructions between the call that overwrites the saved registers and the way out.
const RUN_LIMIT: usize = 48;

impl LinkAnalyser<'_> {
    /// Whether the code runs from `pc`, where CFI gives `rule`, to the commitment to a handler.
    /// No branch follows the overwriting, and one precedes it.
    pub(super) fn leaves_for_handler(&self, mut pc: u64, rule: &Rule) -> bool {
        for _ in 0..RUN_LIMIT {
            let Some(instruction) = self.decode(pc) else { break };
            if (self.abi.commits_to_handler)(self.code, &instruction, rule) {
                return true;
            }
            pc = match self.flow(&instruction) {
                Flow::Next | Flow::Call { .. } if !self.saves_link(&instruction) => {
                    instruction.end()
                }
                Flow::Jump(Target::Address(target)) => target,
                _ => break,
            };
        }
        false
    }
}
