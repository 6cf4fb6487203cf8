// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rules from Go's function table.
//!
//! Go's own `.debug_frame` is made from the same frame sizes. But it marks no outermost frame,
//! restores no frame pointer and ignores the switches of stack, and stripping removes it. No
//! SFrame rule crosses those switches, so an extended table has [`GoRegister`]s for them.

use std::ops::Range;

use runwind_core::goroutine::GoRegister;
use runwind_core::rule::{Base, Indirect, Recovery, Register, Rule};
use runwind_core::sframe::Dialect;
use runwind_instructions::{Class, Effect, Image, Instruction, Mode};

use super::interpreter::Row;
use super::writer::Writer;
use super::HoleReason;
use crate::arch::Arch;
use crate::encode::EncodeError;
use crate::{Elf, GoFrameKind, GoFunction, GoSwitch, GoTable};

/// The functions that call the vDSO on the system stack, and leave FP alone meanwhile.
const VDSO_CALLERS: [&[u8]; 4] =
    [b"runtime.nanotime1", b"runtime.walltime", b"runtime.vgetrandom1", b"time.now"];

/// Some code, and its rule unless it is a hole.
type Run = (Range<u64>, Option<Rule>);

/// Writes the rules of `table`, and returns how many bytes of code they and their holes cover.
pub(super) fn write(
    (elf, table): (&Elf, &GoTable),
    arch: &Arch,
    dialect: Dialect,
    writer: &mut Writer,
) -> Result<u64, EncodeError> {
    let mut described_bytes = 0;
    for function in table.functions() {
        let prologue_size = function.prologue_size();
        for (code, rule) in (Frames { elf, arch, function, prologue_size }).runs() {
            described_bytes += code.end - code.start;
            let fits =
                |rule: &Rule| dialect == Dialect::Extended || GoRegister::of(rule.cfa).is_none();
            let row = rule.filter(fits).map_or(Row::Hole(HoleReason::Misleading), Row::Rule);
            writer.row(code, &row, false)?;
        }
        writer.end_function()?;
    }
    Ok(described_bytes)
}

/// The frames of one function.
struct Frames<'a> {
    elf: &'a Elf,
    arch: &'a Arch,
    function: GoFunction<'a>,
    prologue_size: u32,
}

