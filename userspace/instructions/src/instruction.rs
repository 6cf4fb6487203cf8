// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What is known about one instruction.

use std::ops::Range;

use crate::{Condition, Effect, Register};

/// How an instruction transfers control.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// It goes on to the next instruction, unless it traps.
    Other,
    /// A near call.
    Call,
    /// A near jump.
    Jump,
    /// A near return.
    Return,
    /// A near jump that depends on a condition, x86's `loop` and `jrcxz` among them.
    ConditionalJump,
    /// A call into another segment or address space.
    FarCall,
    /// A jump into another segment.
    FarJump,
    /// A return from a far call.
    FarReturn,
    /// `syscall`, `sysenter` or `svc`.
    SystemCall,
    /// `sysret` or `sysexit`.
    SystemReturn,
    /// A software interrupt or a breakpoint.
    Interrupt,
    /// `iret`, `eret` and their kin, or a load of the PSW.
    InterruptReturn,
    /// It starts or resumes a virtual machine.
    VmEntry,
    /// It calls the hypervisor, or the secure monitor.
    VmCall,
    /// It writes x86's CR3, or what holds the root of the page tables elsewhere.
    Cr3Write,
}

/// `base + index * scale + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operand {
    /// A register to add.
    pub base: Option<Register>,
    /// Another, with its scale.
    pub index: Option<(Register, u8)>,
    /// A constant to add.
    pub offset: i64,
    /// The constant is an address that counts from the instruction's, so it moves with the code.
    pub is_relative: bool,
}

impl Operand {
    /// The value of a register.
    pub fn register(register: Register) -> Self {
        Self { base: Some(register), ..Self::default() }
    }

    /// The register, if it is nothing more.
    pub fn as_register(&self) -> Option<Register> {
        self.base.filter(|&base| *self == Self::register(base))
    }
}

/// Where an instruction transfers control to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The instruction holds it.
    Direct {
        /// Where it goes.
        address: u64,
        /// As encoded, in bytes: from the next instruction on x86, from this one on arm64 and s390x,
        /// and from what PC reads as on ARM and Thumb.
        displacement: i64,
    },
    /// It is the operand's value.
    Computed(Operand),
    /// It is in memory, at the operand's address.
    Loaded(Operand),
    /// It follows from an entry of a table that lies among the code, as for Thumb's `tbb`.
    Table {
        /// Where the table is.
        start: u64,
        /// The bytes of one entry.
        entry_size: u8,
    },
    /// It depends on more than an [`Operand`] can say.
    Unknown,
}

/// A classified instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instruction {
    /// Where it is.
    pub address: u64,
    /// Its size in bytes.
    pub length: u8,
    /// How it transfers control.
    pub class: Class,
    /// For a call, a jump or a return.
    pub target: Option<Target>,
    /// For a transfer that does not always happen. On ARM and s390x, returns can have one too.
    pub condition: Option<Condition>,
    /// The number in a system call's or an interrupt's instruction.
    pub number: Option<u64>,
    /// It is meant to fault, or to halt.
    pub traps: bool,
    /// It does nothing, and may be padding.
    pub is_nop: bool,
    /// The data that it reads from among the code, or skips.
    pub literal: Option<Range<u64>>,
    /// What it does to registers and the stack. They happen at once, and leave out what a call does.
    pub effects: Vec<Effect>,
    /// Its direct target is ARM code if it is Thumb, and the other way round.
    pub changes_mode: bool,
    /// For Thumb's `it`: how many of the next instructions are conditional.
    pub(crate) governs: u8,
}

impl Instruction {
    pub(crate) fn other(address: u64, length: usize) -> Self {
        Self {
            address,
            length: length as u8,
            class: Class::Other,
            target: None,
            condition: None,
            number: None,
            traps: false,
            is_nop: false,
            literal: None,
            effects: Vec::new(),
            governs: 0,
            changes_mode: false,
        }
    }

    /// Makes it a transfer, or a conditional one.
    pub(crate) fn transfer(&mut self, class: Class, target: Target, condition: Option<Condition>) {
        let is_conditional_jump = class == Class::Jump && condition.is_some();
        self.class = if is_conditional_jump { Class::ConditionalJump } else { class };
        (self.target, self.condition) = (Some(target), condition);
    }

    /// The address after its last byte.
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.length.into())
    }

    /// Where it transfers control to, if it holds that itself.
    pub fn direct_target(&self) -> Option<u64> {
        match self.target? {
            Target::Direct { address, .. } => Some(address),
            _ => None,
        }
    }

    /// Whether it is a call, a jump or a return whose target is in a register or in memory.
    pub fn is_indirect(&self) -> bool {
        self.target.is_some() && self.direct_target().is_none()
    }

    /// Whether it is a near call that comes back, unlike one that only skips its constants.
    pub fn calls_function(&self) -> bool {
        self.class == Class::Call && self.literal.is_none()
    }

    /// Whether it can change the privilege level.
    pub fn changes_privilege(&self) -> bool {
        use Class::*;
        !matches!(self.class, Other | Call | Jump | Return | ConditionalJump | FarJump | Cr3Write)
    }

    /// Whether it changes CR3, or what stands for that.
    pub fn changes_cr3(&self) -> bool {
        matches!(self.class, Class::Cr3Write | Class::VmEntry | Class::VmCall)
    }

    /// The instruction that runs next, if that is known without running this one.
    pub fn next_ip(&self) -> Option<u64> {
        match self.class {
            Class::Other | Class::Cr3Write if !self.traps => Some(self.end()),
            Class::Call | Class::Jump if self.condition.is_none() => self.direct_target(),
            _ => None,
        }
    }

    /// Whether the instruction after it can be the next of its function to run.
    pub fn falls_through(&self) -> bool {
        use Class::*;
        let leaves = matches!(
            self.class,
            Jump | Return | FarJump | FarReturn | SystemReturn | InterruptReturn
        );
        self.condition.is_some() || !(leaves || self.traps)
    }

    /// Whether it may change `register`.
    pub fn writes(&self, register: Register) -> bool {
        self.effects.iter().any(|effect| effect.written() == Some(register))
    }
}
