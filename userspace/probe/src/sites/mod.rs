// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The instructions that leave a function.

mod body;

use std::ops::Range;

use runwind_core::rule::{Base, Recovery, Register};
use runwind_instructions::{Class, Effect, Instruction, Operand, Target};

use crate::arch::Arch;
use crate::error::Result;
use crate::{Function, Program};
pub(crate) use body::Body;

/// How many instructions before a jump are read, to learn what kind it is.
const LOOK_BACK: usize = 8;
/// No function has more parts, so any more are other functions.
const MAX_PARTS: usize = 16;
/// Code that guards against speculation returns by a jump to one of these.
const RETURN_THUNKS: [&str; 2] = ["__x86_return_thunk", "__s390_indirect_jump_r14"];

/// How an instruction leaves its function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitKind {
    /// It returns.
    Return,
    /// It jumps to another function, or to the start of its own.
    TailCall,
    /// It is the last, and the code after it is another function's.
    FallThrough,
}

/// An instruction that leaves its function. One with a condition or a computed target does not
/// always.
#[derive(Clone, Debug)]
pub struct Exit {
    /// How.
    pub kind: ExitKind,
    /// Which.
    pub instruction: Instruction,
}

/// What a function's instructions say about it.
pub struct Sites {
    /// Its code: the function itself, and then its cold parts.
    pub parts: Vec<Range<u64>>,
    /// By address.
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
        self.parts.iter().any(|part| part.contains(&address))
    }

    fn add(&mut self, part: Range<u64>, body: Body) {
        self.parts.push(part);
        self.body.instructions.extend(body.instructions);
        self.body.targets.extend(body.targets);
        self.body.unread.extend(body.unread);
    }
}

/// The address that a jump holds.
fn jump_target(instruction: &Instruction) -> Option<u64> {
    instruction.direct_target().filter(|_| is_jump(instruction))
}

fn is_jump(instruction: &Instruction) -> bool {
    matches!(instruction.class, Class::Jump | Class::ConditionalJump | Class::FarJump)
}

impl Program {
    /// Reads the instructions of one of its functions.
    pub fn sites(&self, function: &Function) -> Result<Sites> {
        let (parts, exits, likely_switches, body) = Default::default();
        let mut sites = Sites { parts, exits, likely_switches, body };
        let (mut cold, is_unique) = self.cold_parts(function);
        let mut next = Some(function.code.clone());
        while let Some(part) = next.filter(|_| sites.parts.len() < MAX_PARTS) {
            sites.add(part.clone(), Body::read(self, part, function.mode)?);
            cold.retain(|part| !sites.contains(part.start) && !part.is_empty());
            let reached = sites.instructions().find_map(|jump| {
                let target = jump_target(jump).filter(|&target| !sites.contains(target))?;
                let named = cold.iter().find(|part| part.contains(&target)).cloned();
                named.or_else(|| self.unnamed_part(function, &sites, jump, target))
            });
            next = reached.or_else(|| cold.first().cloned().filter(|_| is_unique));
        }
        let across: Vec<_> = sites.instructions().filter_map(jump_target).collect();
        sites.body.targets.extend(across);

        let (mut exits, mut likely_switches) = (Vec::new(), Vec::new());
        for instruction in sites.instructions() {
            let mut add = |kind| exits.push(Exit { kind, instruction: instruction.clone() });
            match jump_target(instruction) {
                Some(target) if sites.contains(target) && target != function.code.start => {}
                Some(target) if self.is_return_thunk(target) => add(ExitKind::Return),
                Some(_) => add(ExitKind::TailCall),
                None if is_jump(instruction) => {
                    match (self.is_switch(&sites, instruction), self.has_frame(&sites, instruction))
                    {
                        (false, false) => add(ExitKind::TailCall),
                        (true, true) => {}
                        (false, true)
                            if Arch::of(self.machine())
                                .is_some_and(|it| it.describes_epilogues) => {}
                        _ => likely_switches.push(instruction.clone()),
                    }
                }
                None if matches!(
                    instruction.class,
                    Class::Return | Class::FarReturn | Class::InterruptReturn
                ) =>
                {
                    add(ExitKind::Return);
                }
                None => {}
            }
        }
        exits.extend(falling_through(function, &sites));
        Ok(Sites { exits, likely_switches, ..sites })
    }

    fn is_return_thunk(&self, address: u64) -> bool {
        self.function_at(address).is_some_and(|it| RETURN_THUNKS.contains(&it.name.as_str()))
    }

    /// In a stripped file, a cold part is code that is entered with the frame in place, or that
    /// jumps back.
    fn unnamed_part(
        &self,
        function: &Function,
        sites: &Sites,
        jump: &Instruction,
        target: u64,
    ) -> Option<Range<u64>> {
        let part = self.described_at(target).filter(|_| self.function_at(target).is_none())?;
        let jumps_back = || {
            let body = Body::read(self, part.clone(), function.mode).ok()?;
            let mut targets = body.instructions.values().filter_map(jump_target);
            targets.find(|&target| target != function.code.start && function.code.contains(&target))
        };
        (self.has_frame(sites, jump) || jumps_back().is_some()).then_some(part)
    }

    /// Whether the function's frame is sure to be in place at `jump`, which is then no tail call.
    fn has_frame(&self, sites: &Sites, jump: &Instruction) -> bool {
        let Some(arch) = Arch::of(self.machine()) else { return false };
        let bare = Recovery::Value(Base::Register(Register(arch.sp)), arch.entry_cfa as i32);
        let mut before = sites.body.before(jump.address).take(LOOK_BACK);
        self.cfa(jump.address).is_some_and(|cfa| cfa != bare && cfa != Recovery::Undefined)
            && (arch.describes_epilogues || !before.any(|it| it.writes(arch.sp)))
    }

    /// A switch adds an entry of its table to a base, or has a table of the function's own addresses.
    /// A function's address is only ever loaded or moved.
    fn is_switch(&self, sites: &Sites, jump: &Instruction) -> bool {
        match jump.target {
            Some(Target::Table { .. } | Target::Computed(Operand { index: Some(_), .. })) => true,
            Some(Target::Computed(Operand { base: Some(register), .. })) => {
                let before = sites.body.before(jump.address).take(LOOK_BACK);
                let mut effects = before.flat_map(|it| &it.effects);
                let last = effects.find(|effect| effect.written() == Some(register));
                matches!(last, Some(Effect::Add(..) | Effect::AddOther(_)))
            }
            Some(Target::Loaded(Operand { base: None, index: Some(_), offset, .. })) => {
                let first = self.elf.read(offset as u64, 8).ok().and_then(|it| it.try_into().ok());
                first.is_some_and(|bytes| sites.contains(u64::from_le_bytes(bytes)))
            }
            _ => false,
        }
    }
}

/// After a call or a system call at its end, a function does not go on: those never return.
fn falling_through(function: &Function, sites: &Sites) -> Option<Exit> {
    let mut run = sites.body.before(function.code.end).skip_while(|it| it.is_nop);
    let last = run.next().filter(|it| matches!(it.class, Class::Other | Class::ConditionalJump))?;
    let first = run.take_while(|it| it.class != Class::Call).last().unwrap_or(last).address;
    let is_entered = first == function.code.start
        || sites.body.targets.range(first..=last.address).next().is_some();
    is_entered.then(|| Exit { kind: ExitKind::FallThrough, instruction: last.clone() })
}
