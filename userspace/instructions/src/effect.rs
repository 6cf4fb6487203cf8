// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What an instruction does to registers and the stack.
//!
//! Only the few forms that build a frame, move an argument or prepare a jump are spelled out. Of any
//! other, all that is said is which register may change. In code of 16 or 32 bits, only
//! what prepares a jump is spelled out.

/// A register, by its DWARF number.
pub type Register = u16;

/// A register plus an offset.
pub type Sum = (Register, i64);

/// One change. The first register is the one that changes, or is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It gets the sum.
    Set(Register, Sum),
    /// Its low bits get those of the second register.
    SetPart(Register, Register),
    /// It gets the second register, plus the third times a factor.
    Add(Register, Register, Register, i64),
    /// It gets a register plus some other value that is not a constant.
    AddOther(Register),
    /// It gets this number.
    Constant(Register, u64),
    /// It gets this address, which counts from the instruction's.
    OwnAddress(Register, u64),
    /// It gets a word from such an address.
    OwnWord(Register),
    /// It gets the word at the sum.
    Load(Register, Sum),
    /// It is stored at the sum.
    Store(Register, Sum),
    /// This many of its low bytes are.
    StorePart(Register, Sum, u8),
    /// It may change in some other way.
    Clobber(Register),
}

impl Effect {
    /// The register that changes.
    pub fn written(self) -> Option<Register> {
        match self {
            Self::Store(..) | Self::StorePart(..) => None,
            Self::Set(register, _)
            | Self::SetPart(register, _)
            | Self::Add(register, ..)
            | Self::AddOther(register)
            | Self::Constant(register, _)
            | Self::OwnAddress(register, _)
            | Self::OwnWord(register)
            | Self::Load(register, _)
            | Self::Clobber(register) => Some(register),
        }
    }

    pub(crate) fn store(register: Register, place: Sum, size: u8) -> Self {
        match size {
            8 => Self::Store(register, place),
            _ => Self::StorePart(register, place, size),
        }
    }
}
