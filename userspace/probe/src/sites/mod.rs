// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The instructions at which a call begins, and those that leave the function.

mod body;
mod graph;
mod inlined;
mod parts;

use std::collections::BTreeMap;
use std::ops::Range;

use runwind_core::rule::{Base, Recovery, Register};
use runwind_instructions::{Class, Effect, Instruction, Operand, Target};

use crate::arch::RETURN_THUNKS;
use crate::error::Result;
use crate::program::{Function, Program};
pub(crate) use body::Body;
pub use inlined::InlinedCall;

/// How many instructions before a jump are read, to learn what kind it is.
const LOOK_BACK: usize = 8;
/// What the names of the functions that make a Go stack larger start with.
const GO_STACK_GROWTH: &str = "runtime.morestack";

/// How an instruction leaves its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitKind {
    /// It returns.
    Return,
    /// It jumps to another function, or ends its frame and calls itself by a jump.
    TailCall,
    /// It is the last, and the code after it is another function's.
    FallThrough,
}

/// An instruction that leaves its function. One with a condition or a computed target does not
/// always.
#[derive(Clone, Debug)]
pub struct Exit {
    /// How it leaves.
    pub kind: ExitKind,
    /// The instruction.
    pub instruction: Instruction,
}

/// What a function's instructions say about it.
#[derive(Default)]
pub struct Sites {
    /// The function's first address.
    pub(crate) start: u64,
    /// The end of each part, by its start.
    ends: BTreeMap<u64, u64>,
    /// Where a call has begun: at the first instruction, or in Go once the stack is large enough.
    pub entry: u64,
    /// The jumps of a loop that begins at the entry.
    pub(crate) repeats: Vec<Instruction>,
    /// The instructions that leave the function, by address.
    pub exits: Vec<Exit>,
    /// Jumps that look like those of a switch. A probe checks that they do not leave.
    pub(crate) likely_switches: Vec<Instruction>,
    pub(crate) body: Body,
}

impl Sites {
    /// Where bytes of the function begin that could not be read as instructions. They may hide exits.
    pub fn unread(&self) -> &[u64] {
        &self.body.unread
    }

    /// Its instructions, by address.
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.body.instructions.values()
    }

    fn contains(&self, address: u64) -> bool {
        self.ends.range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }

    fn add(&mut self, part: Range<u64>, body: Body) {
        self.ends.insert(part.start, part.end);
        self.body.instructions.extend(body.instructions);
        self.body.targets.extend(body.targets);
        self.body.unread.extend(body.unread);
    }
}

/// The address that a jump holds.
pub(crate) fn jump_target(instruction: &Instruction) -> Option<u64> {
    instruction.direct_target().filter(|_| is_jump(instruction))
}

fn is_jump(instruction: &Instruction) -> bool {
    matches!(instruction.class, Class::Jump | Class::ConditionalJump | Class::FarJump)
}

fn is_return(instruction: &Instruction) -> bool {
    matches!(instruction.class, Class::Return | Class::FarReturn | Class::InterruptReturn)
}

impl Program {
    /// Reads the instructions of one of its functions.
    pub fn sites(&self, function: &Function) -> Result<Sites> {
        let mut sites = Sites { start: function.code.start, ..Sites::default() };
        self.read_parts(function, &mut sites)?;
        let across: Vec<_> = sites.instructions().filter_map(jump_target).collect();
        sites.body.targets.extend(across);

        let entry = self.after_stack_check(function, &sites).unwrap_or(function.code.start);
        let (mut exits, mut likely_switches, mut repeats) = (Vec::new(), Vec::new(), Vec::new());
        let describes_epilogues = self.arch.is_some_and(|arch| arch.describes_epilogues);
        for instruction in sites.instructions() {
            let mut add = |kind| exits.push(Exit { kind, instruction: instruction.clone() });
            match jump_target(instruction) {
                Some(target) if target == entry && self.ends_frame(&sites, instruction) => {
                    add(ExitKind::TailCall)
                }
                Some(target) if target == entry => repeats.push(instruction.clone()),
                Some(target) if sites.contains(target) => {}
                Some(target) if self.is_return_thunk(target) => add(ExitKind::Return),
                Some(_) => add(ExitKind::TailCall),
                None if is_jump(instruction) => {
                    let is_switch = self.is_switch(&sites, instruction);
                    match (is_switch, self.has_frame(&sites, instruction)) {
                        (false, false) => add(ExitKind::TailCall),
                        (true, true) => {}
                        (false, true) if describes_epilogues => {}
                        _ => likely_switches.push(instruction.clone()),
                    }
                }
                None if is_return(instruction) => add(ExitKind::Return),
                None => {}
            }
        }
        exits.extend(falling_through(function, &sites));
        Ok(Sites { entry, repeats, exits, likely_switches, ..sites })
    }

