// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Recognises code that has no caller, where no unwind data says so.

use iced_x86::Mnemonic;
use runwind_core::address::CodeAddress;
use runwind_elf::quirks;

use super::{is_at, Flow, X86Analyser};
use crate::infer::Root;

/// The most bytes between the start of such code and a frame in it.
pub const ENTRY_REACH: u64 = 256;
const CLONE_REACH: u64 = 48;
const CONTEXT_REACH: u64 = 48;
/// The most bytes between the load of a system call's number and the call.
const NUMBER_REACH: u64 = 64;

impl X86Analyser<'_> {
    /// Whether a frame at `pc` is in the straight run of instructions that begins at `start`.
    pub fn is_in_run(&self, start: u64, pc: CodeAddress) -> bool {
        let mut after_call = false;
        for instruction in self.instructions(start).take_while(|next| next.ip() <= pc.value()) {
            if after_call && self.starts_function(&instruction) {
                return false;
            }
            if is_at(pc, &instruction) {
                return true;
            }
            let flow = self.flow(&instruction);
            if matches!(flow, Flow::Jump(_) | Flow::Return | Flow::Stop) {
                return false;
            }
            after_call = matches!(flow, Flow::Call(_))
                || (after_call && instruction.mnemonic() == Mnemonic::Nop);
        }
        false
    }

    /// Each place within `reach` bytes before `address`, or at it, where `pattern` starts.
    fn occurrences(&self, pattern: &[u8], address: u64, reach: u64) -> Vec<u64> {
        let mut bytes = vec![0; reach as usize + pattern.len()];
        // The code may begin less than `reach` bytes back.
        let found = (0..=reach.min(address)).rev().find_map(|back| {
            let length =
                self.code.read(address - back, &mut bytes[..back as usize + pattern.len()]);
            (length > 0).then_some((address - back, length))
        });
        let Some((start, length)) = found else { return Vec::new() };
        let places = (start..=address).zip(bytes[..length].windows(pattern.len()));
        places.filter(|(_, window)| *window == pattern).map(|(place, _)| place).collect()
    }

    /// Whether a frame at `pc` is in the code that a coroutine of makecontext returns to.
    pub fn follows_context_exit(&self, pc: u64) -> bool {
        let Some(exit) = quirks::context_exit(self.arch.architecture) else { return false };
        let starts = self.occurrences(exit, pc, CONTEXT_REACH);
        starts.into_iter().any(|start| {
            let mut run = self.instructions(start).take_while(|next| next.ip() <= pc);
            let end = run.find(|next| next.ip() == pc || self.flow(next) == Flow::Stop);
            end.is_some_and(|end| end.ip() == pc)
        })
    }

    /// Whether a frame at `pc` is where a new thread begins, just after its clone.
    pub fn root_after_clone(&self, pc: CodeAddress) -> Option<Root> {
        let abi = &self.abi;
        let loads_number = |call: u64, number: u32| {
            let precedes = |load: &[u8]| !self.occurrences(load, call, NUMBER_REACH).is_empty();
            // mov $number, %eax, or mov $number, %al
            precedes(&[&[0xb8][..], &number.to_le_bytes()].concat())
                || u8::try_from(number).is_ok_and(|number| precedes(&[0xb0, number]))
        };
        let calls = self.occurrences(&abi.system_call, pc.value().checked_sub(2)?, CLONE_REACH);
        let mut clones = calls
            .into_iter()
            .filter(|&call| abi.clone_numbers.iter().any(|&number| loads_number(call, number)));
        clones.find_map(|call| self.root_on_child_path(call + 2, pc))
    }

    /// Follows the way that a child takes from `address`, where the result of its clone is 0.
    fn root_on_child_path(&self, mut address: u64, pc: CodeAddress) -> Option<Root> {
        let (mut root, mut found, mut called) = (Root::InChild, None, false);
        for _ in 0..CLONE_REACH {
            let Some(instruction) = self.decode(address) else { break };
            let flow = self.flow(&instruction);
            if is_at(pc, &instruction) {
                found = Some(root);
            }
            address = instruction.next_ip();
            match (flow, instruction.mnemonic()) {
                (Flow::Branch(target), Mnemonic::Je) if root == Root::InChild => {
                    (address, root) = (target, Root::Always);
                }
                (Flow::Branch(_), Mnemonic::Jne) => root = Root::Always,
                (Flow::Call(None), _) => called = true,
                (Flow::Jump(_) | Flow::Return | Flow::Stop, _) => break,
                _ => {}
            }
        }
        // A child that calls no thread function is a fork's, and has its parent's frames.
        found.filter(|_| called)
    }
}
