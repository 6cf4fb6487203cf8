// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Applies a rule to a frame.

use gimli::{Encoding, EndianSlice, EvaluationResult, Format, Location, Piece, RunTimeEndian};
use runwind_core::address::CodeAddress;

use crate::arch::Arch;
use crate::registers::Registers;
use crate::rule::{Rule, Value};
use crate::snapshot::Snapshot;
use crate::End;

/// The most operations that an expression may run. It can loop.
const OPERATION_LIMIT: u32 = 1000;

/// The frame and the memory that values are computed from.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub arch: &'a Arch,
    pub frame: &'a Registers,
    pub snapshot: &'a Snapshot<'a>,
}

impl Scope<'_> {
    /// The caller that `rule` gives.
    #[inline(always)]
    pub fn caller(&self, rule: &Rule) -> Result<Registers, End> {
        if rule.is_outermost() {
            return Err(End::Outermost);
        }
        let Self { arch, frame, .. } = *self;
        let cfa = self.evaluate(&rule.cfa, None)?;
        let sp = match rule.saved(arch.sp) {
            Some(value) => self.evaluate(value, Some(cfa))?,
            None => cfa.wrapping_add_signed(arch.sp_off()),
        };
        if !rule.switches_stack && (sp < frame.sp || (sp == frame.sp && !frame.pc.is_instruction()))
        {
            return Err(End::WrongDirection);
        }
        if !rule.interrupts && sp & u64::from(arch.word - 1) != 0 {
            return Err(End::MisalignedStack);
        }
        let pc = self.evaluate(&rule.ra, Some(cfa))?;
        let mut caller = frame.caller(arch, CodeAddress::new(pc, rule.interrupts), sp);
        for (register, value) in &rule.saved {
            // A register that is lost matters only once a rule needs it.
            let value = self.evaluate(value, Some(cfa)).ok();
            if Some(*register) == arch.vector_granules {
                caller.vector_granules = value;
            }
            caller.set(*register, value);
        }
        Ok(caller)
    }

    fn evaluate(&self, value: &Value, cfa: Option<u64>) -> Result<u64, End> {
        let (base, offset) = match value {
            Value::Unknown | Value::Computed(..) => return Err(End::UnknownRegister),
            Value::Constant(value) => (*value, 0),
            Value::Cfa(offset) => (cfa.ok_or(End::BadTable)?, *offset),
            Value::Register(register, offset) => (self.frame.get(self.arch, *register)?, *offset),
            Value::Load(address, offset) => {
                (self.snapshot.number(self.evaluate(address, cfa)?, self.arch.word)?, *offset)
            }
            Value::Expression(expression) => (self.expression(expression, cfa)?, 0),
        };
        Ok(self.arch.wrap(base.wrapping_add_signed(offset)))
    }

    /// The expression for a register starts with `cfa` on the stack; that for the CFA, empty.
    fn expression(&self, bytes: &[u8], cfa: Option<u64>) -> Result<u64, End> {
        let endian =
            if self.arch.is_big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
        let encoding =
            Encoding { address_size: self.arch.word, format: Format::Dwarf32, version: 4 };
        let mut evaluation =
            gimli::Expression(EndianSlice::new(bytes, endian)).evaluation(encoding);
        evaluation.set_max_iterations(OPERATION_LIMIT);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut progress = evaluation.evaluate();
        loop {
            progress = match progress.map_err(|_| End::BadTable)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    let value = self.snapshot.number(self.arch.wrap(address), size)?;
                    evaluation.resume_with_memory(gimli::Value::Generic(value))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    let value = self.frame.get(self.arch, register.0)?;
                    evaluation.resume_with_register(gimli::Value::Generic(value))
                }
                _ => return Err(End::BadTable),
            };
        }
        match evaluation.as_result() {
            [Piece { location: Location::Address { address }, .. }] => Ok(*address),
            _ => Err(End::BadTable),
        }
    }
}
