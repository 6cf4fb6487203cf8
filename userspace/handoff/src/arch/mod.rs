// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the walk needs to know about an architecture.

mod abi;
mod arm64;
mod i386;
mod s390x;
mod x86_64;

use std::ops::{Deref, Range};

use runwind_core::address::CodeAddress;
use runwind_core::arch::{Architecture, Convention, SignalFrame};
use runwind_instructions::symbolic::{Inverse, Machine};

use crate::code::Code;
use crate::rule::{Register, Rule, Value};
pub use abi::{Family, GoAbi, LinkAbi, X86Abi};

/// For an architecture whose snapshots have its own DWARF numbers.
const SAME_NUMBERS: [u8; 32] = [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31,
];

/// The rule at `pc`, if that is in a sigreturn trampoline.
type SignalRule = fn(&Arch, &dyn Code, pc: CodeAddress) -> Option<Rule>;

/// An architecture's [`Convention`], and what only the hand-off needs to know besides.
pub struct Arch {
    pub architecture: Architecture,
    convention: &'static Convention,
    /// Bit N is set if a call preserves register N.
    pub preserved: u32,
    /// The bits of a pointer that say where it points.
    pub address_mask: u64,
    /// For each register that a walk keeps track of, its number in a snapshot.
    pub snapshot_numbers: &'static [u8],
    pub signal_rule: SignalRule,
    /// The pseudo-register that holds the size of a vector, if frames' sizes depend on one.
    pub vector_granules: Option<Register>,
    /// The size of a frame that was interrupted in a retpoline at `pc`.
    pub retpoline_frame: fn(code: &dyn Code, pc: u64) -> Option<i64>,
    /// How Go switches stacks, if that is followed.
    pub go: Option<GoAbi>,
    pub family: Family,
}

impl Deref for Arch {
    type Target = Convention;

    fn deref(&self) -> &Convention {
        self.convention
    }
}

impl Arch {
    /// An architecture that has none of the optional features.
    const fn new(architecture: Architecture, signal_rule: SignalRule, family: Family) -> Self {
        let convention = architecture.convention();
        let (mut preserved, mut registers) = (0, convention.callee_saved);
        while let [register, rest @ ..] = registers {
            (preserved, registers) = (preserved | 1 << *register, rest);
        }
        Self {
            architecture,
            convention,
            preserved,
            address_mask: u64::MAX >> (64 - 8 * convention.word),
            snapshot_numbers: &SAME_NUMBERS,
            signal_rule,
            vector_granules: None,
            retpoline_frame: |_, _| None,
            go: None,
            family,
        }
    }

    pub fn of(architecture: Architecture) -> &'static Self {
        match architecture {
            Architecture::X86_64 => &x86_64::X86_64,
            Architecture::I386 => &i386::I386,
            Architecture::Arm64 => &arm64::ARM64,
            Architecture::S390x => &s390x::S390X,
        }
    }

    /// Cuts `value` down to an address.
    pub fn wrap(&self, value: u64) -> u64 {
        value & self.address_mask
    }

    /// The registers that a walk keeps track of.
    pub fn registers(&self) -> Range<Register> {
        0..self.snapshot_numbers.len() as Register
    }

    /// The caller's SP is the CFA plus this, unless a rule says otherwise.
    pub fn sp_off(&self) -> i64 {
        self.convention.sp_off.into()
    }

    /// The rule at a function's first instruction.
    pub fn entry_rule(&self) -> Rule {
        let cfa = Value::Register(self.sp, self.entry_cfa().into());
        match self.link {
            Some(link) => Rule::new(cfa, Value::Register(link, 0)),
            None => self.plain_rule(cfa),
        }
    }

    /// The rule of a function whose frame ends at `cfa`, and which has saved nothing.
    pub fn plain_rule(&self, cfa: Value) -> Rule {
        Rule::new(cfa, Value::Cfa(-i64::from(self.word)).load())
    }

    /// The rule of a function whose frame ends at `cfa`, and which began by pushing FP. Where it
    /// keeps its caller's other registers is not known.
    pub fn pushed_fp_rule(&self, cfa: Value) -> Rule {
        let saved = self.saving_only_fp(Value::Cfa(-2 * i64::from(self.word)).load());
        Rule { saved, ..self.plain_rule(cfa) }
    }

    /// The callee-saved registers of a caller, each with its `value`.
    pub fn saving(&self, value: impl Fn(Register) -> Value) -> Vec<(Register, Value)> {
        self.callee_saved.iter().map(|&register| (register, value(register))).collect()
    }

    /// The callee-saved registers of a caller whose FP is `fp`, and whose others are lost.
    pub fn saving_only_fp(&self, fp: Value) -> Vec<(Register, Value)> {
        self.saving(|register| if register == self.fp { fp.clone() } else { Value::Unknown })
    }

    /// The rule that leads from the state of `machine` back to its start, by one of the `bases`.
    pub fn undoing_rule(&self, machine: &Machine, bases: &[Register]) -> Option<Rule> {
        let inverse = Inverse { machine, bases };
        let saved = self.saving(|register| inverse.original(register).unwrap_or(Value::Unknown));
        Some(Rule { saved, ..Rule::new(inverse.cfa()?, inverse.return_address()?) })
    }

    /// The rule of a function that keeps a frame pointer, once its prologue has run.
    pub fn frame_pointer_rule(&self) -> Rule {
        self.pushed_fp_rule(Value::Register(self.fp, 2 * i64::from(self.word)))
    }

    /// The rule of a signal frame that keeps each register `slot(register)` bytes above `base`.
    fn signal_frame(&self, base: Value, slot: impl Fn(Register) -> Option<i64>) -> Rule {
        let saved = |register| slot(register).map_or(Value::Unknown, |slot| base.plus(slot).load());
        Rule {
            saved: self.registers().map(|register| (register, saved(register))).collect(),
            interrupts: true,
            switches_stack: true,
            ..Rule::new(saved(self.sp), saved(self.pc))
        }
    }

    /// The [`SignalRule`] of an architecture that the core knows as `A`.
    fn core_signal_rule<A: runwind_core::arch::Arch>(
        &self,
        code: &dyn Code,
        pc: CodeAddress,
    ) -> Option<Rule> {
        let frame = match A::signal_trampoline(pc, &code)? {
            SignalFrame::AtSp(offset) => Value::Register(self.sp, offset.into()),
            SignalFrame::Through(offset) => Value::Register(self.sp, offset.into()).load(),
        };
        Some(self.signal_frame(frame, |register| {
            A::signal_slot(runwind_core::rule::Register(register)).map(i64::from)
        }))
    }
}
