// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads the instructions of architectures with a link register.

mod backward;
mod flow;
mod forward;
mod landing;
mod roots;

use std::ops::ControlFlow;

use runwind_core::address::CodeAddress;
use runwind_instructions::symbolic::{Machine, Path, Search};
use runwind_instructions::{decode, Effect, Instruction, Mode};

use super::{Analyser, Landing, Root};
use crate::arch::{Arch, LinkAbi};
use crate::code::Code;
use crate::rule::{Register, Rule};
use flow::{Condition, Flow, Target};

/// How many bytes before an instruction are read to learn what it works on.
const LOOK_BACK: u64 = 32;
/// The most instructions that one search reads.
const INSTRUCTION_LIMIT: u32 = 2048;

pub struct LinkAnalyser<'a> {
    pub arch: &'static Arch,
    pub abi: &'static LinkAbi,
    pub link: Register,
    pub code: &'a dyn Code,
}

impl LinkAnalyser<'_> {
    fn decode(&self, address: u64) -> Option<Instruction> {
        let mut bytes = [0; 8];
        let length = self.code.read(address, &mut bytes);
        decode(Mode::of(self.arch.architecture), &bytes[..length], address).ok()
    }

    /// The instructions from `address` on, in the order of their addresses.
    fn instructions(&self, address: u64) -> impl Iterator<Item = Instruction> + '_ {
        std::iter::successors(self.decode(address), |last| {
            self.decode(last.address.checked_add(last.length.into())?)
        })
    }

    fn machine(&self) -> Machine {
        Machine::new(self.arch.architecture)
    }

    fn is_call(&self, instruction: &Instruction) -> bool {
        matches!(self.flow(instruction), Flow::Call { .. })
    }

    /// Whether the next instruction can follow `instruction`, with no call in between.
    fn goes_straight_on(&self, instruction: &Instruction) -> bool {
        matches!(self.flow(instruction), Flow::Next | Flow::Branch(..))
    }

    /// The places up to `reach` bytes before `address` where an instruction could start.
    fn before(&self, address: u64, reach: u64) -> impl Iterator<Item = u64> {
        let step = self.abi.sizes[0];
        (1..=reach / step).map_while(move |count| address.checked_sub(count * step))
    }

    /// The outcome of each short run of instructions that leads straight to `end`.
    fn approaches(&self, end: u64) -> impl Iterator<Item = Machine> + '_ {
        self.before(end, LOOK_BACK).filter_map(move |start| self.approach(start, end))
    }

    /// The outcome of the instructions from `start`, if they lead straight to `end`.
    fn approach(&self, start: u64, end: u64) -> Option<Machine> {
        let mut machine = self.machine();
        for instruction in self.instructions(start) {
            if instruction.address >= end || !self.goes_straight_on(&instruction) {
                return (instruction.address == end).then_some(machine);
            }
            machine.run(&instruction);
        }
        None
    }

    /// Has `visit` run each instruction that can follow `start`, by the way with the fewest calls.
    fn explore<T>(
        &self,
        start: u64,
        machine: Machine,
        mut visit: impl FnMut(&Instruction, &mut Machine) -> ControlFlow<T>,
    ) -> Option<T> {
        let mut search =
            Search::new(Path { address: start, machine, doubt: 0, notes: () }, INSTRUCTION_LIMIT);
        while let Some(mut path) = search.next() {
            let Some(instruction) = self.decode(path.address) else { continue };
            if let ControlFlow::Break(found) = visit(&instruction, &mut path.machine) {
                return Some(found);
            }
            let flow = self.flow(&instruction);
            if let Flow::Jump(Target::Address(address))
            | Flow::Branch(_, Target::Address(address)) = flow
            {
                search.follow(Path { address, ..path.clone() });
            }
            path.address = instruction.end();
            match flow {
                Flow::Jump(_) | Flow::Stop => {}
                Flow::Call { .. } => search.defer(path),
                _ => search.follow(path),
            }
        }
        None
    }
}

impl Analyser for LinkAnalyser<'_> {
    fn infer(&self, pc: CodeAddress) -> Vec<Rule> {
        match self.rule_from_exit(pc) {
            Some(rule) => vec![rule],
            None => self.rules_from_start(pc),
        }
    }

    fn follows_call(&self, address: u64) -> Option<bool> {
        let before = self.abi.sizes.iter().filter_map(|&size| {
            let instruction = self.decode(address.checked_sub(size)?)?;
            Some(instruction.end() == address && self.is_call(&instruction))
        });
        let misaligned = !address.is_multiple_of(self.abi.sizes[0]);
        before.max().or(misaligned.then_some(false))
    }

    fn is_in_entry(&self, entry: u64, pc: CodeAddress) -> bool {
        self.entry_code(entry, pc.value()).contains(&pc.for_lookup())
    }

    // glibc's CFI for the instructions after a clone is the parent's, so it settles nothing.
    fn thread_root(&self, pc: CodeAddress, _described: bool) -> Option<Root> {
        self.root_after_clone(pc.for_lookup())
    }

    fn correction(&self, pc: u64) -> Option<Rule> {
        (self.abi.correction)(self.code, pc)
    }

    fn landing(&self, pc: u64, rule: &Rule) -> Option<Landing> {
        self.leaves_for_handler(pc, rule).then_some(Landing::Overwriting)
    }
}
