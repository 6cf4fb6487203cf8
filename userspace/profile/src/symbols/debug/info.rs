// SPDX-License-Identifier: GPL-2.0 OR MIT

//! All that is known of an object beyond its own symbols.

use std::io::{Cursor, Read};
use std::num::NonZeroUsize;
use std::ops::Range;

use runwind_elf::{Elf, Symbol};
use xz4rust::{XzDecoder, XzReader};

use super::dwarf::{Dwarf, Line};
use super::files::{has_dwarf, DebugFiles};
use crate::demangle;
use crate::symbols::object::{named, Symbols};
use crate::symbols::stubs::Stubs;

const LARGEST_MINI_DEBUG_INFO: usize = 256 << 20;

/// What there is to say of an address.
pub(super) struct Finding {
    /// The name and the address of the symbol that covers it.
    pub(super) symbol: Option<(Vec<u8>, u64)>,
    /// The same of a symbol without a size, for want of anything better.
    pub(super) label: Option<(Vec<u8>, u64)>,
    pub(super) lines: Vec<Line>,
}

pub(super) struct DebugInfo {
    symbols: Symbols,
    /// What bounds a label, if there is any.
    code: Option<(Vec<Range<u64>>, Stubs)>,
    dwarf: Option<Dwarf>,
    /// Roughly, in memory. 0 if there is nothing.
    pub(super) size: usize,
}

impl DebugInfo {
    pub(super) fn read(elf: &Elf, files: &DebugFiles, warnings: &mut Vec<String>) -> Self {
        let symbols = match &files.separate {
            Some(separate) => separate.symbols().map_err(|error| error.to_string()),
            None => mini_debug_info(elf),
        };
        let symbols = symbols.unwrap_or_else(|problem| {
            warnings.push(format!("cannot read its debug symbols: {problem}"));
            Vec::new()
        });
        let dwarf =
            files.separate.iter().chain([elf]).find(|it| has_dwarf(it)).and_then(|holder| {
                let dwarf = Dwarf::read(holder, files.supplement.as_ref());
                dwarf.map_err(|problem| warnings.push(cannot_read_dwarf(problem))).ok()
            });
        let has_labels = symbols.iter().any(|symbol| symbol.size == 0);
        let code = has_labels.then(|| (elf.function_ranges().unwrap_or_default(), Stubs::new(elf)));
        let size =
            symbols.iter().map(|symbol| size_of_val(symbol) + symbol.name.len()).sum::<usize>()
                + dwarf.as_ref().map_or(0, Dwarf::size)
                + code.as_ref().map_or(0, |(functions, _)| size_of_val(&functions[..]));
        Self { symbols: Symbols::new(symbols), code, dwarf, size }
    }

    pub(super) fn find(&self, address: u64, warnings: &mut Vec<String>) -> Finding {
        let describe = |it: &Symbol| Some((demangle(&named(it).name?).into_owned(), it.address));
        let label = self
            .code
            .as_ref()
            .and_then(|(functions, stubs)| self.symbols.label_reaching(address, functions, stubs));
        let lines = self.dwarf.as_ref().map_or(Ok(Vec::new()), |dwarf| dwarf.lines(address));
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

/// Fedora and its kin keep the symbols that stripping removed, as an ELF file compressed with xz.
fn mini_debug_info(elf: &Elf) -> Result<Vec<Symbol>, String> {
    let read = || -> Result<_, Box<dyn std::error::Error>> {
        let Some(section) = elf.section(".gnu_debugdata")? else { return Ok(Vec::new()) };
        let decoder = XzDecoder::in_heap_with_alloc_dict_size(0, LARGEST_MINI_DEBUG_INFO);
        let buffer = NonZeroUsize::MIN.saturating_add(8191);
        let reader =
            XzReader::new_with_buffer_size_and_decoder(Cursor::new(section.bytes), buffer, decoder);
        let mut image = Vec::new();
        reader.take(LARGEST_MINI_DEBUG_INFO as u64).read_to_end(&mut image)?;
        Ok(Elf::from_bytes(image)?.symbols()?)
    };
    read().map_err(|error| error.to_string())
}
