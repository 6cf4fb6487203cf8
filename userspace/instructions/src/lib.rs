// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Classifies instructions by where they lead.
//!
//! [`decode`] reads one instruction from some bytes. An [`Image`] reads them from segments of
//! memory, and follows them. [`symbolic`] runs them on unknown values. [`disassemble`] prints one.
//!
//! ```
//! use runwind_instructions::{Class, Image, Mode};
//!
//! let mut image = Image::default();
//! image.add(0x1000, vec![0x90, 0xe8, 0x10]);
//! image.add(0x1003, vec![0x00, 0x00, 0x00]);
//! let call = image.decode(Mode::X86_64, 0x1001)?;
//! assert_eq!((call.class, call.length, call.next_ip()), (Class::Call, 5, Some(0x1016)));
//! assert!(image.leads_to(Mode::X86_64, 0x1000, 0x1016, 2)?);
//! # Ok::<(), runwind_instructions::Error>(())
//! ```

#![forbid(unsafe_code)]

mod arm;
mod arm64;
mod condition;
mod disassembly;
mod effect;
mod image;
mod instruction;
pub mod s390x;
pub mod symbolic;
pub mod x86;

pub use condition::{Comparand, Comparison, Condition};
pub use disassembly::disassemble;
pub use effect::{Effect, Register, Sum};
pub use image::Image;
pub use instruction::{Class, Instruction, Operand, Target};
use runwind_core::arch::Architecture;

/// An instruction set. The instructions of ARM, Thumb and arm64 are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// x86, with 16-bit operands and addresses.
    X86_16,
    /// x86, with 32-bit ones.
    X86_32,
    /// x86-64.
    X86_64,
    /// A64.
    Arm64,
    /// z/Architecture.
    S390x,
    /// A32.
    Arm,
    /// T32.
    Thumb,
}

impl Mode {
    /// The most bytes of an instruction, in any mode.
    pub const MAX_LENGTH: usize = 15;

    /// What the address of an instruction is a multiple of.
    pub fn alignment(self) -> u64 {
        match self {
            Self::X86_16 | Self::X86_32 | Self::X86_64 => 1,
            Self::S390x | Self::Thumb => 2,
            Self::Arm64 | Self::Arm => 4,
        }
    }

    /// The mode of an architecture's code.
    pub const fn of(architecture: Architecture) -> Self {
        match architecture {
            Architecture::X86_64 => Self::X86_64,
            Architecture::I386 => Self::X86_32,
            Architecture::Arm64 => Self::Arm64,
            Architecture::S390x => Self::S390x,
        }
    }
}

/// Why there is no instruction at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// There are no bytes.
    #[error("there is no code at {0:#x}")]
    Unmapped(u64),
    /// The bytes end before the instruction does.
    #[error("the instruction at {0:#x} is truncated")]
    Truncated(u64),
    /// The bytes are no instruction, or the address is misaligned. Where lengths follow from a few
    /// bits, as they do outside x86, an unknown instruction is [`Class::Other`] instead.
    #[error("there is no valid instruction at {0:#x}")]
    Invalid(u64),
}

/// The instruction that starts `bytes`, which are at `address`. A Thumb instruction is taken to be
/// outside any IT block: [`Image::instructions`] keeps track of those.
pub fn decode(mode: Mode, bytes: &[u8], address: u64) -> Result<Instruction, Error> {
    if bytes.is_empty() {
        return Err(Error::Unmapped(address));
    }
    if !address.is_multiple_of(mode.alignment()) {
        return Err(Error::Invalid(address));
    }
    match mode {
        Mode::X86_16 => return x86::decode(16, bytes, address),
        Mode::X86_32 => return x86::decode(32, bytes, address),
        Mode::X86_64 => return x86::decode(64, bytes, address),
        Mode::Arm64 => arm64::decode(bytes, address),
        Mode::S390x => s390x::decode(bytes, address),
        Mode::Arm | Mode::Thumb => arm::decode(mode, bytes, address),
    }
    .ok_or(Error::Truncated(address))
}
