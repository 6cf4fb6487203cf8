// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where a classified instruction leads, in the terms that the searches use.

use runwind_instructions::{self as classifier, Class, Instruction};

use super::LinkAnalyser;
use crate::rule::Register;

/// Where an instruction can go next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Next,
    Branch(Condition, Target),
    Jump(Target),
    Call {
        direct: bool,
    },
    /// With its number, if the instruction holds that.
    SystemCall(Option<u64>),
    Stop,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Address(u64),
    /// The address in this register, which is a return address.
    Return(Register),
    /// The address in this register, which may be another function or a case of a switch.
    Computed(Register),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Zero,
    NotZero,
    Other,
}

impl LinkAnalyser<'_> {
    pub(super) fn flow(&self, instruction: &Instruction) -> Flow {
        let target = instruction.target.and_then(|target| match target {
            classifier::Target::Direct { address, .. } => Some(Target::Address(address)),
            classifier::Target::Computed(operand) => Some(match operand.as_register()? {
                register if register == self.link || instruction.class == Class::Return => {
                    Target::Return(register)
                }
                register => Target::Computed(register),
            }),
            _ => None,
        });
        match (instruction.class, target, instruction.condition) {
            // It only skips its constants.
            (Class::Call, Some(target), _) if instruction.literal.is_some() => Flow::Jump(target),
            (Class::Call, ..) => Flow::Call { direct: !instruction.is_indirect() },
            (Class::SystemCall, ..) => Flow::SystemCall(
                instruction.number.filter(|&number| self.abi.has_immediate_number && number != 0),
            ),
            (_, Some(target), None) => Flow::Jump(target),
            (_, Some(target), Some(condition)) => match condition.tests_zero() {
                Some(true) => Flow::Branch(Condition::Zero, target),
                Some(false) => Flow::Branch(Condition::NotZero, target),
                None => Flow::Branch(Condition::Other, target),
            },
            _ if instruction.falls_through() => Flow::Next,
            _ => Flow::Stop,
        }
    }
}
