// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where each thread has the thread-local variables of a 64-bit object.

use std::ffi::CStr;

use object::elf::{self, Rela64, Sym64};
use object::read::elf::{Rela, Sym};
use object::Endianness;

use super::sections::records;
use super::Elf;

/// The thread-local variables of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadLocals {
    /// Of all together.
    pub size: u64,
    /// Where they start.
    pub block: ThreadBlock,
}

/// How code finds its thread's block. Each `slot` is the link-time address of what the dynamic
/// linker fills in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ThreadBlock {
    /// It is this far from the thread pointer.
    Fixed(i64),
    /// The slot has an index into the thread's vector of blocks.
    Module { slot: u64 },
    /// The slot has a TLS descriptor for the variable that is `offset` bytes into the block.
    Descriptor { slot: u64, offset: u64 },
    /// The slot has the distance from the thread pointer to such a variable.
    Distance { slot: u64, offset: u64 },
}

impl Elf {
    /// Its thread-local variables, if it has any and shows where they are.
    pub fn thread_locals(&self) -> Option<ThreadLocals> {
        let (size, alignment) = self.headers.thread_locals.filter(|_| self.is_64_bit())?;
        let aligned =
            |size: u64| i64::try_from(size.checked_next_multiple_of(alignment.max(1))?).ok();
        let block = match self.arch()?.thread_header {
            _ if !self.is_program() => self.relocated_thread_block()?,
            Some(header) => ThreadBlock::Fixed(aligned(header)?),
            None => ThreadBlock::Fixed(-aligned(size)?),
        };
        Some(ThreadLocals { size, block })
    }

    /// How far into the block the thread-local variable `name` is, if a symbol says so.
    pub fn thread_local_offset(&self, name: &[u8]) -> Option<u64> {
        let endian = self.headers.endian;
        [elf::SHT_SYMTAB, elf::SHT_DYNSYM].into_iter().find_map(|kind| {
            let table = self.headers.section_of_kind(kind).filter(|_| self.is_64_bit())?;
            let (symbols, names) = (self.contents(table).ok()?, self.linked_contents(table).ok()?);
            let is_wanted = |symbol: &&Sym64<Endianness>| {
                let stored = names.get(symbol.st_name(endian) as usize..).unwrap_or_default();
                symbol.st_type() == elf::STT_TLS
                    && !symbol.is_undefined(endian)
                    && CStr::from_bytes_until_nul(stored.get(..=name.len()).unwrap_or_default())
                        .is_ok_and(|stored| stored.to_bytes() == name)
            };
            Some(records(&symbols).iter().find(is_wanted)?.st_value(endian))
        })
    }

    fn relocated_thread_block(&self) -> Option<ThreadBlock> {
        let (endian, kinds) = (self.headers.endian, self.arch()?.thread_local);
        let dynamic = |tag| self.headers.dynamic_value(tag);
        let own_offset = |index: u32| {
            if index == 0 {
                return Some(0);
            }
            let size = size_of::<Sym64<Endianness>>();
            let address = dynamic(elf::DT_SYMTAB)?.checked_add(u64::from(index) * size as u64)?;
            let bytes = self.read(address, size).ok()?;
            let symbol = records::<Sym64<Endianness>>(&bytes).first()?;
            (!symbol.is_undefined(endian)).then(|| symbol.st_value(endian))
        };
        let block = |relocation: &Rela64<Endianness>| {
            let kind = Some(relocation.r_type(endian, false));
            let (model, slot) =
                (kinds.iter().position(|&known| known == kind)?, relocation.r_offset(endian));
            let offset = own_offset(relocation.r_sym(endian, false))?
                .wrapping_add_signed(relocation.r_addend(endian));
            Some(match model {
                0 => ThreadBlock::Module { slot },
                1 => ThreadBlock::Descriptor { slot, offset },
                _ => ThreadBlock::Distance { slot, offset },
            })
        };
        let tables = [(elf::DT_RELA, elf::DT_RELASZ), (elf::DT_JMPREL, elf::DT_PLTRELSZ)];
        tables.into_iter().find_map(|(address, size)| {
            let bytes = self.read(dynamic(address)?, dynamic(size)? as usize).ok()?;
            records(&bytes).iter().find_map(block)
        })
    }
}
