// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An ELF file's functions.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use runwind_core::address::{Address, SectionOffset};
use runwind_core::rule::Recovery;
use runwind_elf::{Binding, Elf, Machine, Symbol, SymbolKind, Table};
use runwind_instructions::{Effect, Image, Mode};
use runwind_symbols::dwarf::{Purpose, Sections};
use runwind_symbols::{find_debug_files, CodeMap, DebugFiles};

use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::library::Whereabouts;
use crate::names::{self, Pattern};
use crate::sites::Body;

const EM_ARM: u16 = 40;

/// A program or a library, of any architecture whose instructions can be classified.
pub struct Program {
    pub(crate) elf: Elf,
    debug: DebugFiles,
    mode: Mode,
    /// By address, which for Thumb is even.
    symbols: Vec<Named>,
    code: CodeMap,
    table: OnceCell<Option<Table>>,
    dwarf: OnceCell<Sections>,
}

struct Named {
    kind: SymbolKind,
    symbol: Symbol,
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
        symbols.sort_by_key(|it| it.symbol.address);
        let code = CodeMap::new(&elf);
        Ok(Self { elf, debug, mode, symbols, code, table: OnceCell::new(), dwarf: OnceCell::new() })
    }

    /// Why some of its debug information could not be used, one line each.
    pub fn warnings(&self) -> &[String] {
        &self.debug.warnings
    }

    /// The instruction set of its code.
    pub fn machine(&self) -> Machine {
        self.elf.machine()
    }

    /// The functions that a name or a glob stands for, by address. An indirect function, which the
    /// dynamic linker chooses for the CPU, stands for all that it may choose.
    pub fn functions(&self, name: &str) -> Result<Vec<Function>> {
        let pattern = Pattern::new(name);
        let is_candidate = |it: &&Named| match it.kind {
            SymbolKind::Function | SymbolKind::Indirect => true,
            SymbolKind::Label => !pattern.is_glob() || it.symbol.binding != Binding::Local,
            SymbolKind::Data | SymbolKind::Mark => false,
        };
        let mut matching: Vec<_> = self
            .symbols
            .iter()
            .filter(is_candidate)
            .filter(|it| pattern.matches(&it.symbol.name))
            .collect();
        // Of several names for one address, people know the shortest.
        matching.sort_by_key(|it| it.symbol.name.len());
        let mut functions = BTreeMap::new();
        for named in matching {
            let function = self.function(named);
            let all = match named.kind {
                SymbolKind::Indirect => self.choices(&function)?,
                _ => vec![function],
            };
            if all.is_empty() && !pattern.is_glob() {
                let problem = "is chosen when the program starts, and its choices were not found";
                return Err(Error::Other(format!("{} {problem}", names::shown(name.as_bytes()))));
            }
            for function in all.into_iter().filter(|it| !it.code.is_empty()) {
                functions.entry(function.code.start).or_insert(function);
            }
        }
        if functions.is_empty() {
            let hint = match self.symbols.iter().any(|it| it.symbol.binding == Binding::Local) {
                true => "; it may be inlined everywhere, or in another object",
                false => "; the file is stripped, so only the functions that it exports have names, unless its debug file is installed",
            };
            return Err(Error::NoFunction {
                name: names::shown(name.as_bytes()),
                hint: hint.into(),
            });
        }
        Ok(functions.into_values().collect())
    }

    fn function(&self, named: &Named) -> Function {
        let Symbol { address, size, ref name, .. } = named.symbol;
        let end = match size {
            0 => self.end_of_unsized(address),
            size => address.saturating_add(size),
        };
        let mode = self.marks(address..address.saturating_add(1)).find_map(|it| it.1);
        let mode = mode.unwrap_or(named.mode);
        Function { name: names::shown(name), code: address..end, mode, symbol: name.clone() }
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

    /// The functions whose addresses a resolver takes.
    fn choices(&self, resolver: &Function) -> Result<Vec<Function>> {
        let body = Body::read(self, resolver.code.clone(), resolver.mode)?;
        let (mut pages, mut taken) = (BTreeMap::new(), Vec::new());
        for effect in body.instructions.values().flat_map(|it| &it.effects) {
            match *effect {
                Effect::OwnAddress(register, address) => {
                    pages.insert(register, address);
                    taken.extend((self.mode != Mode::Arm64).then_some(address));
                }
                // arm64 makes an address in two steps.
                Effect::Set(_, (base, offset)) if self.mode == Mode::Arm64 => {
                    taken.extend(pages.get(&base).map(|page| page.wrapping_add_signed(offset)));
                }
                _ => {}
            }
        }
        let choice = |address| {
            let code = self.described_at(address).filter(|code| code.start == address)?;
            let name = self.function_at(address).map_or(resolver.name.clone(), |it| it.name);
            Some(Function { name, code, ..resolver.clone() })
        };
        Ok(taken.into_iter().filter_map(choice).collect())
    }

    /// The function whose symbol covers `address`.
    pub fn function_at(&self, address: u64) -> Option<Function> {
        let before =
            &self.symbols[..self.symbols.partition_point(|it| it.symbol.address <= address)];
        let nearest = before.iter().rfind(|it| matches!(it.kind, SymbolKind::Function))?;
        Some(self.function(nearest)).filter(|function| function.code.contains(&address))
    }

    /// The code that is named as a cold part of `function`, and whether no other function has that name.
    pub(crate) fn cold_parts(&self, function: &Function) -> (Vec<Range<u64>>, bool) {
        let at_start = self.symbols_in(function.code.start..function.code.start.saturating_add(1));
        let is_own = |it: &&Named| {
            at_start.iter().any(|alias| names::is_cold_part(&it.symbol.name, &alias.symbol.name))
        };
        let parts = self.symbols.iter().filter(is_own).map(|it| self.function(it).code).collect();
        let mut namesakes = self.symbols.iter().filter(|it| it.symbol.name == function.symbol);
        (parts, namesakes.all(|it| it.symbol.address == function.code.start))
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

    /// The address and size of the symbol called `name`.
    pub(crate) fn symbol(&self, name: &str) -> Option<(u64, u64)> {
        let is_named = |it: &&Named| names::original(&it.symbol.name) == name.as_bytes();
        let best = self.symbols.iter().filter(is_named).max_by_key(|it| it.symbol.binding)?;
        Some((best.symbol.address, best.symbol.size))
    }

    pub(crate) fn dwarf(&self) -> Result<Option<&Sections>> {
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
