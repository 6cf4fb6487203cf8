// SPDX-License-Identifier: GPL-2.0 OR MIT

//! All that is known of an object beyond its own symbols.

use runwind_elf::{Elf, Symbol};
use runwind_symbols::dwarf::{LineIndex, Purpose};
use runwind_symbols::{demangle, unversioned, CodeMap, DebugFiles, SourceFrame, SymbolTable};

/// What there is to say of an address.
pub(super) struct Finding {
    /// The name and the address of the symbol that covers it.
    pub(super) symbol: Option<(Vec<u8>, u64)>,
    /// The name and the address of a symbol without a size, for want of anything better.
    pub(super) label: Option<(Vec<u8>, u64)>,
    pub(super) lines: Vec<SourceFrame>,
}

pub(crate) struct DebugInfo {
    symbols: SymbolTable,
    /// What bounds a label, if there is any.
    code: Option<CodeMap>,
    dwarf: Option<LineIndex>,
    /// The bytes of all but the DWARF, which grows as split units are read.
    size: usize,
}

impl DebugInfo {
    pub(crate) fn read(elf: &Elf, files: &DebugFiles, warnings: &mut Vec<String>) -> Self {
        let symbols = files.symbols(elf, Elf::symbols, warnings);
        let dwarf = files.dwarf(elf, Purpose::Lines).map(|units| units.map(LineIndex::new));
        let dwarf =
            dwarf.map_err(|problem| warnings.push(cannot_read_dwarf(problem))).unwrap_or_default();
        let has_labels = symbols.iter().any(|symbol| symbol.size == 0);
        let code = has_labels.then(|| CodeMap::new(elf));
        let size =
            symbols.iter().map(|symbol| size_of_val(symbol) + symbol.name.len()).sum::<usize>()
                + elf.go_table().map_or(0, |table| size_of_val(&**table))
                + code.as_ref().map_or(0, CodeMap::size);
        Self { symbols: SymbolTable::new(symbols), code, dwarf, size }
    }

    /// Its rough size in memory, or 0 if there is nothing.
    pub(super) fn size(&self) -> usize {
        self.size + self.dwarf.as_ref().map_or(0, LineIndex::size)
    }

    pub(super) fn find(&self, elf: &Elf, address: u64, warnings: &mut Vec<String>) -> Finding {
        let describe =
            |symbol: &Symbol| (demangle(unversioned(&symbol.name)).into_owned(), symbol.address);
        let label =
            self.code.as_ref().and_then(|code| self.symbols.label_reaching(elf, address, || code));
        Finding {
            symbol: self.symbols.covering(address).map(describe),
            label: label.map(describe),
            lines: self.lines(elf, address, warnings),
        }
    }

    /// The symbols that were stripped from the object.
    pub(crate) fn symbols(&self) -> &SymbolTable {
        &self.symbols
    }

    /// Innermost first. The last is in the function that the others were inlined into.
    pub(crate) fn lines(
        &self,
        elf: &Elf,
        address: u64,
        warnings: &mut Vec<String>,
    ) -> Vec<SourceFrame> {
        go_lines(elf, address).unwrap_or_else(|| self.dwarf_lines(address, warnings))
    }

    fn dwarf_lines(&self, address: u64, warnings: &mut Vec<String>) -> Vec<SourceFrame> {
        let Some(dwarf) = &self.dwarf else { return Vec::new() };
        let mut problems = Vec::new();
        let lines = dwarf.frames(address, &mut problems);
        warnings.extend(problems.into_iter().map(cannot_read_dwarf));
        lines
    }
}

/// Go's table comes before its DWARF, so that stripping changes nothing.
fn go_lines(elf: &Elf, address: u64) -> Option<Vec<SourceFrame>> {
    let frames = elf.go_table()?.function(address)?.source_frames(elf, address);
    frames.first()?.position?;
    Some(frames.into_iter().map(SourceFrame::from).collect())
}

fn cannot_read_dwarf(problem: impl std::fmt::Display) -> String {
    format!("cannot read its DWARF: {problem}")
}
