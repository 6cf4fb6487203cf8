// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How to get from a frame to its caller. Every source of unwind data is put in this form.

use std::sync::Arc;

use crate::arch::Arch;
use crate::expression::Expression;
use crate::registers::Registers;
use crate::snapshot::Snapshot;
use crate::trace::End;

/// A register, by its DWARF number.
pub type Register = u16;

/// A number, in terms of one frame's registers and of memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    Constant(u64),
    /// `cfa + offset`
    Cfa(i64),
    /// `register + offset`
    Register(Register, i64),
    /// `*address + offset`
    Load(Arc<Value>, i64),
    /// Whatever the instruction at an address computed, plus an offset.
    Computed(u64, i64),
    Expression(Arc<Expression>),
}

impl Value {
    /// The word at this address.
    pub fn load(self) -> Self {
        match self {
            Self::Unknown => Self::Unknown,
            address => Self::Load(Arc::new(address), 0),
        }
    }

    /// This value, `amount` higher.
    pub fn plus(&self, amount: i64) -> Self {
        let add = |offset: &i64| offset.wrapping_add(amount);
        match self {
            Self::Constant(value) => Self::Constant(value.wrapping_add_signed(amount)),
            Self::Cfa(offset) => Self::Cfa(add(offset)),
            Self::Register(register, offset) => Self::Register(*register, add(offset)),
            Self::Load(address, offset) => Self::Load(address.clone(), add(offset)),
            Self::Computed(origin, offset) => Self::Computed(*origin, add(offset)),
            Self::Unknown | Self::Expression(_) => Self::Unknown,
        }
    }

    /// How far this value is above `other`, if that is the same whatever the registers hold.
    pub fn above(&self, other: &Self) -> Option<i64> {
        let (high, low) = match (self, other) {
            (Self::Register(a, high), Self::Register(b, low)) if a == b => (high, low),
            (Self::Load(a, high), Self::Load(b, low)) if a == b => (high, low),
            (Self::Computed(a, high), Self::Computed(b, low)) if a == b => (high, low),
            _ => return None,
        };
        high.checked_sub(*low)
    }
}

/// The rule for one instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The canonical frame address. It gives the caller's SP, unless `saved` has that too.
    pub cfa: Value,
    /// The return address. It is unknown in an outermost frame.
    pub ra: Value,
    /// The caller's registers, where this frame has changed them.
    pub saved: Vec<(Register, Value)>,
    /// The caller was interrupted, rather than making a call.
    pub interrupts: bool,
    /// The caller's stack may be anywhere.
    pub switches_stack: bool,
}

impl Rule {
    pub const OUTERMOST: Self = Self::new(Value::Unknown, Value::Unknown);

    pub const fn new(cfa: Value, ra: Value) -> Self {
        Self { cfa, ra, saved: Vec::new(), interrupts: false, switches_stack: false }
    }

    pub fn is_outermost(&self) -> bool {
        matches!(self.ra, Value::Unknown)
    }

    /// The caller of the frame in `scope`.
    pub fn apply(&self, scope: Scope) -> Result<Registers, End> {
        if self.is_outermost() {
            return Err(End::Outermost);
        }
        let Scope { arch, frame, .. } = scope;
        let cfa = scope.evaluate(&self.cfa, None)?;
        let sp = match self.saved.iter().find(|(register, _)| *register == arch.sp) {
            Some((_, value)) => scope.evaluate(value, Some(cfa))?,
            None => cfa.wrapping_add_signed(arch.sp_off),
        };
        if !self.switches_stack && (sp < frame.sp || (sp == frame.sp && !frame.interrupted)) {
            return Err(End::WrongDirection);
        }
        if !self.interrupts && sp & u64::from(arch.word - 1) != 0 {
            return Err(End::MisalignedStack);
        }
        let pc = scope.evaluate(&self.ra, Some(cfa))?;
        let mut caller = frame.caller(arch, pc, sp, self.interrupts);
        for (register, value) in &self.saved {
            // A register that is lost matters only once a rule needs it.
            let value = scope.evaluate(value, Some(cfa)).ok();
            if Some(*register) == arch.vector_granules {
                caller.vector_granules = value;
            }
            caller.set(*register, value);
        }
        Ok(caller)
    }
}

/// The frame and the memory that values are computed from.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub arch: &'a Arch,
    pub frame: &'a Registers,
    pub snapshot: &'a Snapshot<'a>,
}

impl Scope<'_> {
    fn evaluate(&self, value: &Value, cfa: Option<u64>) -> Result<u64, End> {
        let (base, offset) = match value {
            Value::Unknown | Value::Computed(..) => return Err(End::UnknownRegister),
            Value::Constant(value) => (*value, 0),
            Value::Cfa(offset) => (cfa.ok_or(End::BadTable)?, *offset),
            Value::Register(register, offset) => (self.frame.get(self.arch, *register)?, *offset),
            Value::Load(address, offset) => {
                (self.snapshot.number(self.evaluate(address, cfa)?, self.arch.word)?, *offset)
            }
            Value::Expression(expression) => (expression.evaluate(self, cfa)?, 0),
        };
        Ok(self.arch.wrap(base.wrapping_add_signed(offset)))
    }
}
