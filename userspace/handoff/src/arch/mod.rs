// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the walk needs to know about an architecture.

mod arm64;
mod i386;
mod s390x;
mod x86_64;

use std::cell::Cell;
use std::ops::Range;

use gimli::{RunTimeEndian, Vendor};
use runwind_core::address::Address;
use runwind_core::arch::Correction;
use runwind_core::step::{Context, Cursor, Fault, Memory};
use runwind_elf::Machine;

use crate::code::Code;
use crate::go;
use crate::reader::Family;
use crate::rule::{Register, Rule, Value};
use crate::snapshot::Architecture;

/// For an architecture whose snapshots have its own DWARF numbers.
const SAME_NUMBERS: [u8; 32] = [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31,
];

/// An architecture's conventions. Registers have its own DWARF numbers.
pub struct Arch {
    pub machine: Machine,
    pub endian: RunTimeEndian,
    /// Whose extensions its CFI has.
    pub vendor: Vendor,
    /// The size of an address, in bytes.
    pub word: u8,
    /// The bits of a pointer that say where it points.
    pub address_mask: u64,
    pub sp: Register,
    pub fp: Register,
    /// The column of the program counter, which follows those of the general registers.
    pub pc: Register,
    /// The register that a system call returns its result in.
    pub result: Register,
    /// The registers that a call preserves, without SP.
    pub callee_saved: &'static [Register],
    /// The caller's SP is `cfa + sp_off`, unless a rule says otherwise.
    pub sp_off: i64,
    /// How many bytes below SP a signal leaves alone.
    pub red_zone: i64,
    /// For each general register, its number in a snapshot.
    pub snapshot_numbers: &'static [u8],
    /// The rule at `pc`, if that is in the code that returns from a signal handler.
    pub signal_rule: fn(code: &dyn Code, pc: u64, interrupted: bool) -> Option<Rule>,
    /// The pseudo-register that holds the size of a vector, if frames' sizes depend on one.
    pub vector_granules: Option<Register>,
    /// The size of a frame that was interrupted in a retpoline at `pc`.
    pub retpoline_frame: fn(code: &dyn Code, pc: u64) -> Option<i64>,
    /// How Go switches stacks, if that is followed.
    pub go: Option<go::Convention>,
    pub family: Family,
}

impl Arch {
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

    /// The register that a call leaves the return address in, if it is not pushed.
    pub fn link(&self) -> Option<Register> {
        match &self.family {
            Family::X86(_) => None,
            Family::Link(dialect) => Some(dialect.link),
        }
    }

    /// The rule at a function's first instruction.
    pub fn entry_rule(&self) -> Rule {
        match self.link() {
            Some(link) => {
                Rule::new(Value::Register(self.sp, -self.sp_off), Value::Register(link, 0))
            }
            None => self.plain_rule(Value::Register(self.sp, self.word.into())),
        }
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

    /// The rule at `pc`, if the core's `A` knows that as a signal trampoline.
    fn core_signal_rule<A: runwind_core::arch::Arch>(
        &self,
        code: &dyn Code,
        pc: u64,
        interrupted: bool,
    ) -> Option<Rule> {
        let context = if interrupted { Context::Opaque } else { Context::Called };
        let cursor = Cursor { pc: Address(pc), sp: Address(0), fp: None, context };
        let probe = Probe { code, pointer: Cell::new(None) };
        let Address(distance) = A::signal_frame(&cursor, &probe)?;
        let sp = Value::Register(self.sp, 0);
        let base = probe.pointer.get().map_or(sp.clone(), |slot| sp.plus(slot).load());
        Some(self.signal_frame(base.plus(distance as i64), |register| {
            A::signal_slot(runwind_core::rule::Register(register)).map(i64::from)
        }))
    }
}

/// The size of the frame at `pc`, if the core's `A` knows better than any unwind data.
fn core_frame_size<A: runwind_core::arch::Arch>(code: &dyn Code, pc: u64) -> Option<i64> {
    match A::correction(Address(pc), &Probe { code, pointer: Cell::new(None) })? {
        Correction::FrameSize(size) => Some(size.into()),
        Correction::Unknown => None,
    }
}

/// Shows the core real code, but a stack at address 0 that is full of zeros. The address that it
/// finds for a signal frame is then a distance: from SP, or from the pointer that it has read.
struct Probe<'a> {
    code: &'a dyn Code,
    /// How far above SP that pointer is.
    pointer: Cell<Option<i64>>,
}

impl Memory for Probe<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        (self.code.read(address.0, buffer) == buffer.len()).then_some(()).ok_or(Fault)
    }

    fn word(&self, address: Address) -> Result<u64, Fault> {
        self.pointer.set(Some(address.0 as i64));
        Ok(0)
    }
}
