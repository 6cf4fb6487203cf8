// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Positions, one type for each thing they are measured from.

/// A virtual address in the process being unwound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    /// The address `offset` bytes away, unless that leaves the address space.
    #[inline]
    pub fn offset(self, offset: i64) -> Option<Self> {
        self.0.checked_add_signed(offset).map(Self)
    }
}

/// A distance from the start of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileOffset(pub u64);

/// Where code lies, measured from the start of the SFrame section that describes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SectionOffset(pub i64);

impl SectionOffset {
    /// The distance from a section at `section` to the code at `code`.
    #[inline]
    pub fn between(section: Address, code: Address) -> Self {
        Self(code.0.wrapping_sub(section.0) as i64)
    }

    /// The address of this code when the section is at `section`.
    pub fn address(self, section: Address) -> Address {
        Address(section.0.wrapping_add_signed(self.0))
    }
}

/// A distance from the start of a function. Unlike a stack offset, it has no sign.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionOffset(pub u32);

/// The position of a frame in its code, as a virtual address or a file offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CodeAddress {
    /// The next instruction to run, in a frame that was interrupted.
    Instruction(u64),
    /// Where a call returns to. After a call that never returns, that is in another function.
    Return(u64),
}

impl CodeAddress {
    /// `value` as an instruction's address if the frame was `interrupted`, else as a return address.
    #[inline]
    pub fn new(value: u64, interrupted: bool) -> Self {
        if interrupted {
            Self::Instruction(value)
        } else {
            Self::Return(value)
        }
    }

    /// The address as the thread has it.
    #[inline]
    pub fn value(self) -> u64 {
        let (Self::Instruction(value) | Self::Return(value)) = self;
        value
    }

    /// Whether the frame was interrupted, and so has made no call.
    #[inline]
    pub fn is_instruction(self) -> bool {
        matches!(self, Self::Instruction(_))
    }

    /// A byte of the instruction that the frame is in, by which its rule and its name are found.
    #[inline]
    pub fn for_lookup(self) -> u64 {
        match self {
            Self::Instruction(value) => value,
            Self::Return(value) => value.wrapping_sub(1),
        }
    }
}
