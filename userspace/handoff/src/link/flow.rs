// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A classified instruction, in the terms that the searches use.

use runwind_instructions::{self as classifier, Class, Effect, Mode};

use crate::rule::Register;

pub struct Instruction {
    pub size: u64,
    /// They happen at once: each sees the registers as they were before.
    pub effects: Vec<Effect>,
    pub flow: Flow,
}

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

impl Instruction {
    pub fn new(classified: classifier::Instruction, mode: Mode, link: Register) -> Self {
        let flow = flow(&classified, mode, link);
        Self { size: classified.length.into(), effects: classified.effects, flow }
    }
}

fn flow(it: &classifier::Instruction, mode: Mode, link: Register) -> Flow {
    let target = it.target.and_then(|target| match target {
        classifier::Target::Direct { address, .. } => Some(Target::Address(address)),
        classifier::Target::Computed(operand) => Some(match operand.as_register()? {
            register if register == link || it.class == Class::Return => Target::Return(register),
            register => Target::Computed(register),
        }),
        _ => None,
    });
    match (it.class, target, it.condition) {
        // It only skips its constants.
        (Class::Call, Some(target), _) if it.literal.is_some() => Flow::Jump(target),
        (Class::Call, ..) => Flow::Call { direct: !it.is_indirect() },
        (Class::SystemCall, ..) => {
            Flow::SystemCall(it.number.filter(|&number| mode == Mode::S390x && number != 0))
        }
        (_, Some(target), None) => Flow::Jump(target),
        (_, Some(target), Some(condition)) => match condition.tests_zero() {
            Some(true) => Flow::Branch(Condition::Zero, target),
            Some(false) => Flow::Branch(Condition::NotZero, target),
            None => Flow::Branch(Condition::Other, target),
        },
        _ if it.falls_through() => Flow::Next,
        _ => Flow::Stop,
    }
}
