// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The symbols that name code and data.

use std::ffi::CStr;

use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;
use object::{Endianness, U32};

use super::sections::records;
use super::Elf;
use crate::Error;

/// Names may share their bytes, but not so much that copying them fills the memory.
const NAME_BYTES_LIMIT: usize = 1 << 30;
const BAD_HASH_TABLE: Error = Error::Malformed("symbol hash table");

/// Who can see a symbol. The more visible is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    /// Only its own object file.
    Local,
    /// All, unless another definition overrides it.
    Weak,
    /// All.
    Global,
}

/// What a symbol names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// A function.
    Function,
    /// A function that the dynamic linker calls, to learn which one the name stands for.
    Indirect,
    /// A place in code.
    Label,
    /// An assembler's own mark in code: ARM's `$x` and `$d`, or a local label.
    Mark,
    /// A variable.
    Data,
}

/// A name for an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Its link-time address.
    pub address: u64,
    /// Its size, or 0 if none was recorded.
    pub size: u64,
    /// Its name, mangled and not always UTF-8.
    pub name: Vec<u8>,
    /// Who can see it.
    pub binding: Binding,
}

impl Elf {
    /// The code symbols of the static and the dynamic table, in no order. One may be in both.
    pub fn symbols(&self) -> Result<Vec<Symbol>, Error> {
        let code = self.symbols_of(|kind| !matches!(kind, SymbolKind::Mark | SymbolKind::Data))?;
        Ok(code.into_iter().map(|(_, symbol)| symbol).collect())
    }

    /// Like [`symbols`](Self::symbols), with marks and variables.
    pub fn all_symbols(&self) -> Result<Vec<(SymbolKind, Symbol)>, Error> {
        self.symbols_of(|_| true)
    }

