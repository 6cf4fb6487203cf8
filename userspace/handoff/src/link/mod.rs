// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads the instructions of architectures with a link register.

mod backward;
mod flow;
mod forward;
mod landing;
mod machine;
mod roots;

use std::collections::VecDeque;
use std::ops::ControlFlow;

use runwind_instructions::{decode, Effect, Mode, Sum};
use rustc_hash::FxHashSet;

use crate::arch::Arch;
use crate::code::Code;
use crate::reader::{Instructions, Landing, Root};
use crate::rule::{Register, Rule};
pub use flow::Instruction;
use flow::{Condition, Flow, Target};
use machine::Machine;

/// How many bytes before an instruction are read to learn what it works on.
const LOOK_BACK: u64 = 32;
/// The most instructions that one search reads.
const INSTRUCTION_LIMIT: usize = 2048;

/// What differs between these architectures.
pub struct Dialect {
    pub link: Register,
    /// What SP is a multiple of.
    pub stack_alignment: i64,
    /// The sizes that an instruction can have, the smallest first.
    pub sizes: &'static [u64],
    pub mode: Mode,
    /// The register that holds a system call's number.
    pub number_register: Register,
    /// The numbers of clone and clone3.
    pub clone_numbers: [u64; 2],
    /// The rule of a function that has chained its frame to its caller's.
    pub chain_rule: fn() -> Rule,
    /// The chain links records that lie anywhere in their frames, so it does not give SP.
    pub chains_records: bool,
    /// The rule at an instruction whose CFI is known to be wrong.
    pub correction: fn(code: &dyn Code, pc: u64) -> Option<Rule>,
    /// Whether only libgcc, as it leaves for a handler, has this instruction in a frame with this rule.
    pub commits_to_handler: fn(code: &dyn Code, pc: u64, &Instruction, &Rule) -> bool,
}

pub struct Reader<'a> {
    pub arch: &'static Arch,
    pub dialect: &'static Dialect,
    pub code: &'a dyn Code,
}

impl Reader<'_> {
    fn decode(&self, address: u64) -> Option<Instruction> {
        let mut bytes = [0; 8];
        let length = self.code.read(address, &mut bytes);
        let Dialect { mode, link, .. } = *self.dialect;
        Some(Instruction::new(decode(mode, &bytes[..length], address).ok()?, mode, link))
    }

    /// The instructions from `address` on, each with its address.
    fn instructions(&self, address: u64) -> impl Iterator<Item = (u64, Instruction)> + '_ {
        let at = |address| Some((address, self.decode(address)?));
        std::iter::successors(at(address), move |(address, it)| at(address.checked_add(it.size)?))
    }

    /// The places up to `reach` bytes before `address` where an instruction could start.
    fn before(&self, address: u64, reach: u64) -> impl Iterator<Item = u64> {
        let step = self.dialect.sizes[0];
        (1..=reach / step).map_while(move |count| address.checked_sub(count * step))
    }

    /// The outcome of each short run of instructions that leads straight to `end`.
    fn approaches(&self, end: u64) -> impl Iterator<Item = Machine> + '_ {
        self.before(end, LOOK_BACK).filter_map(move |start| self.approach(start, end))
    }

    /// The outcome of the instructions from `start`, if they lead straight to `end`.
    fn approach(&self, start: u64, end: u64) -> Option<Machine> {
        let mut machine = Machine::new(self.arch);
        for (address, instruction) in self.instructions(start) {
            if address >= end {
                return (address == end).then_some(machine);
            }
            matches!(instruction.flow, Flow::Next | Flow::Branch(..)).then_some(())?;
            machine.run(&instruction);
        }
        None
    }

    /// Has `visit` run each instruction that can follow `start`, by the way with the fewest calls.
    fn explore<T>(
        &self,
        start: u64,
        machine: Machine,
        mut visit: impl FnMut(u64, &Instruction, &mut Machine) -> ControlFlow<T>,
    ) -> Option<T> {
        let (mut pending, mut seen) = (VecDeque::from([(start, machine)]), FxHashSet::default());
        while let Some((address, mut machine)) = pending.pop_front() {
            let fresh = seen.len() < INSTRUCTION_LIMIT && seen.insert(address);
            let Some(instruction) = fresh.then(|| self.decode(address)).flatten() else { continue };
            if let ControlFlow::Break(found) = visit(address, &instruction, &mut machine) {
                return Some(found);
            }
            if let Flow::Jump(Target::Address(target)) | Flow::Branch(_, Target::Address(target)) =
                instruction.flow
            {
                pending.push_front((target, machine.clone()));
            }
            let next = (address.wrapping_add(instruction.size), machine);
            match instruction.flow {
                Flow::Jump(_) | Flow::Stop => {}
                Flow::Call { .. } => pending.push_back(next),
                _ => pending.push_front(next),
            }
        }
        None
    }
}

impl Instructions for Reader<'_> {
    fn infer(&self, pc: u64, interrupted: bool) -> Vec<Rule> {
        match self.rule_from_exit(pc, interrupted) {
            Some(rule) => vec![rule],
            None => self.rules_from_start(pc, interrupted),
        }
    }

    fn follows_call(&self, address: u64) -> Option<bool> {
        let before = self.dialect.sizes.iter().filter_map(|&size| {
            let instruction = self.decode(address.checked_sub(size)?)?;
            Some(instruction.size == size && matches!(instruction.flow, Flow::Call { .. }))
        });
        let misaligned = !address.is_multiple_of(self.dialect.sizes[0]);
        before.max().or(misaligned.then_some(false))
    }

    fn is_in_entry(&self, entry: u64, pc: u64, interrupted: bool) -> bool {
        self.entry_code(entry, pc).contains(&pc.wrapping_sub(u64::from(!interrupted)))
    }

    // glibc's CFI for the instructions after a clone is the parent's, so it settles nothing.
    fn thread_root(&self, pc: u64, interrupted: bool, _described: bool) -> Option<Root> {
        self.root_after_clone(pc.wrapping_sub(u64::from(!interrupted)))
    }

    fn correction(&self, pc: u64) -> Option<Rule> {
        (self.dialect.correction)(self.code, pc)
    }

    fn landing(&self, pc: u64, rule: &Rule) -> Option<Landing> {
        self.leaves_for_handler(pc, rule).then_some(Landing::Overwriting)
    }
}
