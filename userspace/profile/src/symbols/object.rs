// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of one ELF file.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use runwind_elf::{Elf, Symbol};
use runwind_symbols::{
    demangle, unversioned, CodeMap, Plt, PltTarget, SourceFunctions, SymbolTable, STUB_SUFFIX,
};
use rustc_hash::FxHashMap;

use super::debug::DebugObject;
use crate::{Frame, FrameId, Layout, NameId, ObjectKey, Tables};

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
    /// The tables have not met this file before, so its frames need not be looked for there. Those
    /// of a program that comes again and again are, and so are stored at most twice.
    is_first: bool,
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
    /// Set if it is an interpreter.
    pub(super) source_functions: Option<Arc<dyn SourceFunctions>>,
}

impl ObjectSymbols {
    pub(super) fn new(path: Vec<u8>, elf: Option<Arc<Elf>>) -> Self {
        Self { path: Some(path), elf, ..Self::default() }
    }

    pub(super) fn has_content(&self) -> bool {
        self.elf.is_some()
    }

    /// The first call looks for debug files in `roots`.
    #[inline]
    pub(super) fn debug_object(
        &self,
        roots: impl FnOnce() -> [PathBuf; 2],
    ) -> Option<&Arc<DebugObject>> {
        let (elf, path) = (self.elf.as_ref()?, OsStr::from_bytes(self.path.as_ref()?));
        Some(
            self.debug_object
                .get_or_init(|| Arc::new(DebugObject::new(elf.clone(), path.into(), roots()))),
        )
    }

    /// Adds `frame` with this object, and with the function at the file offset `position`. Returns
    /// its link-time address too, if debug information may say more of that.
    #[inline]
    pub(super) fn add_frame(
        &self,
        tables: &mut Tables,
        mut frame: Frame,
        position: u64,
    ) -> (FrameId, Option<u64>) {
        let mut ids = self.ids.borrow_mut();
        let ids = ids.get_or_insert_with(|| self.add_to(tables));
        (frame.object, frame.build_id) = (ids.path, ids.build_id);
        let Some(elf) = self.elf.as_deref() else { return (tables.add_frame(frame), None) };
        let segment = elf.segment_at(position);
        let mut address = segment.map(|segment| segment.address + (position - segment.file_offset));
        let function = address.and_then(|address| self.at_address(elf, address));
        // A function cannot start in another segment.
        let start_offset = |function: &Function| {
            segment.and_then(|own| Some(own.file_offset + function.start.checked_sub(own.address)?))
        };
        if let Some((start_offset, Function { name, start })) =
            function.and_then(|function| Some((start_offset(&function)?, function)))
        {
            frame.function_start = start_offset;
            if let Some(name) = name {
                let known = ids.functions.entry((start, name.as_ptr() as usize));
                frame.function =
                    Some(*known.or_insert_with(|| tables.add_name(&demangle(unversioned(&name)))));
                address = address.filter(|_| !name.ends_with(STUB_SUFFIX));
            }
        }
        (
            if ids.is_first { tables.add_distinct_frame(frame) } else { tables.add_frame(frame) },
            address,
        )
    }

    #[cold]
    fn add_to(&self, tables: &mut Tables) -> Ids {
        let path = self.path.as_ref().map(|path| tables.add_name(path));
        let build_id = self.elf.as_ref().and_then(|elf| Some(tables.add_name(elf.build_id()?)));
        let mut is_first = false;
        if let (Some(path), Some(elf)) = (path, &self.elf) {
            is_first = tables.layout(ObjectKey { path, build_id }).is_none();
            tables.add_layout(ObjectKey { path, build_id }, || Layout::of(elf));
        }
        Ids { path, build_id, functions: FxHashMap::default(), is_first }
    }

    /// Further frames go to other tables.
    pub(super) fn forget_ids(&mut self) {
        self.ids.take();
    }

    #[inline]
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
    Function::named(&symbol.name, symbol.address)
}
