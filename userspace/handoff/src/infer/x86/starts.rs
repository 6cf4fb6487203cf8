// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where functions start, in code that may have neither CFI nor symbols.

use std::ops::Range;
use std::sync::Arc;

use iced_x86::{Instruction, Mnemonic};

use super::{Flow, X86Analyser};

/// Code is searched in windows of this size, with as much again on either side.
const WINDOW: u64 = 1 << 19;
/// How much of the described code on either side is searched for calls too.
const MARGIN: u64 = 1 << 15;

impl X86Analyser<'_> {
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

    /// The functions that the undescribed code around `address` shows to exist, sorted.
    fn referenced(&self, address: u64) -> Arc<[u64]> {
        let Some(gap) = self.code.gap(address, 0) else { return Arc::default() };
        let window = address - address % WINDOW;
        let mut known = self.memo.starts.borrow_mut();
        let starts = known.entry(window.max(gap.start)).or_insert_with(|| {
            let around = self.code.gap(address, MARGIN).unwrap_or(gap.clone());
            let start = window.saturating_sub(WINDOW).max(around.start);
            let mut starts = self.sweep(start..window.saturating_add(2 * WINDOW).min(around.end));
            starts.retain(|start| gap.contains(start));
            starts.sort_unstable();
            starts.dedup();
            starts.into()
        });
        starts.clone()
    }

    /// What the code in `range` calls, takes the address of, or marks as an indirect call's target.
    fn sweep(&self, range: Range<u64>) -> Vec<u64> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let length = self.code.read(range.start, &mut bytes);
        let mut previous = Mnemonic::Nop;
        let targets = self.decoder(&bytes[..length], range.start).into_iter().filter_map(|next| {
            let after_call = std::mem::replace(&mut previous, next.mnemonic()) == Mnemonic::Call;
            match next.mnemonic() {
                Mnemonic::Call => match self.flow(&next) {
                    Flow::Call(target) => target,
                    _ => None,
                },
                Mnemonic::Lea if next.is_ip_rel_memory_operand() => {
                    Some(next.ip_rel_memory_address())
                }
                // After a call, this marks where longjmp comes back to.
                Mnemonic::Endbr32 | Mnemonic::Endbr64 if !after_call => Some(next.ip()),
                _ => None,
            }
        });
        targets.collect()
    }
}
