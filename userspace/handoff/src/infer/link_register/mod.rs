// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads the instructions of architectures with a link register.

mod backward;
mod forward;

use std::ops::ControlFlow;

use runwind_core::address::CodeAddress;
use runwind_instructions::symbolic::{Machine, Path, Search};
use runwind_instructions::{Class, Effect, Instruction};

use super::{Analyser, Landing};
use crate::arch::{Arch, LinkAbi};
use crate::code::Code;
use crate::rule::{Register, Rule, Value};

/// How many bytes before an instruction are read to learn what it works on.
const LOOK_BACK: u64 = 32;
/// A table of places to return to has at most this many bytes, and its address is taken this near each.
const RETURN_TABLE: u64 = 48;
const PLANTING_REACH: u64 = 128;
/// The most instructions that one search reads.
const INSTRUCTION_LIMIT: u32 = 2048;
/// The most bytes between a clone and the end of its child's code.
const CLONE_REACH: u64 = 128;
/// The most instructions between libgcc's call that overwrites the saved registers and the way out.
const LANDING_LIMIT: usize = 48;

pub struct LinkAnalyser<'a> {
    pub arch: &'static Arch,
    pub abi: &'static LinkAbi,
    pub link: Register,
    pub code: &'a dyn Code,
}

impl LinkAnalyser<'_> {
    fn decode(&self, address: u64) -> Option<Instruction> {
        self.code.decode(self.arch.architecture, address)
    }

    fn instructions(&self, address: u64) -> impl Iterator<Item = Instruction> + '_ {
        self.code.instructions(self.arch.architecture, address)
    }

    fn machine(&self) -> Machine {
        Machine::new(self.arch.architecture)
    }

    /// The places up to `reach` bytes before `address` where an instruction could start.
    fn before(&self, address: u64, reach: u64) -> impl Iterator<Item = u64> {
        let step = self.abi.sizes[0];
        (1..=reach / step).map_while(move |count| address.checked_sub(count * step))
    }

    /// Whether code just before `address` puts that into the link register by hand, or a table that
    /// holds it. V8 does the first on arm64, and libffi the second on s390x.
    fn is_planted(&self, address: u64) -> bool {
        let mut earlier = self.before(address, PLANTING_REACH).filter_map(|at| self.decode(at));
        earlier.any(|setter| {
            setter.effects.iter().any(|effect| match *effect {
                Effect::OwnAddress(register, table) if register == self.link => {
                    table > setter.address && address.wrapping_sub(table) < RETURN_TABLE
                }
                _ => false,
            })
        })
    }

    /// The outcome of each short run of instructions that leads straight to `end`.
    fn approaches(&self, end: u64) -> impl Iterator<Item = Machine> + '_ {
        self.before(end, LOOK_BACK).filter_map(move |start| self.approach(start, end))
    }

    /// The outcome of the instructions from `start`, if they lead straight to `end`.
    fn approach(&self, start: u64, end: u64) -> Option<Machine> {
        let mut machine = self.machine();
        for instruction in self.instructions(start) {
            if instruction.address >= end || !goes_straight_on(&instruction) {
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
            if let Some(address) = instruction.direct_target() {
                if !instruction.calls_function() {
                    search.follow(Path { address, ..path.clone() });
                }
            }
            path.address = instruction.end();
            if instruction.calls_function() {
                search.defer(path);
            } else if instruction.falls_through() && instruction.class != Class::Call {
                search.follow(path);
            }
        }
        None
    }

    fn is_clone(&self, instruction: &Instruction) -> bool {
        let loaded = |machine: Machine| match *machine.get(self.abi.number_register) {
            Value::Constant(number) => Some(number),
            _ => None,
        };
        let number = match instruction.number {
            _ if instruction.class != Class::SystemCall => None,
            Some(number @ 1..) if self.abi.has_immediate_number => Some(number),
            _ => self.approaches(instruction.address).find_map(loaded),
        };
        number.is_some_and(|number| self.abi.clone_numbers.contains(&number))
    }
}

/// Whether the next instruction can follow `instruction`, with no call in between.
fn goes_straight_on(instruction: &Instruction) -> bool {
    instruction.falls_through() && !matches!(instruction.class, Class::Call | Class::SystemCall)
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
            Some(instruction.end() == address && instruction.calls_function())
        });
        let misaligned = !address.is_multiple_of(self.abi.sizes[0]);
        before
            .max()
            .map(|is_call| is_call || self.is_planted(address))
            .or(misaligned.then_some(false))
    }

    fn clones_before(&self, address: u64) -> Vec<u64> {
        let next = (address | (self.abi.sizes[0] - 1)).wrapping_add(1);
        let earlier = self.before(next, CLONE_REACH).filter_map(|address| self.decode(address));
        earlier.filter(|call| self.is_clone(call)).map(|call| call.end()).collect()
    }

    fn correction(&self, pc: u64) -> Option<Rule> {
        (self.abi.correction)(self.code, pc)
    }

    // No branch lies between the overwriting and the commitment to a handler, and one precedes it.
    fn landing(&self, mut pc: u64, rule: &Rule) -> Option<Landing> {
        for _ in 0..LANDING_LIMIT {
            let instruction = self.decode(pc)?;
            if (self.abi.commits_to_handler)(self.code, &instruction, rule) {
                return Some(Landing::Overwriting);
            }
            pc = match instruction.next_ip() {
                _ if instruction.calls_function() => instruction.end(),
                Some(next) if !self.saves_link(&instruction) => next,
                _ => break,
            };
        }
        None
    }
}
