// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An ELF file's functions.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use runwind_core::address::{Address, SectionOffset};
use runwind_core::rule::Recovery;
use runwind_elf::{Binding, Elf, Machine, Symbol, SymbolKind, Table};
use runwind_instructions::{Image, Mode};
use runwind_symbols::dwarf::{Purpose, Sections};
use runwind_symbols::{find_debug_files, CodeMap, DebugFiles};

use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::go::Go;
use crate::library::Whereabouts;
use crate::names;
use crate::variables::{Convention, Dwarf, Prologue};

const EM_ARM: u16 = 40;

/// A program or a library, of any architecture whose instructions can be classified.
pub struct Program {
    pub(crate) elf: Elf,
    debug: DebugFiles,
    /// By address, which for Thumb is even.
    pub(crate) symbols: Vec<Named>,
    pub(crate) go: Option<Go>,
    /// The indices of the symbols of parts, by the symbol of their function.
    parts: OnceCell<HashMap<Vec<u8>, Vec<usize>>>,
    has_llvm_code: OnceCell<bool>,
    code: CodeMap,
    table: OnceCell<Option<Table>>,
    dwarf: OnceCell<Sections>,
}

pub(crate) struct Named {
    pub kind: SymbolKind,
    pub symbol: Symbol,
    mode: Mode,
}

/// A function of a [`Program`].
#[derive(Clone, Debug)]
pub struct Function {
    /// Its name, demangled and safe to print.
    pub name: String,
    /// Its link-time addresses, without any cold part.
    pub code: Range<u64>,
    /// The instruction set of its first instruction.
    pub mode: Mode,
    pub(crate) symbol: Vec<u8>,
    /// Only its own object file can call it by name.
    pub(crate) is_local: bool,
    /// `symbol` is that of an indirect function, whose resolver may choose this.
    pub(crate) is_choice: bool,
}

impl Program {
    /// Reads the symbols of `file`.
    pub fn open(file: File) -> Result<Self> {
        Self::new(Elf::open(file)?, DebugFiles::default())
    }

    /// The same for a `file` that was opened as `path`, with what [`find_debug_files`] finds for it.
    /// If `path` leads through `/proc/PID`, that process's root is searched first.
    pub fn open_with_debug_files(file: File, path: &Path) -> Result<Self> {
        let Whereabouts { name, roots } = Whereabouts::of(&file, path);
        let elf = Elf::open(file)?;
        let debug = find_debug_files(&elf, &name, &roots);
        Self::new(elf, debug)
    }

    fn new(elf: Elf, mut debug: DebugFiles) -> Result<Self> {
        let mode = match elf.machine() {
            _ if elf.is_relocatable() => return Err(runwind_elf::Error::Relocatable.into()),
            Machine::I386 => Mode::X86_32,
            Machine::Other(EM_ARM) => Mode::Arm,
            other => Arch::of(other).ok_or(Error::UnknownMachine(other))?.mode,
        };
        let mut warnings = Vec::new();
        let stripped = debug.symbols(&elf, Elf::all_symbols, &mut warnings);
        debug.warnings.extend(warnings);
        let named = elf.all_symbols()?.into_iter().chain(stripped).map(|(kind, mut symbol)| {
            let is_function = matches!(kind, SymbolKind::Function | SymbolKind::Indirect);
            let is_thumb = mode == Mode::Arm && is_function && symbol.address & 1 == 1;
            symbol.address -= u64::from(is_thumb);
            Named { kind, symbol, mode: if is_thumb { Mode::Thumb } else { mode } }
        });
        let mut symbols: Vec<_> = named.collect();
        let (go, unnamed) = Go::read(&elf, symbols.iter().map(|named| &named.symbol)).unzip();
        let kind = SymbolKind::Function;
        symbols.extend(unnamed.into_iter().flatten().map(|symbol| Named { kind, symbol, mode }));
        symbols.sort_by_key(|named| named.symbol.address);
        let code = CodeMap::new(&elf);
        let (parts, has_llvm_code, table, dwarf) = Default::default();
        Ok(Self { elf, debug, symbols, go, parts, has_llvm_code, code, table, dwarf })
    }

    /// Why some of its debug information could not be used, one line each.
    pub fn warnings(&self) -> &[String] {
        &self.debug.warnings
    }

    /// The instruction set of its code.
    pub fn machine(&self) -> Machine {
        self.elf.machine()
    }

    pub(crate) fn is_go(&self, address: u64) -> bool {
        self.go.as_ref().is_some_and(|go| go.holds(address))
    }

    /// How `function` is called.
    pub(crate) fn convention(
        &self,
        arch: &Arch,
        function: &Function,
        prologue: &Prologue,
    ) -> Convention {
        let has_llvm_code = || {
            let comment = self.elf.section(".comment").ok().flatten();
            let comment = comment.map(|section| section.bytes).unwrap_or_default();
            comment.windows(5).any(|word| word == b"clang" || word == b"rustc")
        };
        // Unoptimised C stores its arguments first. Optimised Rust often does too.
        let is_unoptimised =
            prologue.stores(arch.arguments[0]) && !names::is_rust(&function.symbol);
        let is_local = function.is_local && !function.is_choice && !is_unoptimised;
        let go = self.go_convention(arch, function);
        match go.unwrap_or_else(|| Convention::of_symbol(&function.symbol)) {
            Convention::C if *self.has_llvm_code.get_or_init(has_llvm_code) => {
                Convention::Llvm { is_local }
            }
            other => other,
        }
    }

