// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs FDEs for the four values that decide an SFrame row.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{CallFrameInstruction as Instruction, RegisterRule, UnwindExpression};
use runwind_core::rule::{Base, Recovery, Register, Rule};
use runwind_core::sframe::Dialect;

use super::expression::{reduce, Reduced};
use super::HoleReason;
use crate::arch::Arch;
use crate::cfi::{self, next_position, usual_instruction, Cfi, Change, Cie, Fde};
use crate::encode::EncodeError;
use crate::quirks;

/// The places of RA, FP and SP in [`Columns::rules`].
const RA: usize = 0;
const FP: usize = 1;
const SP: usize = 2;

/// What holds for a run of instructions.
pub(super) enum Row {
    Rule(Rule),
    /// The rule at `pc` is the one at index `pc % len`.
    Repeating(Vec<Rule>),
    Hole(HoleReason),
}

/// Takes some code, its row, and whether that is the last row but for the CFA's offset.
pub(super) trait Emit: FnMut(Range<u64>, &Row, bool) -> Result<(), EncodeError> {}

impl<F: FnMut(Range<u64>, &Row, bool) -> Result<(), EncodeError>> Emit for F {}

type State = cfi::State<Columns>;

#[derive(Clone, Copy)]
struct Columns {
    /// `None` is a rule that SFrame has no form for.
    rules: [Option<Recovery>; 3],
    /// The function has saved the first of [`quirks::exception_registers`].
    installs_handler: bool,
}

impl Default for Columns {
    fn default() -> Self {
        Self { rules: [Some(Recovery::Retained); 3], installs_handler: false }
    }
}

/// Runs the FDEs of one section.
pub(super) struct Interpreter<'a> {
    arch: &'a Arch,
    dialect: Dialect,
    /// The state that each CIE sets up, by its offset. A malformed one has none.
    initial_states: BTreeMap<usize, Option<State>>,
    remembered: Vec<State>,
}

impl<'a> Interpreter<'a> {
    pub(super) fn new(arch: &'a Arch, dialect: Dialect) -> Self {
        Self { arch, dialect, initial_states: BTreeMap::new(), remembered: Vec::new() }
    }

    /// Passes the rows of `fde` to `emit`, in order and without gaps. The last has no end.
    pub(super) fn run(
        &mut self,
        cfi: &Cfi,
        fde: &Fde,
        mut emit: impl Emit,
    ) -> Result<(), EncodeError> {
        let cie = &*fde.cie;
        let exception_registers = quirks::exception_registers(self.arch.architecture);
        let mut machine = Machine {
            arch: self.arch,
            exception_register: exception_registers.first().copied(),
            dialect: self.dialect,
            cfi,
            cie,
            initial: Columns::default().rules,
            state: State::default(),
            remembered: &mut self.remembered,
            row: Row::Hole(HoleReason::Malformed),
            only_offset_changed: false,
            position: fde.start,
        };
        let initial = self.initial_states.entry(cie.offset()).or_insert_with(|| machine.run_cie());
        if let Some(initial) = initial {
            (machine.initial, machine.state) = (initial.columns.rules, *initial);
            machine.remembered.clear();
            if machine.run_fde(fde, &mut emit)? {
                return machine.advance(u64::MAX, &mut emit);
            }
        }
        emit(machine.position..u64::MAX, &Row::Hole(HoleReason::Malformed), false)
    }
}

struct Machine<'a, 'data> {
    arch: &'a Arch,
    exception_register: Option<u16>,
    dialect: Dialect,
    cfi: &'a Cfi<'data>,
    cie: &'a Cie<'a>,
    /// The columns as the CIE leaves them.
    initial: [Option<Recovery>; 3],
    state: State,
    remembered: &'a mut Vec<State>,
    /// The address that the state holds from.
    position: u64,
    /// The last row that was asked for.
    row: Row,
    /// Since then nothing has changed but the CFA's offset, and no other rule depends on that.
    only_offset_changed: bool,
}

impl Machine<'_, '_> {
    /// Runs the instructions of `fde`. Returns whether all were valid.
    #[inline(always)]
    fn run_fde(&mut self, fde: &Fde, emit: &mut impl Emit) -> Result<bool, EncodeError> {
        let mut done = 0;
        if let Some(mut bytes) = fde.instructions {
            let endian = self.cfi.endian();
            while let Some((instruction, rest)) = usual_instruction(bytes, endian, self.arch.vendor)
            {
                if !self.step(&instruction, emit)? {
                    return Ok(false);
                }
                (bytes, done) = (rest, done + 1);
            }
            if bytes.is_empty() {
                return Ok(true);
            }
        }
        self.run_rest(fde, done, emit)
    }

