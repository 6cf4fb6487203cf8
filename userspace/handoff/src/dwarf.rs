// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rules from `.eh_frame` and `.debug_frame`.

use gimli::{RegisterRule, UnwindExpression};
use runwind_elf::cfi::{Columns, Index, Row};
use runwind_elf::quirks;

use crate::arch::Arch;
use crate::rule::{Register, Rule, Value};
use crate::End;

/// The rule that the section of `index` has for the instruction at `address`.
pub fn rule(arch: &Arch, index: &Index, address: u64) -> Result<Rule, End> {
    if index.gap(address).is_some() {
        return Err(End::NoUnwindData);
    }
    let row = index.row(address, |_| false).ok_or(End::BadTable)?;
    let rule = Translator { arch, index, address, row }.rule().ok_or(End::BadTable)?;
    match rule.cfa {
        Value::Register(base, _) if quirks::cfa_is_jump_buffer(arch.architecture, base) => {
            Err(End::NoUnwindData)
        }
        _ => Ok(rule),
    }
}

/// Makes a rule of the `row` for `address`. Its methods give `None` if that is malformed.
struct Translator<'a> {
    arch: &'a Arch,
    index: &'a Index,
    address: u64,
    row: Row,
}

impl Translator<'_> {
    fn rule(&self) -> Option<Rule> {
        let (arch, Row { state, ra_column, is_signal }) = (self.arch, &self.row);
        let cfa = match state.cfa_expression {
            Some(place) => self.expression(place)?,
            None => Value::Register(state.cfa_register?, state.cfa_offset),
        };
        // Only an explicit "undefined" marks an outermost frame. No rule at all is an omission,
        // unless a call leaves the return address in a register.
        let ra = state.columns.get(ra_column).or(arch.link.map(|_| &RegisterRule::SameValue))?;
        let mut rule = Rule::new(cfa, self.value(*ra_column, ra)?);
        for (&register, recovery) in &state.columns {
            let is_tracked = register < arch.pc || Some(register) == arch.vector_granules;
            if is_tracked && register != *ra_column {
                rule.saved.push((register, self.value(register, recovery)?));
            }
        }
        rule.interrupts = *is_signal;
        // Where the CFA is not the caller's SP, ordinary prologues save that too.
        let restores_sp = rule.saved(arch.sp).is_some();
        rule.switches_stack = rule.interrupts || (restores_sp && arch.sp_off == 0);
        if let Value::Register(base, _) = rule.cfa {
            rule.switches_stack |= quirks::cfa_may_be_on_fibre(arch.architecture, base);
        }
        if let (&RegisterRule::Offset(slot), false) = (ra, restores_sp) {
            if quirks::cfa_omits_plt_push(arch.architecture, slot) {
                rule.saved.push((arch.sp, Value::Cfa(slot.saturating_add(8))));
            }
        }
        Some(rule)
    }

    fn value(&self, register: Register, rule: &RegisterRule<usize>) -> Option<Value> {
        Some(match *rule {
            RegisterRule::Undefined | RegisterRule::Architectural => Value::Unknown,
            RegisterRule::SameValue => Value::Register(register, 0),
            RegisterRule::Offset(slot) if register < self.arch.pc && self.is_popped(slot) => {
                Value::Register(register, 0)
            }
            RegisterRule::Offset(slot) => Value::Cfa(slot).load(),
            RegisterRule::ValOffset(offset) => Value::Cfa(offset),
            RegisterRule::Register(other) => Value::Register(other.0, 0),
            RegisterRule::Expression(slot) => {
                self.moved_slot(register, slot).or_else(|| self.expression(slot))?.load()
            }
            RegisterRule::ValExpression(place) => self.expression(place)?,
            RegisterRule::Constant(value) => Value::Constant(value),
        })
    }

    fn expression(&self, place: UnwindExpression<usize>) -> Option<Value> {
        Some(Value::Expression(self.index.expression(place)?.into()))
    }

    /// Compilers do not always say that an epilogue has popped a register.
    fn is_popped(&self, slot: i64) -> bool {
        let state = &self.row.state;
        state.cfa_expression.is_none()
            && state.cfa_register == Some(self.arch.sp)
            && state.cfa_offset.saturating_add(slot) < -i64::from(self.arch.red_zone)
    }

    /// The address of the `slot` of `register`, if SP has moved on since an SVE frame gave that.
    fn moved_slot(&self, register: Register, slot: UnwindExpression<usize>) -> Option<Value> {
        let now = self.arch.vector_granules.and(self.row.state.cfa_expression)?;
        let gives_slot =
            |columns: &Columns| columns.get(&register) == Some(&RegisterRule::Expression(slot));
        let given = || {
            self.index.expression(self.index.row(self.address, gives_slot)?.state.cfa_expression?)
        };
        let (slot, now) = (self.index.expression(slot)?, self.index.expression(now)?);
        let moved = quirks::moved_sve_slot(slot, now, given)?;
        Some(Value::Expression(moved.into()))
    }
}
