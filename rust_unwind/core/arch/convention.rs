// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The facts of each architecture's ABI, for every layer to read.

use core::fmt;
use core::ops::Range;

use super::{arm64, i386, s390x, x86_64};

/// The instruction set that a thread runs, or that a file is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    /// 64-bit x86, but not the x32 ABI.
    X86_64,
    /// 32-bit x86, under a 64-bit kernel.
    I386,
    /// 64-bit Arm.
    Arm64,
    /// 64-bit IBM Z.
    S390x,
}

impl Architecture {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::X86_64, Self::I386, Self::Arm64, Self::S390x];

    /// The one that this code is compiled for, if the module runs there.
    pub const NATIVE: Option<Self> = if cfg!(target_arch = "x86_64") {
        Some(Self::X86_64)
    } else if cfg!(target_arch = "aarch64") {
        Some(Self::Arm64)
    } else if cfg!(target_arch = "s390x") {
        Some(Self::S390x)
    } else {
        None
    };

    /// Its calling convention.
    pub const fn convention(self) -> &'static Convention {
        match self {
            Self::X86_64 => &x86_64::CONVENTION,
            Self::I386 => &i386::CONVENTION,
            Self::Arm64 => &arm64::CONVENTION,
            Self::S390x => &s390x::CONVENTION,
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.convention().name)
    }
}

/// What an architecture's ELF ABI lays down. Registers have their DWARF numbers.
#[derive(Debug)]
pub struct Convention {
    /// How messages name the architecture.
    pub name: &'static str,
    /// The `e_machine` of its files.
    pub elf_machine: u16,
    /// The architecture of the 32-bit programs that are unwound under its kernel.
    pub compat: Option<Architecture>,
    /// The size of an address, in bytes.
    pub word: u8,
    /// The byte order of the kernels that the module runs in.
    pub is_big_endian: bool,
    /// The registers below this number are the general ones.
    pub general_registers: u16,
    /// The stack pointer.
    pub sp: u16,
    /// The frame pointer.
    pub fp: u16,
    /// The register that a call leaves the return address in, if it is not pushed.
    pub link: Option<u16>,
    /// The column of the program counter.
    pub pc: u16,
    /// The caller's stack pointer is `cfa + sp_off`.
    pub sp_off: i32,
    /// How many bytes below SP a signal leaves alone.
    pub red_zone: i32,
    /// The registers that a call preserves, without SP.
    pub callee_saved: &'static [u16],
    /// The registers of a function's first integer arguments.
    pub arguments: &'static [u16],
    /// The register of an integer result, of a function or a system call.
    pub result: u16,
    /// From the thread pointer to a program's first thread-local variables.
    pub first_thread_locals: Range<i64>,
    /// The register that Go code keeps its `g` in.
    pub go_g: Option<u16>,
}

impl Convention {
    /// The CFA minus SP, at a function's first instruction.
    pub const fn entry_cfa(&self) -> i32 {
        let pushed = if self.link.is_some() { 0 } else { self.word as i32 };
        pushed.wrapping_sub(self.sp_off)
    }
}
