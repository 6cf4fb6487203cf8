// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How to get from a frame to its caller, free of any encoding.

/// A register, by its DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u16);

/// What an offset is added to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// The canonical frame address.
    Cfa,
    /// The value of a register in the frame being left.
    Register(Register),
}

/// How one value is recovered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Recovery {
    /// The value does not exist.
    Undefined,
    /// The value is still in its own register.
    Retained,
    /// `value = base + offset`
    Value(Base, i32),
    /// `value = *(base + offset)`
    Saved(Base, i32),
    /// `value = *(base + 8 * index + offset) + addend`
    ///
    /// SFrame has no such rule. An extended table has it for the CFA.
    Indirect(Indirect),
}

/// The operands of [`Recovery::Indirect`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Indirect {
    /// The register that the address counts from.
    pub base: Register,
    /// The register that holds a number of words to add to the address, if any does.
    pub index: Option<Register>,
    /// The bytes to add to the address.
    pub offset: i32,
    /// What is added to the word at the address.
    pub addend: i32,
}

impl Indirect {
    /// The bytes that each unit of the index stands for.
    pub const SCALE: u64 = 8;
}

/// The rule for one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    /// The canonical frame address. Its base is a register.
    pub cfa: Recovery,
    /// The return address. It is undefined in an outermost frame.
    pub ra: Recovery,
    /// The caller's frame pointer.
    pub fp: Recovery,
    /// The return address carries a pointer authentication code.
    pub ra_signed: bool,
    /// The caller was interrupted here, rather than making a call.
    pub signal: bool,
}

impl Rule {
    /// The rule of a frame that has no caller.
    pub const OUTERMOST: Self = Self {
        cfa: Recovery::Undefined,
        ra: Recovery::Undefined,
        fp: Recovery::Undefined,
        ra_signed: false,
        signal: false,
    };

    /// Whether the CFA is `register` plus an offset.
    #[inline]
    pub fn counts_from(&self, register: Register) -> bool {
        matches!(self.cfa, Recovery::Value(Base::Register(base), _) if base == register)
    }

    /// Whether the frame has no caller.
    #[inline]
    pub fn is_outermost(&self) -> bool {
        self.ra == Recovery::Undefined
    }
}
