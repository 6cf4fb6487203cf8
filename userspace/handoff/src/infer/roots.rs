// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Recognises code that has no caller, where no unwind data says so.

use runwind_core::address::CodeAddress;
use runwind_elf::quirks;
use runwind_instructions::{Class, Condition};

use super::AnalysedCode;

/// The most bytes between the start of a context's exit and a frame in it.
const CONTEXT_REACH: u64 = 48;
/// The most instructions between a clone and the end of its child's code.
const CHILD_LIMIT: usize = 48;

/// When a frame at some instruction is the outermost one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Root {
    Always,
    /// When the register of results is 0: a clone has just returned, in both threads.
    InChild,
    /// When SP is close to the program's first.
    AtEntry,
}

impl AnalysedCode<'_> {
    /// Whether a frame at `pc` is in code that the maker of a fibre plants, and that no call precedes.
    pub fn is_in_context_exit(&self, pc: u64) -> bool {
        let exits = quirks::context_exits(self.arch.architecture).iter();
        exits.flat_map(|exit| self.code.occurrences(exit, pc, CONTEXT_REACH)).any(|mut address| {
            while address < pc {
                match self.code.decode(self.arch.architecture, address) {
                    Some(instruction) if !instruction.traps => address = instruction.end(),
                    _ => break,
                }
            }
            address == pc
        })
    }

    /// Whether a frame at `pc` is where a new thread begins, just after its clone.
    pub fn thread_root(&self, pc: CodeAddress, is_described: bool) -> Option<Root> {
        // With a link register, glibc's CFI after a clone is the parent's, and settles nothing.
        if is_described && self.arch.link.is_none() {
            return None;
        }
        let mut clones = self.analyser.clones_before(pc.for_lookup()).into_iter();
        clones.find_map(|after| self.root_on_child_path(after, pc.for_lookup(), is_described))
    }

    /// Follows a child from `address`, where the result of its clone is 0, past the byte `wanted`.
    /// One that calls no thread function is a fork's, and has its parent's frames.
    fn root_on_child_path(
        &self,
        mut address: u64,
        wanted: u64,
        is_described: bool,
    ) -> Option<Root> {
        let (mut root, mut found, mut has_called) = (Root::InChild, None, false);
        for _ in 0..CHILD_LIMIT {
            let Some(instruction) = self.code.decode(self.arch.architecture, address) else {
                break;
            };
            if (address..instruction.end()).contains(&wanted) {
                found = Some(root);
            }
            address = instruction.end();
            let test = instruction.condition.as_ref().filter(|_| root == Root::InChild);
            match (test.and_then(Condition::tests_zero), instruction.class) {
                (Some(true), _) => (address, root) = (instruction.direct_target()?, Root::Always),
                (Some(false), _) => root = Root::Always,
                (_, Class::Call) if instruction.is_indirect() => has_called = true,
                (_, Class::SystemCall) if has_called => return found,
                // A compiled fork calls its handlers, but does not run straight to an exit.
                (_, class) if is_described && class != Class::Other => break,
                _ if !instruction.falls_through() => break,
                _ => {}
            }
        }
        found.filter(|_| has_called && !is_described)
    }
}
