// SPDX-License-Identifier: GPL-2.0 OR MIT

//! All that is known of an object beyond its own symbols.

use runwind_elf::{Elf, Symbol};
use runwind_symbols::dwarf::{LineIndex, Purpose, SourceFrame};
use runwind_symbols::{demangle, CodeMap, DebugFiles, SymbolTable};

use crate::symbols::object::named;

/// What there is to say of an address.
pub(super) struct Finding {
    /// The name and the address of the symbol that covers it.
    pub(super) symbol: Option<(Vec<u8>, u64)>,
    /// The same of a symbol without a size, for want of anything better.
    pub(super) label: Option<(Vec<u8>, u64)>,
    pub(super) lines: Vec<SourceFrame>,
}

pub(super) struct DebugInfo {
    symbols: SymbolTable,
    /// What bounds a label, if there is any.
    code: Option<CodeMap>,
    dwarf: Option<LineIndex>,
    /// Roughly, in memory. 0 if there is nothing.
    pub(super) size: usize,
}

impl DebugInfo {
    pub(super) fn read(elf: &Elf, files: &DebugFiles, warnings: &mut Vec<String>) -> Self {
        let symbols = files.symbols(elf, Elf::symbols, warnings);
        let dwarf = files
            .dwarf(elf, Purpose::Lines)
            .and_then(|dwarf| dwarf.map(LineIndex::new).transpose());
        let dwarf =
            dwarf.map_err(|problem| warnings.push(cannot_read_dwarf(problem))).unwrap_or_default();
        let has_labels = symbols.iter().any(|symbol| symbol.size == 0);
        let code = has_labels.then(|| CodeMap::new(elf));
        let size =
            symbols.iter().map(|symbol| size_of_val(symbol) + symbol.name.len()).sum::<usize>()
                + dwarf.as_ref().map_or(0, LineIndex::size)
                + code.as_ref().map_or(0, CodeMap::size);
        Self { symbols: SymbolTable::new(symbols), code, dwarf, size }
    }

    pub(super) fn find(&self, address: u64, warnings: &mut Vec<String>) -> Finding {
        let describe = |it: &Symbol| Some((demangle(&named(it).name?).into_owned(), it.address));
        let label =
            self.code.as_ref().and_then(|code| self.symbols.label_reaching(address, || code));
        let lines = self.dwarf.as_ref().map_or(Ok(Vec::new()), |dwarf| dwarf.frames(address));
        Finding {
            symbol: self.symbols.covering(address).and_then(describe),
            label: label.and_then(describe),
            lines: lines
                .map_err(|error| warnings.push(cannot_read_dwarf(error)))
                .unwrap_or_default(),
        }
    }
}

fn cannot_read_dwarf(problem: impl std::fmt::Display) -> String {
    format!("cannot read its DWARF: {problem}")
}
