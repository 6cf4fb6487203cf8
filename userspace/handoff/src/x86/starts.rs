// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where functions start, in code that may have neither CFI nor symbols.

use std::sync::Arc;

use iced_x86::{Instruction, Mnemonic};

use super::Reader;

/// Code is searched in windows of this size, with as much again on either side.
const WINDOW: u64 = 1 << 19;

impl Reader<'_> {
    pub(super) fn starts_function(&self, instruction: &Instruction) -> bool {
        let address = instruction.ip();
        self.code.named_functions().binary_search(&address).is_ok()
            || self.referenced(address).binary_search(&address).is_ok()
    }

    /// The `count` nearest starts at or before `address`, the nearest first.
    pub(super) fn starts_before(&self, address: u64, count: usize) -> Vec<u64> {
        let referenced = self.referenced(address);
        let mut starts: Vec<u64> = [self.code.named_functions(), &referenced]
            .into_iter()
            .flat_map(|all| all[..all.partition_point(|&s| s <= address)].iter().rev().take(count))
            .copied()
            .collect();
        starts.sort_unstable_by(|a, b| b.cmp(a));
        starts.dedup();
        starts.truncate(count);
        starts
    }

    /// The code that the undescribed code around `address` calls, or takes the address of, sorted.
    fn referenced(&self, address: u64) -> Arc<[u64]> {
        let Some(gap) = self.code.gap(address) else { return Arc::default() };
        let window = address - address % WINDOW;
        let key = window.max(gap.start);
        let start = window.saturating_sub(WINDOW).max(gap.start);
        let end = window.saturating_add(2 * WINDOW).min(gap.end);
        let mut known = self.memo.starts.borrow_mut();
        let sweep = || {
            let mut bytes = vec![0; (end - start) as usize];
            let length = self.code.read(start, &mut bytes);
            let instructions = self.decoder(&bytes[..length], start).into_iter();
            let targets = instructions.filter_map(|instruction| match instruction.mnemonic() {
                Mnemonic::Call if instruction.is_call_near() => match self.flow(&instruction) {
                    super::Flow::Call(target) => target,
                    _ => None,
                },
                Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
                    Some(instruction.ip_rel_memory_address())
                }
                _ => None,
            });
            let mut targets: Vec<u64> = targets.filter(|t| (start..end).contains(t)).collect();
            targets.sort_unstable();
            targets.dedup();
            targets.into()
        };
        known.entry(key).or_insert_with(sweep).clone()
    }
}