    /// Runs the instructions of `fde` after the first `done`, which need not be usual ones.
    #[inline(never)]
    fn run_rest(
        &mut self,
        fde: &Fde,
        done: usize,
        emit: &mut impl Emit,
    ) -> Result<bool, EncodeError> {
        let Some(instructions) = self.cfi.instructions(fde) else { return Ok(false) };
        for instruction in instructions.skip(done) {
            match instruction {
                Ok(instruction) if self.step(&instruction, emit)? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Runs one of an FDE's instructions. Returns whether it was valid.
    #[inline(always)]
    fn step(
        &mut self,
        instruction: &Instruction<usize>,
        emit: &mut impl Emit,
    ) -> Result<bool, EncodeError> {
        match next_position(instruction, self.cie, self.position) {
            Some(end) => self.advance(end, emit).map(|()| true),
            None => Ok(self.execute(instruction).is_some()),
        }
    }

    #[inline(always)]
    fn advance(&mut self, end: u64, emit: &mut impl Emit) -> Result<(), EncodeError> {
        let code = std::mem::replace(&mut self.position, end)..end;
        if code.is_empty() {
            return Ok(());
        }
        let like_last = self.update_row();
        emit(code, &self.row, like_last)
    }

    fn run_cie(&mut self) -> Option<State> {
        self.remembered.clear();
        let mut instructions = self.cfi.initial_instructions(self.cie);
        while let Some(instruction) = instructions.next().ok()? {
            self.execute(&instruction)?;
        }
        Some(self.state)
    }

    /// Changes the state. Returns `None` if `instruction` is not valid here.
    #[inline(always)]
    fn execute(&mut self, instruction: &Instruction<usize>) -> Option<()> {
        match self.state.execute(instruction, self.cie, self.remembered)? {
            Change::CfaOffset => {}
            Change::Any => self.only_offset_changed = false,
            Change::Set(register, rule) => {
                if Some(register.0) == self.exception_register
                    && matches!(self.recovery(&rule), Some(Recovery::Saved(Base::Cfa, _)))
                {
                    self.state.columns.installs_handler = true;
                    self.only_offset_changed = false;
                }
                if let Some(column) = self.column(register) {
                    self.set(column, self.recovery(&rule));
                }
            }
            Change::Restore(register) => {
                if let Some(column) = self.column(register) {
                    self.set(column, self.initial[column]);
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn column(&self, register: gimli::Register) -> Option<usize> {
        match register.0 {
            _ if register == self.cie.return_address_register() => Some(RA),
            number if number == self.arch.convention.fp => Some(FP),
            number if number == self.arch.convention.sp => Some(SP),
            _ => None,
        }
    }

    #[inline(always)]
    fn set(&mut self, column: usize, recovery: Option<Recovery>) {
        self.state.columns.rules[column] = recovery;
        self.only_offset_changed = false;
    }

    /// `rule` in the form that a table has, if there is one.
    #[inline(always)]
    fn recovery(&self, rule: &RegisterRule<usize>) -> Option<Recovery> {
        match *rule {
            RegisterRule::Undefined => Some(Recovery::Undefined),
            RegisterRule::SameValue => Some(Recovery::Retained),
            RegisterRule::Offset(slot) => Some(Recovery::Saved(Base::Cfa, slot.try_into().ok()?)),
            RegisterRule::ValOffset(offset) => {
                Some(Recovery::Value(Base::Cfa, offset.try_into().ok()?))
            }
            RegisterRule::Register(other) => self.register_plus(Register(other.0), 0),
            RegisterRule::Expression(place) => match self.register_expression(place)? {
                Recovery::Value(base, offset) => Some(Recovery::Saved(base, offset)),
                _ => None,
            },
            RegisterRule::ValExpression(place) => self.register_expression(place),
            RegisterRule::Architectural | RegisterRule::Constant(_) => None,
        }
    }

    fn register_plus(&self, register: Register, offset: i64) -> Option<Recovery> {
        let recovery = Recovery::Value(Base::Register(register), offset.try_into().ok()?);
        (register.0 < self.arch.register_count).then_some(recovery)
    }

    fn register_expression(&self, place: UnwindExpression<usize>) -> Option<Recovery> {
        let reduced = reduce(self.cfi.expression(place)?, Some(Base::Cfa), 0, self.arch)?;
        (reduced.period == 1).then_some(reduced.value)
    }

    #[inline(always)]
    fn cfa_at(&self, pc: u64) -> Option<Reduced> {
        if let Some(place) = self.state.cfa_expression {
            return reduce(self.cfi.expression(place)?, None, pc, self.arch);
        }
        let value =
            self.register_plus(Register(self.state.cfa_register?), self.state.cfa_offset)?;
        Some(Reduced { value, period: 1 })
    }

    /// Brings the row up to date. Returns whether that changed no more than the CFA's offset.
    #[inline(always)]
    fn update_row(&mut self) -> bool {
        match (&mut self.row, i32::try_from(self.state.cfa_offset)) {
            (Row::Rule(Rule { cfa: Recovery::Value(_, offset), .. }), Ok(new))
                if self.only_offset_changed =>
            {
                *offset = new;
                true
            }
            _ => {
                self.replace_row();
                false
            }
        }
    }

    fn replace_row(&mut self) {
        self.row = self.translate();
        let is_plain = |rule: &_| matches!(rule, Some(Recovery::Retained | Recovery::Saved(..)));
        self.only_offset_changed =
            self.state.cfa_expression.is_none() && self.state.columns.rules.iter().all(is_plain);
    }

    #[inline]
    fn translate(&self) -> Row {
        if self.state.columns.rules[RA] == Some(Recovery::Undefined) {
            return Row::Rule(Rule::OUTERMOST);
        }
        let row = match self.cfa_at(0) {
            None => Err(HoleReason::Cfa),
            Some(Reduced { value, period: 1 }) => self.rule(value).map(Row::Rule),
            Some(Reduced { period, .. }) => (0..period.into())
                .map(|pc| self.rule(self.cfa_at(pc).ok_or(HoleReason::Cfa)?.value))
                .collect::<Result<_, _>>()
                .map(Row::Repeating),
        };
        row.unwrap_or_else(Row::Hole)
    }

    #[inline(always)]
    fn rule(&self, cfa: Recovery) -> Result<Rule, HoleReason> {
        let (columns, convention) = (&self.state.columns.rules, self.arch.convention);
        if matches!(cfa, Recovery::Indirect(_)) && self.dialect == Dialect::Standard {
            return Err(HoleReason::Cfa);
        }
        if !columns[SP].is_some_and(|sp| self.follows_from_cfa(sp, cfa)) {
            return Err(HoleReason::StackPointer);
        }
        if self.is_misleading(cfa) {
            return Err(HoleReason::Misleading);
        }
        let ra_column = Register(self.cie.return_address_register().0);
        let ra = match columns[RA] {
            Some(Recovery::Retained) => self.register_plus(ra_column, 0),
            other => other,
        };
        let ra = simplify(ra, convention.link, cfa).ok_or(HoleReason::ReturnAddress)?;
        let fp = simplify(columns[FP], Some(convention.fp), cfa);
        let fp = fp.filter(|_| ra_column.0 != convention.fp).ok_or(HoleReason::FramePointer)?;
        let (ra_signed, signal) = (self.state.ra_signed, self.cie.is_signal_trampoline());
        Ok(Rule { cfa, ra, fp, ra_signed, signal })
    }

    /// Whether the row whose CFA is `cfa` shows one of the [`quirks`].
    #[inline(always)]
    fn is_misleading(&self, cfa: Recovery) -> bool {
        let Arch { architecture, convention, .. } = *self.arch;
        let Columns { rules, installs_handler } = &self.state.columns;
        let cfa_base = match cfa {
            Recovery::Value(Base::Register(base), _) | Recovery::Saved(Base::Register(base), _) => {
                Some(base.0)
            }
            _ => None,
        };
        *installs_handler
            || matches!(cfa, Recovery::Value(Base::Register(base), _)
                if quirks::cfa_is_jump_buffer(architecture, base.0))
            || matches!(rules[RA], Some(Recovery::Saved(Base::Cfa, slot))
                if quirks::cfa_omits_plt_push(architecture, slot.into()))
            || matches!(rules[FP], Some(Recovery::Saved(Base::Register(base), _))
                if quirks::fp_slot_is_stale(convention.fp, base.0, cfa_base))
    }

    /// Whether the rule `sp` gives the stack pointer that a walk computes from `cfa`.
    #[inline]
    fn follows_from_cfa(&self, sp: Recovery, cfa: Recovery) -> bool {
        let sp_off = self.arch.convention.sp_off;
        // Where the CFA is not the caller's SP, ordinary prologues save that too.
        let in_prologue = sp_off != 0 && !self.cie.is_signal_trampoline();
        match (sp, cfa) {
            (Recovery::Retained, _) => true,
            (Recovery::Value(Base::Cfa, offset), _) => offset == sp_off,
            (Recovery::Saved(Base::Cfa, _) | Recovery::Value(_, 0), _) if in_prologue => true,
            (Recovery::Value(..), Recovery::Value(base, offset)) => {
                offset.checked_add(sp_off).is_some_and(|offset| sp == Recovery::Value(base, offset))
            }
            _ => sp == cfa && sp_off == 0,
        }
    }
}

/// `recovery` in the form that SFrame stores, for a value that otherwise stays in `home`.
#[inline]
fn simplify(recovery: Option<Recovery>, home: Option<u16>, cfa: Recovery) -> Option<Recovery> {
    match (recovery?, cfa) {
        (Recovery::Value(Base::Register(base), 0), _) if Some(base.0) == home => {
            Some(Recovery::Retained)
        }
        (Recovery::Value(Base::Cfa, more), Recovery::Value(base, offset)) => {
            Some(Recovery::Value(base, offset.checked_add(more)?))
        }
        (Recovery::Value(Base::Cfa, _) | Recovery::Undefined | Recovery::Indirect(_), _) => None,
        (other, _) => Some(other),
    }
}
