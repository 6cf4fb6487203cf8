// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The tables in which libjvm describes its own structures.

use runwind_elf::Elf;
use rustc_hash::FxHashMap;

use crate::symbols::Symbols;

pub(super) const FIELDS: &str = "gHotSpotVMStructs";
const TYPES: &str = "gHotSpotVMTypes";
/// An entry starts with the names of a type and of its field.
const FIELD_WORDS: usize = 6;
const FIELD_OFFSET: u64 = 4;
const FIELD_ADDRESS: usize = 5;
const TYPE_WORDS: usize = 5;
const TYPE_SIZE: usize = 4;
/// No table has as many, and no name that is looked for is as long.
const MOST_ENTRIES: usize = 4096;
const NAME_LIMIT: usize = 64;

/// The link-time address of the word that holds a field's offset. The file has only 0 there, and the
/// library fills it in as it is loaded, so the steps read it.
#[derive(Clone, Copy)]
pub(super) struct Field(pub(super) u64);

#[derive(Default)]
pub(super) struct Structures {
    /// With the address of a static one.
    fields: FxHashMap<String, (Field, u64)>,
    sizes: FxHashMap<String, u64>,
}

/// The address and the words of each entry of the table that the variable `name` points to.
fn entries<const N: usize>(elf: &Elf, symbols: &Symbols, name: &str) -> Vec<(u64, [u64; N])> {
    let read = || {
        let pointer = elf.read(symbols.find(name)?.address, 8).ok()?;
        let start = u64::from_le_bytes(pointer.try_into().ok()?);
        Some((start, elf.read(start, MOST_ENTRIES * N * 8).ok()?))
    };
    let (start, bytes) = read().unwrap_or_default();
    let entries = bytes.as_chunks().0.as_chunks::<N>().0.iter();
    let entries = entries.map(|words| words.map(u64::from_le_bytes)).take_while(|all| all[0] != 0);
    (0..).map(|index| start.wrapping_add(index * N as u64 * 8)).zip(entries).collect()
}

impl Structures {
    pub(super) fn read(elf: &Elf, symbols: &Symbols) -> Self {
        let text = |address| {
            let bytes = elf.read(address, NAME_LIMIT).unwrap_or_default();
            String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
                .into_owned()
        };
        let field = |(address, words): (u64, [u64; FIELD_WORDS])| {
            let offset = Field(address.wrapping_add(8 * FIELD_OFFSET));
            (format!("{}::{}", text(words[0]), text(words[1])), (offset, words[FIELD_ADDRESS]))
        };
        let size = |(_, words): (u64, [u64; TYPE_WORDS])| (text(words[0]), words[TYPE_SIZE]);
        Self {
            fields: entries(elf, symbols, FIELDS).into_iter().map(field).collect(),
            sizes: entries(elf, symbols, TYPES).into_iter().map(size).collect(),
        }
    }

    /// The field that has the first of these `names`.
    pub(super) fn field(&self, names: &[&str]) -> Option<Field> {
        names.iter().find_map(|&name| Some(self.fields.get(name)?.0))
    }

    /// The link-time address of a static field.
    pub(super) fn variable(&self, name: &str) -> Option<u64> {
        Some(self.fields.get(name)?.1).filter(|&address| address != 0)
    }

    pub(super) fn size(&self, name: &str) -> Option<u64> {
        self.sizes.get(name).copied().filter(|&size| size != 0)
    }
}
