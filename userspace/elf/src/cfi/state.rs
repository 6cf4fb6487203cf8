// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What each call frame instruction means.
//!
//! gimli's own table keeps every register and reruns the CIE for each FDE. It also refuses
//! `DW_CFA_def_cfa_register` after an expression, which hand-written assembly relies on.

use gimli::{CallFrameInstruction as Instruction, Register, RegisterRule, UnwindExpression};

use super::Cie;

/// How many states may be remembered at once. Compilers use one.
const REMEMBERED_LIMIT: usize = 1024;

/// The rules that the instructions so far have set.
#[derive(Clone, Copy, Default)]
pub struct State<C> {
    /// The CFA is this register plus `cfa_offset`.
    pub cfa_register: Option<u16>,
    /// What is added to `cfa_register`.
    pub cfa_offset: i64,
    /// While the CFA has an expression, its register and offset are dormant.
    pub cfa_expression: Option<UnwindExpression<usize>>,
    /// The return address is signed.
    pub ra_signed: bool,
    /// The rules of the registers that the reader keeps.
    pub columns: C,
}

/// What an instruction has changed, or asks the owner of the columns to change.
pub(crate) enum Change {
    /// At most the CFA's offset has changed.
    CfaOffset,
    /// Anything may have changed.
    Any,
    Set(Register, RegisterRule<usize>),
    /// The register gets the rule that the CIE gave it.
    Restore(Register),
}

/// Where the next row starts, if `instruction` ends the one that starts at `position`.
#[inline(always)]
pub(crate) fn next_position(
    instruction: &Instruction<usize>,
    cie: &Cie,
    position: u64,
) -> Option<u64> {
    match *instruction {
        Instruction::AdvanceLoc { delta } => {
            Some(position.saturating_add(cie.code_alignment_factor().saturating_mul(delta.into())))
        }
        Instruction::SetLoc { address } if address >= position => Some(address),
        _ => None,
    }
}

impl<C: Clone> State<C> {
    /// Runs an instruction that ends no row. Returns `None` if it is not valid here.
    #[inline(always)]
    pub(crate) fn execute(
        &mut self,
        instruction: &Instruction<usize>,
        cie: &Cie,
        remembered: &mut Vec<Self>,
    ) -> Option<Change> {
        use {Change::Set, Instruction::*, RegisterRule as Rule};
        let scaled = |factored: i64| factored.wrapping_mul(cie.data_alignment_factor());
        Some(match *instruction {
            DefCfa { register, offset } => self.define_cfa(register, offset as i64),
            DefCfaSf { register, factored_offset } => {
                self.define_cfa(register, scaled(factored_offset))
            }
            DefCfaRegister { register } => self.define_cfa(register, self.cfa_offset),
            DefCfaOffset { offset } => self.move_cfa(offset as i64),
            DefCfaOffsetSf { factored_offset } => self.move_cfa(scaled(factored_offset)),
            DefCfaExpression { expression } => {
                self.cfa_expression = Some(expression);
                Change::Any
            }
            Undefined { register } => Set(register, Rule::Undefined),
            SameValue { register } => Set(register, Rule::SameValue),
            Offset { register, factored_offset: n } => {
                Set(register, Rule::Offset(scaled(n as i64)))
            }
            OffsetExtendedSf { register, factored_offset: n } => {
                Set(register, Rule::Offset(scaled(n)))
            }
            ValOffset { register, factored_offset: n } => {
                Set(register, Rule::ValOffset(scaled(n as i64)))
            }
            ValOffsetSf { register, factored_offset: n } => {
                Set(register, Rule::ValOffset(scaled(n)))
            }
            Instruction::Register { dest_register, src_register } => {
                Set(dest_register, Rule::Register(src_register))
            }
            Expression { register, expression } => Set(register, Rule::Expression(expression)),
            ValExpression { register, expression } => {
                Set(register, Rule::ValExpression(expression))
            }
            Restore { register } => Change::Restore(register),
            RememberState if remembered.len() < REMEMBERED_LIMIT => {
                remembered.push(self.clone());
                Change::CfaOffset
            }
            RestoreState => {
                *self = remembered.pop()?;
                Change::Any
            }
            NegateRaState => {
                self.ra_signed ^= true;
                Change::Any
            }
            ArgsSize { .. } | Nop => Change::CfaOffset,
            RememberState | AdvanceLoc { .. } | SetLoc { .. } => return None,
        })
    }

    #[inline(always)]
    fn define_cfa(&mut self, register: Register, offset: i64) -> Change {
        (self.cfa_register, self.cfa_offset) = (Some(register.0), offset);
        self.cfa_expression = None;
        Change::Any
    }

    #[inline(always)]
    fn move_cfa(&mut self, offset: i64) -> Change {
        self.cfa_offset = offset;
        Change::CfaOffset
    }
}
