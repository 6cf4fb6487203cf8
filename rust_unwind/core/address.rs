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
