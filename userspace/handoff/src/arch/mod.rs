// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the walk needs to know about an architecture.

mod i386;
mod x86_64;

use runwind_elf::Machine;

use crate::code::Code;
use crate::rule::{Register, Rule, Value};
use crate::snapshot::Architecture;
use crate::x86::Dialect;

/// An architecture's conventions. Registers have its own DWARF numbers.
pub struct Arch {
    pub machine: Machine,
    /// The size of an address, in bytes.
    pub word: u8,
    pub sp: Register,
    pub fp: Register,
    /// The column of the program counter, which follows those of the general registers.
    pub pc: Register,
    /// The registers that a call preserves, without SP.
    pub callee_saved: &'static [Register],
    /// How many bytes below SP a signal leaves alone.
    pub red_zone: i64,
    /// For each general register, its number in a snapshot.
    pub snapshot_numbers: &'static [u8],
    /// The rule at `pc`, if that is in the code that returns from a signal handler.
    pub signal_rule: fn(code: &dyn Code, pc: u64, interrupted: bool) -> Option<Rule>,
    pub dialect: Dialect,
}

impl Arch {
    pub fn of(architecture: Architecture) -> &'static Self {
        match architecture {
            Architecture::X86_64 => &x86_64::X86_64,
            Architecture::I386 => &i386::I386,
        }
    }

    /// Cuts `value` down to an address.
    pub fn wrap(&self, value: u64) -> u64 {
        value & (u64::MAX >> (64 - 8 * self.word))
    }

    /// The rule of a function whose frame ends at `cfa`, and which has saved nothing.
    pub fn plain_rule(&self, cfa: Value) -> Rule {
        Rule::new(cfa, Value::Cfa(-i64::from(self.word)).load())
    }

    /// The rule of a function whose frame ends at `cfa`, and which began by pushing FP. Where it
    /// keeps its caller's other registers is not known.
    pub fn pushed_fp_rule(&self, cfa: Value) -> Rule {
        let saved = |&register| match register == self.fp {
            true => (register, Value::Cfa(-2 * i64::from(self.word)).load()),
            false => (register, Value::Unknown),
        };
        Rule { saved: self.callee_saved.iter().map(saved).collect(), ..self.plain_rule(cfa) }
    }

    /// The rule of a function that keeps a frame pointer, once its prologue has run.
    pub fn frame_pointer_rule(&self) -> Rule {
        self.pushed_fp_rule(Value::Register(self.fp, 2 * i64::from(self.word)))
    }

    /// The rule of a signal frame that keeps each register `slot(register)` bytes above SP.
    fn signal_frame(&self, slot: impl Fn(Register) -> Option<i64>) -> Rule {
        let saved = |register| {
            slot(register).map_or(Value::Unknown, |slot| Value::Register(self.sp, slot).load())
        };
        Rule {
            saved: (0..self.pc).map(|register| (register, saved(register))).collect(),
            interrupts: true,
            switches_stack: true,
            ..Rule::new(saved(self.sp), saved(self.pc))
        }
    }
}
