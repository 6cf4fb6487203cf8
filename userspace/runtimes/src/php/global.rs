// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An exported variable. A program that embeds `libphp` gets its own copy of each that it names, and
//! the library then uses that one.

use runwind_elf::Elf;
use runwind_steps::Expression;

use crate::symbols::Symbols;

/// The size of an `Elf64_Rela`, and of an `Elf64_Sym`.
const ENTRY_SIZE: usize = 24;

/// Each has a link-time address.
#[derive(Clone, Copy)]
pub(super) enum Global {
    At(u64),
    /// The dynamic linker writes the variable's address here.
    BehindSlot(u64),
}

impl Global {
    pub(super) fn find(elf: &Elf, symbols: &Symbols<'_>, name: &str) -> Option<Self> {
        let address = symbols.find(name)?.address;
        Some(slot_for(elf, address).map_or(Self::At(address), Self::BehindSlot))
    }

    /// The word that is `offset` bytes into it.
    pub(super) fn word(self, offset: u64) -> Expression {
        match self {
            Self::At(address) => Expression::here().word(address.wrapping_add(offset)),
            Self::BehindSlot(slot) => Expression::here().word(slot).word(offset),
        }
    }
}

/// The place of a relocation that refers to the very symbol at `address`.
fn slot_for(elf: &Elf, address: u64) -> Option<u64> {
    let section = |name| Some(elf.section(name).ok()??.bytes);
    let (relocations, symbols) = (section(".rela.dyn")?, section(".dynsym")?);
    let word = |entry: &[u8; ENTRY_SIZE], index: usize| {
        u64::from_ne_bytes(entry.as_chunks::<8>().0[index])
    };
    let symbols = symbols.as_chunks::<ENTRY_SIZE>().0;
    relocations.as_chunks::<ENTRY_SIZE>().0.iter().find_map(|relocation| {
        let [place, info, addend] = [0, 1, 2].map(|index| word(relocation, index));
        let symbol = symbols.get((info >> 32) as usize)?;
        (word(symbol, 1) == address && addend == 0).then_some(place)
    })
}
