// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of one ELF file.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use runwind_elf::{Elf, Symbol};
use runwind_symbols::{demangle, unversioned, CodeMap, Plt, PltTarget, SymbolTable, STUB_SUFFIX};
use rustc_hash::FxHashMap;

use super::debug::DebugObject;
use crate::{Frame, Layout, NameId, ObjectKey, Tables};

/// A symbol, or only the start of a function that has none.
struct Function<'a> {
    name: Option<Cow<'a, [u8]>>,
    start: u64,
}

impl<'a> Function<'a> {
    fn named(name: &'a [u8], start: u64) -> Self {
        Self { name: Some(name.into()), start }
    }
}

/// What the tables call the things that many frames share.
struct Ids {
    path: Option<NameId>,
    build_id: Option<NameId>,
    /// Demangled names, by the function's start and by where its symbol's name is in our memory.
    functions: FxHashMap<(u64, usize), NameId>,
}

/// Each list is read when first needed, and is empty if that part of the file is damaged.
#[derive(Default)]
pub(super) struct ObjectSymbols {
    path: Option<Vec<u8>>,
    elf: Option<Arc<Elf>>,
    ids: RefCell<Option<Ids>>,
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

    /// `frame` with this object, and with the function at the file offset `position`.
    pub(super) fn name(&self, tables: &mut Tables, mut frame: Frame, position: u64) -> Frame {
        let mut ids = self.ids.borrow_mut();
        let ids = ids.get_or_insert_with(|| self.add_to(tables));
        (frame.object, frame.build_id) = (ids.path, ids.build_id);
        let Some(Function { name, start }) = self.find(position) else { return frame };
        let function = name.map(|name| {
            let known = ids.functions.entry((start, name.as_ptr() as usize));
            *known.or_insert_with(|| tables.add_name(&demangle(&name)))
        });
        Frame { function, function_start: start, ..frame }
    }

    fn add_to(&self, tables: &mut Tables) -> Ids {
        let path = self.path.as_ref().map(|path| tables.add_name(path));
        let build_id = self.elf.as_ref().and_then(|elf| Some(tables.add_name(elf.build_id()?)));
        if let (Some(path), Some(elf)) = (path, &self.elf) {
            tables.add_layout(ObjectKey { path, build_id }, || Layout::of(elf));
        }
        Ids { path, build_id, functions: FxHashMap::default() }
    }

    /// Further frames go to other tables.
    pub(super) fn forget_ids(&mut self) {
        self.ids.take();
    }

    /// The function at a file offset, with its start as a file offset too.
    fn find(&self, offset: u64) -> Option<Function<'_>> {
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
