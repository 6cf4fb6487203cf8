// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rules for arm64 code that has no CFI, such as OpenSSL's assembly and the PLT.
//!
//! No symbol need say where such a function starts, so a start proves itself. The symbolic machine
//! follows every path from it, and keeps at each instruction what all paths agree on. Every return
//! must find SP, FP and the link register as they were at the start. An instruction then gets a
//! rule if a return can be reached from it, which leaves out what follows a call that never
//! returns. Like CFI, this assumes that callees keep to the ABI, and that nothing else overwrites
//! a saved register.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use runwind_core::arch::{Architecture, Convention};
use runwind_core::rule::{Base, Recovery, Register, Rule};
use runwind_instructions::symbolic::{Inverse, Machine, Value, OWN_WORD};
use runwind_instructions::{decode, Class, Effect, Instruction, Mode, Operand, Target};

use super::writer::Writer;
use crate::arch::Arch;
use crate::encode::EncodeError;
use crate::{quirks, Elf};

pub(super) const ARCHITECTURE: Architecture = Architecture::Arm64;
const CONVENTION: &Convention = ARCHITECTURE.convention();
const SP: u16 = CONVENTION.sp;
const FP: u16 = CONVENTION.fp;
const LINK: u16 = CONVENTION.link.unwrap();
/// A linker's stub jumps through this register.
const STUB_REGISTER: u16 = 17;
/// The register of a system call's number, and the calls that come back on another stack:
/// rt_sigreturn, clone and clone3.
const NUMBER_REGISTER: u16 = 8;
const SWITCHING_CALLS: [u64; 3] = [139, 220, 435];
const INSTRUCTION_SIZE: usize = 4;
/// `paciasp` and `autiasp`. With [`KEY_B`] they are `pacibsp` and `autibsp`.
const SIGN: u32 = 0xd503_233f;
const AUTHENTICATE: u32 = 0xd503_23bf;
const KEY_B: u32 = 0x40;

/// A smaller gap between functions is taken for padding, and not read.
const LEAST_GAP: u64 = 32;
/// The most instructions that are decoded or run for one file.
const FILE_LIMIT: usize = 1 << 20;
/// The search of a gap ends at a function with more instructions, which are all kept in memory.
const FUNCTION_LIMIT: usize = 1 << 16;

/// Writes the rules that can be proved for the code of `elf` that is not `taken`, and returns how
/// many bytes they cover.
pub(super) fn write(
    elf: &Elf,
    arch: &Arch,
    mut taken: Vec<Range<u64>>,
    writer: &mut Writer,
) -> Result<u64, EncodeError> {
    taken.sort_by_key(|code| code.start);
    let (mut fuel, mut derived_bytes) = (FILE_LIMIT, 0);
    for code in gaps(elf, &taken) {
        let size = code.clone().count().min(fuel * INSTRUCTION_SIZE);
        let bytes = elf.read(code.start, size).unwrap_or_default();
        let count = bytes.len() / INSTRUCTION_SIZE;
        let mut gap =
            Gap { start: code.start, bytes, at_entry: arch.entry_rule(), fuel: fuel - count };
        let mut marks = vec![Mark::Unreached; count];
        let index_of = |address: u64| (address - code.start) as usize / INSTRUCTION_SIZE;
        for start in code.clone().step_by(INSTRUCTION_SIZE).take(count) {
            let may_start = match marks[index_of(start)] {
                Mark::Unreached => gap.follows_end(start) || gap.starts_prologue(start),
                Mark::Reached => gap.starts_prologue(start),
                Mark::Described => false,
            };
            if !may_start {
                continue;
            }
            let Some(instructions) = gap.reachable(start) else { break };
            for (address, rule) in gap.rules_from(start, &instructions).unwrap_or_default() {
                if std::mem::replace(&mut marks[index_of(address)], Mark::Described)
                    != Mark::Described
                {
                    writer.rule(address..address + INSTRUCTION_SIZE as u64, &rule)?;
                    derived_bytes += INSTRUCTION_SIZE as u64;
                }
            }
            writer.end_function()?;
            for index in instructions.into_keys().map(index_of) {
                marks[index] = marks[index].max(Mark::Reached);
            }
        }
        fuel = gap.fuel;
    }
    Ok(derived_bytes)
}

