// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs call frame instructions, for the four values that decide an SFrame row.
//!
//! gimli's own table keeps every register and reruns the CIE for each FDE. It also refuses
//! `DW_CFA_def_cfa_register` after an expression, which hand-written assembly relies on.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::{CallFrameInstruction as Instruction, UnwindExpression};
use runwind_core::rule::{Base, Recovery, Register, Rule};
use runwind_core::sframe::Dialect;

use super::expression::{reduce, Reduced};
use super::target::Target;
use super::HoleReason;
use crate::cfi::{usual_instruction, Cfi, Cie, Fde};
use crate::encode::EncodeError;

/// How many states may be remembered at once. Compilers use one.
const REMEMBERED_LIMIT: usize = 1024;
/// The places of RA, FP and SP in [`State::columns`].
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

#[derive(Clone, Copy)]
struct State {
    cfa_register: Option<Register>,
    cfa_offset: i64,
    /// While it is set, the register and offset are dormant.
    cfa_expression: Option<UnwindExpression<usize>>,
    /// `None` is a rule that SFrame has no form for.
    columns: [Option<Recovery>; 3],
    ra_signed: bool,
    /// The function overwrites its saved registers with those of an exception's handler.
    installs_handler: bool,
}

impl State {
    const EMPTY: Self = Self {
        cfa_register: None,
        cfa_offset: 0,
        cfa_expression: None,
        columns: [Some(Recovery::Retained); 3],
        ra_signed: false,
        installs_handler: false,
    };
}

/// Runs the FDEs of one section.
pub(super) struct Interpreter<'a> {
    target: &'a Target,
    dialect: Dialect,
    /// The state that each CIE sets up, by its offset. A malformed one has none.
    initial_states: BTreeMap<usize, Option<State>>,
    remembered: Vec<State>,
}

impl<'a> Interpreter<'a> {
    pub(super) fn new(target: &'a Target, dialect: Dialect) -> Self {
        Self { target, dialect, initial_states: BTreeMap::new(), remembered: Vec::new() }
    }

    /// Passes the rows of `fde` to `emit`, in order and without gaps. The last has no end.
    pub(super) fn run(
        &mut self,
        cfi: &Cfi,
        fde: &Fde,
        mut emit: impl Emit,
    ) -> Result<(), EncodeError> {
        let cie = &*fde.cie;
        let mut machine = Machine {
            target: self.target,
            dialect: self.dialect,
            cfi,
            cie,
            initial: State::EMPTY.columns,
            state: State::EMPTY,
            remembered: &mut self.remembered,
            row: Row::Hole(HoleReason::Malformed),
            only_offset_changed: false,
            position: fde.start,
        };
        let initial = self.initial_states.entry(cie.offset()).or_insert_with(|| machine.run_cie());
        if let Some(initial) = initial {
            (machine.initial, machine.state) = (initial.columns, *initial);
            machine.remembered.clear();
            if machine.run_fde(fde, &mut emit)? {
                return machine.advance(u64::MAX, &mut emit);
            }
        }
        emit(machine.position..u64::MAX, &Row::Hole(HoleReason::Malformed), false)
    }
}