    fn symbols_of(
        &self,
        wanted: fn(SymbolKind) -> bool,
    ) -> Result<Vec<(SymbolKind, Symbol)>, Error> {
        let mut symbols = Vec::new();
        let mut add = |table: Vec<u8>, names: Vec<u8>| {
            if self.is_64_bit() {
                self.add_symbols(records::<Sym64<_>>(&table), &names, wanted, &mut symbols)
            } else {
                self.add_symbols(records::<Sym32<_>>(&table), &names, wanted, &mut symbols)
            }
        };
        for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
            if let Some(table) = self.headers.section_of_kind(kind) {
                add(self.contents(table)?, self.linked_contents(table)?)?;
            }
        }
        if let (Some(address), []) =
            (self.headers.dynamic_value(elf::DT_SYMTAB), &self.headers.sections[..])
        {
            let entry_size = if self.is_64_bit() { 24 } else { 16 };
            let table = self.read(address, self.dynamic_symbol_count()? * entry_size)?;
            add(table, self.dynamic_names()?)?;
        }
        Ok(symbols)
    }

    /// The symbol called `name`. Few files have the name at all, and those are quickly told.
    pub fn symbol(&self, name: &[u8]) -> Option<Symbol> {
        let is_named = |kind| self.has_among_names(kind, name);
        if !self.headers.sections.is_empty()
            && !is_named(elf::SHT_SYMTAB)
            && !is_named(elf::SHT_DYNSYM)
        {
            return None;
        }
        let mut all = self.all_symbols().ok()?.into_iter().map(|(_, symbol)| symbol);
        all.find(|symbol| symbol.name == name)
    }

    /// False only if no dynamic symbol has `text` in its name. That is far quicker than a list.
    pub fn may_export(&self, text: &[u8]) -> bool {
        self.headers.sections.is_empty() || self.has_among_names(elf::SHT_DYNSYM, text)
    }

    fn has_among_names(&self, kind: elf::SectionType, text: &[u8]) -> bool {
        let table = self.headers.section_of_kind(kind);
        let names = table.and_then(|table| self.headers.sections.get(table.link as usize));
        names.is_some_and(|names| self.data.contains(names.file_offset, names.size, text))
    }

    /// The size in bytes of the static symbol table, which stripping removes.
    pub(crate) fn static_symbols_size(&self) -> u64 {
        self.headers.section_of_kind(elf::SHT_SYMTAB).map_or(0, |table| table.size)
    }

    fn add_symbols<S: Sym<Endian = Endianness>>(
        &self,
        table: &[S],
        names: &[u8],
        wanted: fn(SymbolKind) -> bool,
        symbols: &mut Vec<(SymbolKind, Symbol)>,
    ) -> Result<(), Error> {
        let endian = self.headers.endian;
        let mut name_bytes = 0;
        for symbol in table {
            let Some(kind) = self.kind_of(symbol).filter(|&kind| wanted(kind)) else { continue };
            let stored = names.get(symbol.st_name(endian) as usize..).unwrap_or_default();
            let name = CStr::from_bytes_until_nul(stored).map_or(stored, CStr::to_bytes);
            name_bytes += name.len();
            if name_bytes > NAME_BYTES_LIMIT {
                return Err(Error::Malformed("symbol table"));
            }
            let is_mark = name.starts_with(b"$") || name.starts_with(b".L");
            let kind = if is_mark && kind == SymbolKind::Label { SymbolKind::Mark } else { kind };
            if name.is_empty() || !wanted(kind) {
                continue;
            }
            let binding = match symbol.st_bind() {
                elf::STB_LOCAL => Binding::Local,
                elf::STB_WEAK => Binding::Weak,
                _ => Binding::Global,
            };
            let (address, size) = (symbol.st_value(endian).into(), symbol.st_size(endian).into());
            symbols.push((kind, Symbol { address, size, name: name.to_vec(), binding }));
        }
        Ok(())
    }

    fn kind_of<S: Sym<Endian = Endianness>>(&self, symbol: &S) -> Option<SymbolKind> {
        let endian = self.headers.endian;
        let address: u64 = symbol.st_value(endian).into();
        match symbol.st_type() {
            _ if symbol.is_undefined(endian) || symbol.is_absolute(endian) => None,
            elf::STT_FUNC => Some(SymbolKind::Function),
            elf::STT_GNU_IFUNC => Some(SymbolKind::Indirect),
            elf::STT_OBJECT => Some(SymbolKind::Data),
            elf::STT_NOTYPE => {
                let is_in_code = match self.headers.sections.get(symbol.st_shndx(endian).0 as usize)
                {
                    Some(section) => {
                        section.flags.contains(elf::SHF_EXECINSTR)
                            && address.wrapping_sub(section.address) < section.size
                    }
                    None => self.code_segment(address).is_some(),
                };
                is_in_code.then_some(SymbolKind::Label)
            }
            _ => None,
        }
    }

    pub(super) fn dynamic_names(&self) -> Result<Vec<u8>, Error> {
        let value = |tag| self.headers.dynamic_value(tag).ok_or(Error::Malformed("dynamic table"));
        self.read(value(elf::DT_STRTAB)?, value(elf::DT_STRSZ)? as usize)
    }

    /// Without section headers, only a hash table tells how many dynamic symbols there are.
    fn dynamic_symbol_count(&self) -> Result<usize, Error> {
        if let Some(address) = self.headers.dynamic_value(elf::DT_GNU_HASH) {
            return self.gnu_hash_symbol_count(address);
        }
        let Some(address) = self.headers.dynamic_value(elf::DT_HASH) else { return Ok(0) };
        let index = self.arch().map_or(1, |arch| arch.symbol_count_word);
        self.words(address, 4)?.get(index).copied().ok_or(BAD_HASH_TABLE)
    }

    fn gnu_hash_symbol_count(&self, address: u64) -> Result<usize, Error> {
        let [bucket_count, first_hashed, filter_words, _] = self.words(address, 4)?[..] else {
            return Err(BAD_HASH_TABLE);
        };
        let buckets = 16 + filter_words * if self.is_64_bit() { 8 } else { 4 };
        let at = |offset: usize| address.saturating_add(offset as u64);
        let last_chain = self.words(at(buckets), bucket_count)?.into_iter().max().unwrap_or(0);
        if last_chain < first_hashed.max(1) {
            return Ok(first_hashed);
        }
        let chain = buckets + 4 * (bucket_count + last_chain - first_hashed);
        let last = self.words(at(chain), 4096)?.iter().position(|hash| hash & 1 == 1);
        Ok(last_chain + last.ok_or(BAD_HASH_TABLE)? + 1)
    }

    fn words(&self, address: u64, count: usize) -> Result<Vec<usize>, Error> {
        let bytes = self.read(address, count * 4)?;
        let words = records::<U32<Endianness>>(&bytes).iter();
        Ok(words.map(|word| word.get(self.headers.endian) as usize).collect())
    }
}
