// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of one ELF file.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use runwind_elf::{Binding, Elf, Symbol};

use super::debug::Subject;
use super::demangle::STUB_SUFFIX;
use super::stubs::{Stubs, Target};
use super::{underscores, Function};

/// Each list is read when first needed, and is empty if that part of the file is damaged.
#[derive(Default)]
pub(super) struct Object {
    pub(super) path: Option<Vec<u8>>,
    elf: Option<Arc<Elf>>,
    symbols: OnceCell<Symbols>,
    functions: OnceCell<Vec<Range<u64>>>,
    stubs: OnceCell<Stubs>,
    subject: OnceCell<Arc<Subject>>,
}

impl Object {
    pub(super) fn new(path: Vec<u8>, elf: Option<Arc<Elf>>) -> Self {
        Self { path: Some(path), elf, ..Self::default() }
    }

    /// The link-time address of a file offset, and whom to ask about it. The first call looks for
    /// debug files in `roots`.
    pub(super) fn subject(
        &self,
        offset: u64,
        roots: impl FnOnce() -> [PathBuf; 2],
    ) -> Option<(u64, &Arc<Subject>)> {
        let (elf, path) = (self.elf.as_ref()?, OsStr::from_bytes(self.path.as_ref()?));
        let open = || Arc::new(Subject::new(elf.clone(), path.into(), roots()));
        Some((elf.address_of(offset)?, self.subject.get_or_init(open)))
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

    fn at_address(&self, elf: &Elf, address: u64) -> Option<Function<'_>> {
        let symbols = self.symbols.get_or_init(|| Symbols::new(elf.symbols().unwrap_or_default()));
        let stubs = self.stubs.get_or_init(|| Stubs::new(elf));
        let stub = stubs.find(elf, address).and_then(|(start, target)| {
            let target = match target {
                Target::Named(name) => name,
                Target::ChosenBy(resolver) => unversioned(&symbols.covering(*resolver)?.name),
            };
            Some(Function { name: Some([target, STUB_SUFFIX].concat().into()), start })
        });
        if stub.is_some() {
            return stub;
        }
        if let Some(symbol) = symbols.covering(address) {
            return Some(named(symbol));
        }

        let functions = self.functions.get_or_init(|| elf.function_ranges().unwrap_or_default());
        symbols.label_reaching(address, functions, stubs).map(named).or_else(|| {
            let range = last_begun(functions, address).filter(|range| range.contains(&address))?;
            Some(Function { name: None, start: range.start })
        })
    }
}

pub(super) fn named(symbol: &Symbol) -> Function<'_> {
    Function { name: Some(Cow::Borrowed(unversioned(&symbol.name))), start: symbol.address }
}

/// Without `@VERSION` or `@@VERSION`. Go's symbols may have an `@` in a module path or a type.
fn unversioned(name: &[u8]) -> &[u8] {
    let is_version = |text: &[u8]| {
        text != b"plt"
            && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"@_.-".contains(byte))
    };
    match name.iter().position(|&byte| byte == b'@') {
        Some(at @ 1..) if is_version(&name[at + 1..]) => &name[..at],
        _ => name,
    }
}

fn end(symbol: &Symbol) -> u64 {
    symbol.address.saturating_add(symbol.size)
}

pub(super) struct Symbols {
    /// By address and then from large to small, with one name for each range.
    sorted: Vec<Symbol>,
    /// For each symbol, the nearest earlier one that covers its start.
    enclosing: Vec<Option<usize>>,
}

impl Symbols {
    pub(super) fn new(mut sorted: Vec<Symbol>) -> Self {
        fn preference(symbol: &Symbol) -> impl Ord + '_ {
            let name = unversioned(&symbol.name);
            let (local, weak) = (symbol.binding == Binding::Local, symbol.binding == Binding::Weak);
            (local, underscores(name), weak, name.len(), name)
        }
        let place = |symbol: &Symbol| (symbol.address, Reverse(symbol.size));
        sorted.retain(|symbol| !symbol.name.is_empty());
        sorted.sort_unstable_by(|left, right| {
            place(left).cmp(&place(right)).then_with(|| preference(left).cmp(&preference(right)))
        });
        sorted.dedup_by_key(|symbol| place(symbol));

        let mut open = Vec::<usize>::new();
        let mut enclosing = Vec::with_capacity(sorted.len());
        for (index, symbol) in sorted.iter().enumerate() {
            while open.pop_if(|outer| end(&sorted[*outer]) <= symbol.address).is_some() {}
            enclosing.push(open.last().copied());
            open.push(index);
        }
        Self { sorted, enclosing }
    }

    fn last_at_or_before(&self, address: u64) -> Option<usize> {
        self.sorted.partition_point(|symbol| symbol.address <= address).checked_sub(1)
    }

    /// The innermost symbol whose size takes in `address`.
    pub(super) fn covering(&self, address: u64) -> Option<&Symbol> {
        std::iter::successors(self.last_at_or_before(address), |&index| self.enclosing[index])
            .map(|index| &self.sorted[index])
            .find(|symbol| address < end(symbol))
    }

    /// A label is a symbol that has no size and is not part of a function that has. It reaches as
    /// far as neither `functions` nor `stubs` show that other code has begun.
    pub(super) fn label_reaching(
        &self,
        address: u64,
        functions: &[Range<u64>],
        stubs: &Stubs,
    ) -> Option<&Symbol> {
        let index = self.last_at_or_before(address)?;
        let label = Some(&self.sorted[index])
            .filter(|symbol| symbol.size == 0 && self.enclosing[index].is_none())?;
        let bounds = last_begun(functions, address).into_iter().flat_map(|it| [it.start, it.end]);
        let mut bounds = bounds.chain(stubs.section_starts());
        (!bounds.any(|bound| label.address < bound && bound <= address)).then_some(label)
    }
}

fn last_begun(functions: &[Range<u64>], address: u64) -> Option<&Range<u64>> {
    functions[..functions.partition_point(|range| range.start <= address)].last()
}