    /// A Go function starts again after the runtime has moved its stack, or has preempted it. The
    /// instruction after the check for that runs once, with the arguments and SP as they came.
    fn after_stack_check(&self, function: &Function, sites: &Sites) -> Option<u64> {
        let arch = self.arch.filter(|_| self.is_go(function.code.start))?;
        let grows_stack = |target: u64| {
            let mut block =
                sites.body.instructions.range(target..).map(|(_, instruction)| instruction);
            let transfer = block.find(|instruction| instruction.class != Class::Other)?;
            let callee = transfer.direct_target().filter(|_| transfer.class == Class::Call)?;
            Some(self.function_at(callee)?.name.starts_with(GO_STACK_GROWTH))
        };
        let mut end = None;
        for instruction in sites.instructions().take(LOOK_BACK * 2) {
            match jump_target(instruction).filter(|_| instruction.falls_through()) {
                Some(target) if grows_stack(target) == Some(true) => end = Some(instruction.end()),
                None if instruction.class == Class::Other && !instruction.writes(arch.sp) => {}
                _ => break,
            }
        }
        end
    }

    /// Whether an epilogue comes before `jump`. No loop has one in it.
    fn ends_frame(&self, sites: &Sites, jump: &Instruction) -> bool {
        let Some(arch) = self.arch else { return false };
        sites.body.before(jump.address).take(LOOK_BACK).any(|before| before.writes(arch.sp))
    }

    fn is_return_thunk(&self, address: u64) -> bool {
        self.function_at(address).is_some_and(|thunk| RETURN_THUNKS.contains(&thunk.name.as_str()))
    }

    /// Whether the function's frame is sure to be in place at `jump`, which is then no tail call.
    fn has_frame(&self, sites: &Sites, jump: &Instruction) -> bool {
        let Some(arch) = self.arch else { return false };
        let bare = Recovery::Value(Base::Register(Register(arch.sp)), arch.entry_cfa());
        self.cfa(jump.address).is_some_and(|cfa| cfa != bare && cfa != Recovery::Undefined)
            && (arch.describes_epilogues || !self.ends_frame(sites, jump))
    }

    /// A switch adds an entry of its table to a base, or has a table of the function's own addresses.
    /// A function's address is only ever loaded or moved.
    fn is_switch(&self, sites: &Sites, jump: &Instruction) -> bool {
        match jump.target {
            Some(Target::Table { .. } | Target::Computed(Operand { index: Some(_), .. })) => true,
            Some(Target::Computed(Operand { base: Some(register), .. })) => {
                let before = sites.body.before(jump.address).take(LOOK_BACK);
                let mut effects = before.flat_map(|earlier| &earlier.effects);
                let last = effects.find(|effect| effect.written() == Some(register));
                matches!(last, Some(Effect::Add(..) | Effect::AddOther(_)))
            }
            Some(Target::Loaded(Operand { base: None, index: Some(_), offset, .. })) => {
                let first = self.elf.read(offset as u64, 8).unwrap_or_default();
                first.try_into().is_ok_and(|bytes| sites.contains(u64::from_le_bytes(bytes)))
            }
            _ => false,
        }
    }
}

/// After a call or a system call at its end, a function does not go on: those never return.
fn falling_through(function: &Function, sites: &Sites) -> Option<Exit> {
    if sites.contains(function.code.end) {
        return None;
    }
    let mut run = sites.body.before(function.code.end).skip_while(|last| last.is_nop);
    let last =
        run.next().filter(|last| matches!(last.class, Class::Other | Class::ConditionalJump))?;
    let first =
        run.take_while(|earlier| earlier.class != Class::Call).last().unwrap_or(last).address;
    let is_entered = first == function.code.start
        || sites.body.targets.range(first..=last.address).next().is_some();
    is_entered.then(|| Exit { kind: ExitKind::FallThrough, instruction: last.clone() })
}
