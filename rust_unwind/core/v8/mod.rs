// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where the code that V8 generates has no frame.
//!
//! Everywhere else it keeps a frame pointer. Its frames are full of stale return addresses, so a
//! search for those would doubt nearly every one.

pub mod arm64;
pub mod x86_64;

use super::address::Address;
use super::arch::Architecture;
use super::rule::{Base, Recovery, Register, Rule};
use super::step::Memory;

/// Where the return address is, while FP is the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReturnAddress {
    /// This many bytes above SP.
    Stack(i16),
    /// In a register. The caller's SP is then only known to be no lower than this one.
    Popped(Register),
}

impl ReturnAddress {
    /// Where it is at `pc`, unless the function has its frame there.
    #[inline(always)]
    pub fn at(architecture: Architecture, pc: Address, memory: &impl Memory) -> Option<Self> {
        match architecture {
            Architecture::Arm64 => arm64::return_address(pc, memory),
            _ => x86_64::return_address(pc, memory),
        }
    }

    /// The rule that it stands for.
    pub fn rule(self, architecture: Architecture) -> Rule {
        let convention = architecture.convention();
        let (size, ra) = match self {
            Self::Stack(offset) => {
                (i32::from(offset).wrapping_add(8), Recovery::Saved(Base::Cfa, -8))
            }
            Self::Popped(register) if Some(register.0) == convention.link => {
                (0, Recovery::Retained)
            }
            Self::Popped(register) => (0, Recovery::Value(Base::Register(register), 0)),
        };
        let cfa = Recovery::Value(Base::Register(Register(convention.sp)), size);
        Rule { cfa, ra, fp: Recovery::Retained, ..Rule::OUTERMOST }
    }
}