struct Machine<'a, 'data> {
    target: &'a Target,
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
            while let Some((instruction, rest)) = usual_instruction(bytes, endian) {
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
        let end = match *instruction {
            Instruction::AdvanceLoc { delta } => {
                let size = self.cie.code_alignment_factor().saturating_mul(delta.into());
                self.position.saturating_add(size)
            }
            Instruction::SetLoc { address } if address >= self.position => address,
            _ => return Ok(self.execute(instruction).is_some()),
        };
        self.advance(end, emit).map(|()| true)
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
        let factor = self.cie.data_alignment_factor();
        let scaled = |factored: i64| i32::try_from(factored.wrapping_mul(factor)).ok();
        let saved = |factored| Some(Recovery::Saved(Base::Cfa, scaled(factored)?));
        let value = |factored| Some(Recovery::Value(Base::Cfa, scaled(factored)?));
        match *instruction {
            Instruction::DefCfa { register, offset } => self.define_cfa(register, offset as i64),
            Instruction::DefCfaSf { register, factored_offset } => {
                self.define_cfa(register, factored_offset.wrapping_mul(factor));
            }
            Instruction::DefCfaRegister { register } => {
                self.define_cfa(register, self.state.cfa_offset);
            }
            Instruction::DefCfaOffset { offset } => self.state.cfa_offset = offset as i64,
            Instruction::DefCfaOffsetSf { factored_offset } => {
                self.state.cfa_offset = factored_offset.wrapping_mul(factor);
            }
            Instruction::DefCfaExpression { expression } => {
                self.state.cfa_expression = Some(expression);
                self.only_offset_changed = false;
            }
            Instruction::Undefined { register } => self.set(register, Some(Recovery::Undefined)),
            Instruction::SameValue { register } => self.set(register, Some(Recovery::Retained)),
            Instruction::Offset { register, factored_offset } => {
                self.set(register, saved(factored_offset as i64));
            }
            Instruction::OffsetExtendedSf { register, factored_offset } => {
                self.set(register, saved(factored_offset));
            }
            Instruction::ValOffset { register, factored_offset } => {
                self.set(register, value(factored_offset as i64));
            }
            Instruction::ValOffsetSf { register, factored_offset } => {
                self.set(register, value(factored_offset));
            }
            Instruction::Register { dest_register, src_register } => {
                self.set(dest_register, self.register_plus(Register(src_register.0), 0));
            }
            Instruction::Expression { register, expression } => {
                let recovery = match self.register_expression(expression) {
                    Some(Recovery::Value(base, offset)) => Some(Recovery::Saved(base, offset)),
                    _ => None,
                };
                self.set(register, recovery);
            }
            Instruction::ValExpression { register, expression } => {
                self.set(register, self.register_expression(expression));
            }
            Instruction::Restore { register } => {
                if let Some(column) = self.column(register) {
                    self.set(register, self.initial[column]);
                }
            }
            Instruction::RememberState if self.remembered.len() < REMEMBERED_LIMIT => {
                self.remembered.push(self.state);
            }
            Instruction::RestoreState => {
                self.state = self.remembered.pop()?;
                self.only_offset_changed = false;
            }
            Instruction::NegateRaState => {
                self.state.ra_signed ^= true;
                self.only_offset_changed = false;
            }
            Instruction::ArgsSize { .. } | Instruction::Nop => {}
            Instruction::RememberState
            | Instruction::AdvanceLoc { .. }
            | Instruction::SetLoc { .. } => return None,
        }
        Some(())
    }

    fn define_cfa(&mut self, register: gimli::Register, offset: i64) {
        let state = &mut self.state;
        (state.cfa_register, state.cfa_offset) = (Some(Register(register.0)), offset);
        state.cfa_expression = None;
        self.only_offset_changed = false;
    }

    #[inline]
    fn column(&self, register: gimli::Register) -> Option<usize> {
        match Register(register.0) {
            _ if register == self.cie.return_address_register() => Some(RA),
            register if register == self.target.abi.fp() => Some(FP),
            register if register == self.target.abi.sp() => Some(SP),
            _ => None,
        }
    }

    #[inline]
    fn set(&mut self, register: gimli::Register, recovery: Option<Recovery>) {
        // Only a function that ends in __builtin_eh_return saves the register of results.
        if self.target.exception_register == Some(Register(register.0))
            && matches!(recovery, Some(Recovery::Saved(Base::Cfa, _)))
        {
            self.state.installs_handler = true;
            self.only_offset_changed = false;
        }
        if let Some(column) = self.column(register) {
            self.state.columns[column] = recovery;
            self.only_offset_changed = false;
        }
    }

    fn register_plus(&self, register: Register, offset: i64) -> Option<Recovery> {
        let recovery = Recovery::Value(Base::Register(register), offset.try_into().ok()?);
        (register.0 < self.target.register_count).then_some(recovery)
    }

