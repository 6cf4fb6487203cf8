// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of one ELF file.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use runwind_elf::{Elf, Symbol};
use runwind_symbols::{unversioned, CodeMap, Plt, PltTarget, SymbolTable, STUB_SUFFIX};

use super::debug::DebugObject;
use super::Function;

/// Each list is read when first needed, and is empty if that part of the file is damaged.
#[derive(Default)]
pub(super) struct ObjectSymbols {
    pub(super) path: Option<Vec<u8>>,
    pub(super) elf: Option<Arc<Elf>>,
    symbols: OnceCell<SymbolTable>,
    code: OnceCell<CodeMap>,
    stubs: OnceCell<Plt>,
    /// Empty if nobody was ever asked about it.
    pub(super) debug_object: OnceCell<Arc<DebugObject>>,
}

impl ObjectSymbols {
    pub(super) fn new(path: Vec<u8>, elf: Option<Arc<Elf>>) -> Self {
        Self { path: Some(path), elf, ..Self::default() }
    }

    /// The link-time address of a file offset, and the object to look it up in. The first call
    /// looks for debug files in `roots`.
    pub(super) fn debug_object(
        &self,
        offset: u64,
        roots: impl FnOnce() -> [PathBuf; 2],
    ) -> Option<(u64, &Arc<DebugObject>)> {
        let (elf, path) = (self.elf.as_ref()?, OsStr::from_bytes(self.path.as_ref()?));
        let open = || Arc::new(DebugObject::new(elf.clone(), path.into(), roots()));
        Some((elf.address_of(offset)?, self.debug_object.get_or_init(open)))
    }

    pub(super) fn build_id(&self) -> Option<&[u8]> {
        self.elf.as_ref()?.build_id()
    }

    /// The function at a file offset, with its start as a file offset too.
    pub(super) fn find(&self, offset: u64) -> Option<Function<'_>> {
        let elf = self.elf.as_deref()?;
        let address = elf.address_of(offset)?;
        let Function { name, start } = self.at_address(elf, address)?;
        // A function cannot start in another segment.
        let start_offset = offset.checked_sub(address - start)?;
        (elf.address_of(start_offset) == Some(start))
            .then_some(Function { name, start: start_offset })
    }

    fn at_address<'a>(&'a self, elf: &'a Elf, address: u64) -> Option<Function<'a>> {
        let symbols =
            self.symbols.get_or_init(|| SymbolTable::new(elf.symbols().unwrap_or_default()));
        let stubs = self.stubs.get_or_init(|| Plt::new(elf));
        let stub = stubs.find(elf, address).and_then(|(start, target)| {
            let target = match target {
                PltTarget::Named(name) => name,
                PltTarget::ChosenBy(resolver) => unversioned(&symbols.covering(*resolver)?.name),
            };
            Some(Function { name: Some([target, STUB_SUFFIX].concat().into()), start })
        });
        if stub.is_some() {
            return stub;
        }
        // Go's table comes first, so that stripping changes no name. It does not know C's functions.
        let symbol = symbols.covering(address);
        let in_go = elf.go_table().and_then(|table| table.function(address));
        if let Some(function) =
            in_go.filter(|go| symbol.is_none_or(|symbol| symbol.address <= go.code.start))
        {
            return Some(Function::named(function.name, function.code.start));
        }
        if let Some(symbol) = symbol {
            return Some(named(symbol));
        }

        let code = || self.code.get_or_init(|| CodeMap::new(elf));
        let label = symbols.label_reaching(elf, address, code).map(named);
        label.or_else(|| Some(Function { name: None, start: code().described_at(address)?.start }))
    }
}

fn named(symbol: &Symbol) -> Function<'_> {
    Function::named(unversioned(&symbol.name), symbol.address)
}