/// The code that is not `taken`, which is sorted by its starts. Only section headers tell code
/// from the data in its segment.
fn gaps(elf: &Elf, taken: &[Range<u64>]) -> Vec<Range<u64>> {
    let mut sections = if elf.has_sections() { elf.code_ranges() } else { Vec::new() };
    sections.sort_by_key(|code| code.start);
    let (mut gaps, mut taken, mut position) = (Vec::new(), taken.iter().peekable(), 0);
    for section in sections {
        position = section.start.max(position);
        while let Some(code) = taken.next_if(|code| code.start < section.end) {
            gaps.push(position..code.start);
            position = code.end.max(position);
        }
        gaps.push(position..section.end);
        position = section.end.max(position);
    }
    gaps.retain(|gap| {
        gap.end.saturating_sub(gap.start) >= LEAST_GAP && elf.code_segment(gap.start).is_some()
    });
    gaps
}

/// What has become of an instruction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Unreached,
    /// A path has led here. It may have come past a call that never returns.
    Reached,
    Described,
}

/// A run of code without unwind data. A path that leaves it is followed no further.
struct Gap {
    start: u64,
    bytes: Vec<u8>,
    at_entry: Rule,
    /// How many more instructions may be decoded or run.
    fuel: usize,
}

impl Gap {
    fn word(&self, address: u64) -> Option<[u8; INSTRUCTION_SIZE]> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        self.bytes.get(offset..)?.first_chunk().copied()
    }

    fn decode(&self, address: u64) -> Option<Instruction> {
        decode(Mode::of(ARCHITECTURE), &self.word(address)?, address).ok()
    }

    /// Whether the instruction before `address` does not run on to it.
    fn follows_end(&self, address: u64) -> bool {
        let previous = self.decode(address.wrapping_sub(INSTRUCTION_SIZE as u64));
        previous.is_none_or(|previous| !previous.falls_through())
    }

    fn starts_prologue(&self, address: u64) -> bool {
        let makes_frame = |first: Instruction| {
            first.effects.iter().any(|effect| matches!(effect, Effect::Set(SP, (SP, ..0))))
        };
        let word = self.word(address).unwrap_or_default();
        word == quirks::ARM64_LANDING_PAD
            || u32::from_le_bytes(word) & !KEY_B == SIGN
            || self.decode(address).is_some_and(makes_frame)
    }

    /// The instructions that `start` leads to, unless they exceed a limit.
    fn reachable(&mut self, start: u64) -> Option<BTreeMap<u64, Instruction>> {
        let (mut instructions, mut pending) = (BTreeMap::new(), vec![start]);
        while let Some(address) = pending.pop() {
            if instructions.contains_key(&address) {
                continue;
            }
            self.fuel = self.fuel.checked_sub(1).filter(|_| instructions.len() < FUNCTION_LIMIT)?;
            if let Some(instruction) = self.decode(address) {
                pending.extend(successors(&instruction));
                instructions.insert(address, instruction);
            }
        }
        Some(instructions)
    }

    /// The rules of the function at `start`, in address order, if it proves to be one.
    fn rules_from(
        &mut self,
        start: u64,
        instructions: &BTreeMap<u64, Instruction>,
    ) -> Option<Vec<(u64, Rule)>> {
        let mut heads: BTreeSet<_> = instructions.values().filter_map(jump_target).collect();
        heads.insert(start);
        let bases = bases_of(instructions);
        let first = State { machine: Machine::new(ARCHITECTURE), is_signed: false };
        let (mut states, mut pending) = (BTreeMap::from([(start, first)]), BTreeSet::from([start]));
        // A block runs again whenever its head has lost a fact, so its last run decides.
        let mut findings = BTreeMap::new();
        while let Some(head) = pending.pop_first() {
            let mut state = states[&head].clone();
            for (&address, instruction) in instructions.range(head..) {
                self.fuel = self.fuel.checked_sub(1)?;
                let rule = state.rule(&bases);
                findings.insert(address, (rule, self.returns(instruction, &state, rule)?));
                state.run(instruction, u32::from_le_bytes(self.word(address)?))?;
                let is_head = |next: &u64| heads.contains(next) && instructions.contains_key(next);
                for next in successors(instruction).filter(is_head) {
                    let has_changed = match states.get_mut(&next) {
                        Some(earlier) => earlier.join(&state)?,
                        None => states.insert(next, state.clone()).is_none(),
                    };
                    if has_changed {
                        pending.insert(next);
                    }
                }
                if !instruction.falls_through() || heads.contains(&instruction.end()) {
                    break;
                }
            }
        }
        let returns = findings.iter().filter(|(_, (_, returns))| *returns);
        let proved = leading_to(returns.map(|(&address, _)| address).collect(), instructions);
        Some(
            proved
                .into_iter()
                .filter_map(|address| Some((address, findings.get(&address)?.0?)))
                .collect(),
        )
    }

    /// Whether `instruction` surely goes back to the function's caller, if need be through a
    /// callee. There is no answer if it refutes the start, or hides paths as a switch does.
    fn returns(
        &self,
        instruction: &Instruction,
        state: &State,
        rule: Option<Rule>,
    ) -> Option<bool> {
        if !instruction.is_indirect() || instruction.calls_function() {
            return Some(false);
        }
        let through =
            |register| instruction.target == Some(Target::Computed(Operand::register(register)));
        let holds = |register, value: Value| *state.machine.get(register) == value;
        let is_intact =
            [FP, LINK].iter().all(|&register| holds(register, Value::Register(register, 0)))
                && rule?.cfa == self.at_entry.cfa;
        let is_stub = through(STUB_REGISTER) && holds(STUB_REGISTER, OWN_WORD);
        is_intact.then_some(is_stub || (instruction.class == Class::Return && through(LINK)))
    }
}