    fn register_expression(&self, place: UnwindExpression<usize>) -> Option<Recovery> {
        let reduced = reduce(self.cfi.expression(place)?, Some(Base::Cfa), 0, self.target)?;
        (reduced.period == 1).then_some(reduced.value)
    }

    #[inline(always)]
    fn cfa_at(&self, pc: u64) -> Option<Reduced> {
        if let Some(place) = self.state.cfa_expression {
            return reduce(self.cfi.expression(place)?, None, pc, self.target);
        }
        let value = self.register_plus(self.state.cfa_register?, self.state.cfa_offset)?;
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
        let is_plain = |it: &_| matches!(it, Some(Recovery::Retained | Recovery::Saved(..)));
        self.only_offset_changed =
            self.state.cfa_expression.is_none() && self.state.columns.iter().all(is_plain);
    }

    #[inline]
    fn translate(&self) -> Row {
        if self.state.columns[RA] == Some(Recovery::Undefined) {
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
        let columns = &self.state.columns;
        if matches!(cfa, Recovery::Indirect(_)) && self.dialect == Dialect::Standard {
            return Err(HoleReason::Cfa);
        }
        if !columns[SP].is_some_and(|sp| self.follows_from_cfa(sp, cfa)) {
            return Err(HoleReason::StackPointer);
        }
        if self.state.installs_handler {
            return Err(HoleReason::Misleading);
        }
        // glibc's lazy binding on arm64 leaves the PLT's push out of its CFA.
        if self.target.link.is_some()
            && matches!(columns[RA], Some(Recovery::Saved(Base::Cfa, 0..)))
        {
            return Err(HoleReason::Misleading);
        }
        // There, its longjmp and setcontext call their argument the CFA.
        let argument = self.target.link.and(self.target.exception_register).map(Base::Register);
        if matches!(cfa, Recovery::Value(base, _) if Some(base) == argument) {
            return Err(HoleReason::Misleading);
        }
        // In a realigned frame's epilogue, gcc goes on finding FP through FP after popping it.
        let own = Base::Register(self.target.abi.fp());
        if matches!(columns[FP], Some(Recovery::Saved(base, _)) if base == own)
            && !matches!(cfa, Recovery::Value(base, _) | Recovery::Saved(base, _) if base == own)
        {
            return Err(HoleReason::Misleading);
        }
        let ra_column = Register(self.cie.return_address_register().0);
        let ra = match columns[RA] {
            Some(Recovery::Retained) => self.register_plus(ra_column, 0),
            other => other,
        };
        let ra = simplify(ra, self.target.link, cfa).ok_or(HoleReason::ReturnAddress)?;
        let fp = simplify(columns[FP], Some(self.target.abi.fp()), cfa);
        let fp =
            fp.filter(|_| ra_column != self.target.abi.fp()).ok_or(HoleReason::FramePointer)?;
        let (ra_signed, signal) = (self.state.ra_signed, self.cie.is_signal_trampoline());
        Ok(Rule { cfa, ra, fp, ra_signed, signal })
    }

    /// Whether the rule `sp` gives the stack pointer that a walk computes from `cfa`.
    #[inline]
    fn follows_from_cfa(&self, sp: Recovery, cfa: Recovery) -> bool {
        let sp_off = self.target.sp_off;
        let in_prologue = self.target.saves_sp && !self.cie.is_signal_trampoline();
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
fn simplify(recovery: Option<Recovery>, home: Option<Register>, cfa: Recovery) -> Option<Recovery> {
    match (recovery?, cfa) {
        (Recovery::Value(Base::Register(it), 0), _) if Some(it) == home => Some(Recovery::Retained),
        (Recovery::Value(Base::Cfa, more), Recovery::Value(base, offset)) => {
            Some(Recovery::Value(base, offset.checked_add(more)?))
        }
        (Recovery::Value(Base::Cfa, _) | Recovery::Undefined | Recovery::Indirect(_), _) => None,
        (other, _) => Some(other),
    }
}