impl Frames<'_> {
    fn runs(&self) -> Vec<Run> {
        let (function, kind) = (&self.function, self.function.frame_kind());
        let rule = |size| match kind {
            GoFrameKind::Ordinary if function.preempts() => {
                self.sized(GoRegister::Idle.register(), size)
            }
            GoFrameKind::Ordinary => self.sized(Register(self.arch.convention.sp), size),
            GoFrameKind::Outermost => Some(Rule::OUTERMOST),
            _ => None,
        };
        match kind {
            GoFrameKind::Switch(switch) if switch != GoSwitch::Cgocallback => self.switching_runs(),
            GoFrameKind::WritesSp if VDSO_CALLERS.contains(&function.name) => self.switching_runs(),
            _ => function.frame_sizes().map(|(code, size)| (code, rule(size))).collect(),
        }
    }

    /// The rule of a frame of `size` bytes that starts at `base`.
    fn sized(&self, base: Register, size: u32) -> Option<Rule> {
        let convention = self.arch.convention;
        let offset = i32::try_from(size).ok()?.checked_add(convention.entry_cfa())?;
        let mut rule =
            Rule { cfa: Recovery::Value(Base::Register(base), offset), ..self.arch.entry_rule() };
        if size != 0 {
            let slot = self.return_address_slot(size);
            rule.ra = Recovery::Saved(Base::Cfa, slot);
            if self.arch.go_keeps_fp {
                rule.fp = Recovery::Saved(Base::Cfa, slot.checked_sub(8)?);
            }
        }
        Some(rule)
    }

    /// From the CFA to the return address. A prologue stores a link register at the new SP.
    fn return_address_slot(&self, size: u32) -> i32 {
        match self.arch.convention.link {
            Some(_) => {
                self.arch.convention.sp_off.saturating_sub_unsigned(size.min(self.prologue_size))
            }
            None => -8,
        }
    }

    /// Such a function has ordinary frames up to the first instruction that gives it another SP.
    fn switching_runs(&self) -> Vec<Run> {
        let (convention, function) = (self.arch.convention, &self.function);
        let mut image = Image::default();
        image.add(function.code.start, function.switch_code(self.elf));
        let instructions =
            image.instructions(Mode::of(self.arch.architecture), function.code.start);
        let (mut runs, mut stage, mut has_set_fp, mut has_called) =
            (Vec::new(), Stage::Before, false, false);
        for instruction in instructions.map_while(Result::ok) {
            let Some(size) = function.frame_size(instruction.address) else { break };
            let mut code = instruction.address..instruction.end();
            let rule = match stage {
                Stage::Before if has_called && size == 0 && convention.link.is_some() => None,
                Stage::Before => self.sized(Register(convention.sp), size),
                Stage::After { home_size } => {
                    self.switched(&instruction, size, home_size, has_set_fp)
                }
                Stage::Unknown => None,
            };
            if rule.is_some_and(|rule| matches!(rule.cfa, Recovery::Indirect(_))) {
                // A caller is looked up at the last byte of its call.
                runs.push((code.start..code.end - 1, None));
                code.start = code.end - 1;
            }
            runs.push((code, rule));
            has_called |= instruction.calls_function();
            if instruction.writes(convention.fp) {
                has_set_fp = stage == Stage::Before;
            }
            if stage == Stage::Before {
                stage = Stage::following(&instruction, convention.sp, size);
            }
        }
        runs
    }

    /// The rule at an `instruction` that comes after the switch, where the table says `size`.
    fn switched(
        &self,
        instruction: &Instruction,
        size: u32,
        home_size: u32,
        has_set_fp: bool,
    ) -> Option<Rule> {
        match self.function.frame_kind() {
            GoFrameKind::Switch(GoSwitch::Mcall) => Some(Rule::OUTERMOST),
            GoFrameKind::Switch(GoSwitch::Systemstack) => {
                self.sized(GoRegister::Goroutine.register(), size)
            }
            GoFrameKind::Switch(GoSwitch::Morestack) => {
                self.sized(GoRegister::Resumed.register(), 0)
            }
            GoFrameKind::Switch(GoSwitch::Asmcgocall) if instruction.calls_function() => {
                let call = self.function.cgo_call(self.elf)?;
                let base = if call.depth_slot < call.goroutine_slot {
                    GoRegister::CgoDepthFirst.register()
                } else {
                    GoRegister::CgoDepthLast.register()
                };
                let rule = self.sized(base, home_size)?;
                let Recovery::Value(_, addend) = rule.cfa else { return None };
                let slot = Indirect { base, index: None, offset: call.depth_slot as i32, addend };
                Some(Rule { cfa: Recovery::Indirect(slot), ..rule })
            }
            GoFrameKind::WritesSp if has_set_fp => {
                let base = GoRegister::Chained.register();
                let rule = self.sized(base, home_size)?;
                let Recovery::Saved(_, slot) = rule.fp else { return None };
                Some(Rule {
                    cfa: Recovery::Value(Base::Register(base), slot.checked_neg()?),
                    ..rule
                })
            }
            _ => None,
        }
    }
}

/// How far a function has come with its switch of stacks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Before,
    /// It has left a frame of this size behind.
    After {
        home_size: u32,
    },
    /// It has changed SP in a way that is not understood.
    Unknown,
}

impl Stage {
    /// The stage after `instruction`, which runs before the switch, in a frame of `size` bytes.
    fn following(instruction: &Instruction, sp: u16, size: u32) -> Self {
        match instruction.effects.iter().find(|effect| effect.written() == Some(sp)) {
            _ if instruction.class == Class::Call => Self::Before,
            None => Self::Before,
            Some(&Effect::Set(_, (base, _))) if base == sp => Self::Before,
            Some(Effect::Set(..) | Effect::Load(..)) => Self::After { home_size: size },
            Some(_) => Self::Unknown,
        }
    }
}