/// The registers that a CFA may count from: SP, FP and any that SP is restored from.
fn bases_of(instructions: &BTreeMap<u64, Instruction>) -> Vec<u16> {
    let mut bases = vec![SP, FP];
    for effect in instructions.values().flat_map(|instruction| &instruction.effects) {
        match *effect {
            Effect::Set(SP, (base, _)) if !bases.contains(&base) => bases.push(base),
            _ => {}
        }
    }
    bases
}

fn jump_target(instruction: &Instruction) -> Option<u64> {
    instruction.direct_target().filter(|_| !instruction.calls_function())
}

fn successors(instruction: &Instruction) -> impl Iterator<Item = u64> {
    jump_target(instruction)
        .into_iter()
        .chain(instruction.falls_through().then(|| instruction.end()))
}

/// The `instructions` from which one of `ends` can be reached.
fn leading_to(mut ends: Vec<u64>, instructions: &BTreeMap<u64, Instruction>) -> BTreeSet<u64> {
    let edges: BTreeSet<_> = instructions
        .values()
        .flat_map(|from| successors(from).map(|to| (to, from.address)))
        .collect();
    let mut found = BTreeSet::new();
    while let Some(address) = ends.pop() {
        if found.insert(address) {
            ends.extend(edges.range((address, 0)..=(address, u64::MAX)).map(|&(_, from)| from));
        }
    }
    found
}

/// What holds on every path from a function's start to one instruction.
#[derive(Clone)]
struct State {
    machine: Machine,
    /// The return address is signed.
    is_signed: bool,
}

impl State {
    /// Runs `instruction`, which is `word`. Returns `None` if no function could do that here.
    fn run(&mut self, instruction: &Instruction, word: u32) -> Option<()> {
        let keeps_stack = instruction.class != Class::SystemCall
            || matches!(self.machine.get(NUMBER_REGISTER), Value::Constant(number) if !SWITCHING_CALLS.contains(number));
        match (word & !KEY_B, self.is_signed) {
            _ if !keeps_stack => return None,
            (SIGN, false) | (AUTHENTICATE, true) => self.is_signed ^= true,
            (SIGN | AUTHENTICATE, _) => return None,
            _ => {}
        }
        self.machine.run(instruction);
        self.machine.keep_only_saves(&[FP, LINK]);
        Some(())
    }

    /// Returns whether a fact was lost, or `None` if the two cannot be of one function.
    fn join(&mut self, other: &Self) -> Option<bool> {
        (self.is_signed == other.is_signed).then(|| self.machine.join(&other.machine))
    }

    fn rule(&self, bases: &[u16]) -> Option<Rule> {
        let inverse = Inverse { machine: &self.machine, bases };
        let cfa @ Value::Register(base, offset) = &inverse.cfa()? else { return None };
        let recovery = |value| match value {
            Value::Load(slot, 0) => {
                Some(Recovery::Saved(Base::Cfa, slot.above(cfa)?.try_into().ok()?))
            }
            Value::Register(_, 0) => Some(Recovery::Retained),
            _ => None,
        };
        Some(Rule {
            cfa: Recovery::Value(Base::Register(Register(*base)), (*offset).try_into().ok()?),
            ra: recovery(inverse.return_address()?)?,
            fp: recovery(inverse.original(FP)?)?,
            ra_signed: self.is_signed,
            signal: false,
        })
    }
}