    pub(crate) fn function(&self, named: &Named) -> Function {
        let Symbol { address, size, ref name, binding } = named.symbol;
        let end = match size {
            0 => self.end_of_unsized(address),
            size => address.saturating_add(size),
        };
        let mode = self.marks(address..address.saturating_add(1)).find_map(|it| it.1);
        let mode = mode.unwrap_or(named.mode);
        let (code, symbol, is_local) = (address..end, name.clone(), binding == Binding::Local);
        Function { name: names::shown(name), code, mode, symbol, is_local, is_choice: false }
    }

    fn end_of_unsized(&self, address: u64) -> u64 {
        let later =
            &self.symbols[self.symbols.partition_point(|it| it.symbol.address <= address)..];
        let next = later.iter().find(|it| match it.kind {
            SymbolKind::Label => it.symbol.binding != Binding::Local,
            kind => kind != SymbolKind::Mark,
        });
        self.code.end_of_unsized(address, next.map(|next| next.symbol.address))
    }

    /// The function whose symbol covers `address`.
    pub fn function_at(&self, address: u64) -> Option<Function> {
        let before =
            &self.symbols[..self.symbols.partition_point(|it| it.symbol.address <= address)];
        let nearest = before.iter().rfind(|it| matches!(it.kind, SymbolKind::Function))?;
        Some(self.function(nearest)).filter(|function| function.code.contains(&address))
    }

    /// The symbols at the start of `function`.
    pub(crate) fn aliases(&self, function: &Function) -> impl Iterator<Item = &Symbol> {
        let start = function.code.start;
        self.symbols_in(start..start.saturating_add(1)).iter().map(|named| &named.symbol)
    }

    /// The code that is named as a part of `function`, and whether no other function has that name.
    pub(crate) fn named_parts(&self, function: &Function) -> (Vec<Range<u64>>, bool) {
        let by_owner = self.parts.get_or_init(|| {
            let mut by_owner = HashMap::<_, Vec<_>>::new();
            for (index, Named { kind, symbol, .. }) in self.symbols.iter().enumerate() {
                let is_code = *kind != SymbolKind::Data && !self.is_go(symbol.address);
                if let Some(owner) = names::owner_of_section(&symbol.name).filter(|_| is_code) {
                    by_owner.entry(owner.to_vec()).or_default().push(index);
                }
            }
            by_owner
        });
        let own = self.aliases(function).filter_map(|alias| by_owner.get(&alias.name)).flatten();
        let parts: Vec<_> = own.map(|&index| self.function(&self.symbols[index]).code).collect();
        let mut namesakes =
            self.symbols.iter().filter(|named| named.symbol.name == function.symbol);
        let is_unique =
            parts.is_empty() || namesakes.all(|named| named.symbol.address == function.code.start);
        (parts, is_unique)
    }

    fn symbols_in(&self, code: Range<u64>) -> &[Named] {
        let [start, end] = [code.start, code.end]
            .map(|address| self.symbols.partition_point(|it| it.symbol.address < address));
        &self.symbols[start..end.max(start)]
    }

    /// Where ARM's mapping symbols say that code of some mode begins, or else data.
    pub(crate) fn marks(&self, code: Range<u64>) -> impl Iterator<Item = (u64, Option<Mode>)> + '_ {
        self.symbols_in(code).iter().filter(|it| it.kind == SymbolKind::Mark).filter_map(|it| {
            let mode = match it.symbol.name.get(..2)? {
                b"$a" => Some(Mode::Arm),
                b"$t" => Some(Mode::Thumb),
                b"$x" => Some(Mode::Arm64),
                b"$d" => None,
                _ => return None,
            };
            Some((it.symbol.address, mode))
        })
    }

    /// The code of the FDE that covers `address`.
    pub(crate) fn described_at(&self, address: u64) -> Option<Range<u64>> {
        self.code.described_at(address)
    }

    /// The address and size of each symbol that `name` may mean. The most visible hides the others.
    pub(crate) fn symbols_called(&self, name: &str) -> Vec<(u64, u64)> {
        let symbols = self.symbols.iter().map(|named| &named.symbol);
        let named: Vec<_> =
            symbols.filter(|symbol| names::original(&symbol.name).0 == name.as_bytes()).collect();
        let rank = |symbol: &Symbol| (symbol.binding, symbol.name == name.as_bytes());
        let best = named.iter().map(|symbol| rank(symbol)).max();
        let best = named.iter().filter(|symbol| Some(rank(symbol)) == best);
        let mut places: Vec<_> = best.map(|symbol| (symbol.address, symbol.size)).collect();
        places.dedup_by_key(|(address, _)| *address);
        places
    }

    pub(crate) fn debug_info(&self) -> Result<Option<Dwarf<'_>>> {
        self.dwarf()?.map(Dwarf::new).transpose()
    }

    fn dwarf(&self) -> Result<Option<&Sections>> {
        if let Some(sections) = self.dwarf.get() {
            return Ok(Some(sections));
        }
        let Some(sections) = self.debug.dwarf(&self.elf, Purpose::Variables)? else {
            return Ok(None);
        };
        Ok(Some(self.dwarf.get_or_init(|| sections)))
    }

    pub(crate) fn image(&self, code: Range<u64>) -> Result<Image> {
        let mut image = Image::default();
        image.add(code.start, self.elf.read(code.start, (code.end - code.start) as usize)?);
        Ok(image)
    }

    /// How the CFI finds the CFA at `address`.
    pub(crate) fn cfa(&self, address: u64) -> Option<Recovery> {
        let table = self.table.get_or_init(|| runwind_elf::convert(&self.elf).ok()).as_ref()?;
        let offset = SectionOffset::between(Address(table.address), Address(address));
        Some(table.section().ok()?.find(offset).ok()??.cfa)
    }
}
