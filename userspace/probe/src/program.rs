// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An ELF file's functions.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::Path;

use once_cell::unsync::OnceCell;
use runwind_core::address::{Address, SectionOffset};
use runwind_core::goroutine::GoRegister;
use runwind_core::rule::Recovery;
use runwind_elf::{Binding, Elf, Symbol, SymbolKind, Table};
use runwind_instructions::{Image, Mode};
use runwind_steps::Expression;
use runwind_symbols::dwarf::Purpose;
use runwind_symbols::{find_debug_files, rooted, unversioned, CodeMap, DebugFiles};

use crate::arch::{self, Arch};
use crate::error::{Error, Result};
use crate::go::Go;
use crate::names;
use crate::variables::{CallingConvention, Dwarf, Prologue};

/// A program or a library, of any architecture whose instructions can be classified.
pub struct Program {
    /// Its file.
    pub elf: Elf,
    /// `None` if its sites can only be listed.
    pub(crate) arch: Option<&'static Arch>,
    debug: DebugFiles,
    /// By address, which for Thumb is even.
    pub(crate) symbols: Vec<ProgramSymbol>,
    pub(crate) go: Option<Go>,
    /// The indices of the symbols of parts, by the symbol of their function.
    parts: OnceCell<HashMap<Vec<u8>, Vec<usize>>>,
    has_llvm_code: bool,
    pub(crate) code: CodeMap,
    table: OnceCell<Option<Table>>,
    dwarf: OnceCell<Option<Dwarf>>,
}

pub(crate) struct ProgramSymbol {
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

    /// Reads the symbols of a `file` that was opened as `path`, and of its debug files.
    /// If `path` leads through `/proc/PID`, that process's root is searched first.
    pub fn open_with_debug_files(file: File, path: &Path) -> Result<Self> {
        let name = rooted::path_of(&file).unwrap_or_else(|| path.into());
        let process = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next());
        let process_root = process.map(|process| Path::new("/proc").join(process).join("root"));
        let roots: Vec<_> = process_root.into_iter().chain(["/".into()]).collect();
        let elf = Elf::open(file)?;
        let debug = find_debug_files(&elf, &name, &roots);
        Self::new(elf, debug)
    }

    fn new(elf: Elf, mut debug: DebugFiles) -> Result<Self> {
        if elf.is_relocatable() {
            return Err(runwind_elf::Error::Relocatable.into());
        }
        let mode = arch::mode_of(&elf).ok_or_else(|| Error::UnknownMachine(elf.machine_name()))?;
        let (mut symbols, mut warnings) = (elf.all_symbols()?, Vec::new());
        symbols.extend(debug.symbols(&elf, Elf::all_symbols, &mut warnings));
        debug.warnings.extend(warnings);
        let (go, unnamed) = Go::read(&elf, &symbols).unzip();
        symbols.extend(unnamed.into_iter().flatten().map(|symbol| (SymbolKind::Function, symbol)));
        let named = symbols.into_iter().map(|(kind, mut symbol)| {
            let mut mode = mode;
            if matches!(kind, SymbolKind::Function | SymbolKind::Indirect) {
                (symbol.address, mode) = arch::function_start(mode, symbol.address);
            }
            ProgramSymbol { kind, symbol, mode }
        });
        let mut symbols: Vec<_> = named.collect();
        symbols.sort_by_key(|named| named.symbol.address);
        let (arch, code) = (Arch::of(elf.architecture()), CodeMap::new(&elf));
        let comment = elf.section(".comment").ok().flatten().map_or(Vec::new(), |own| own.bytes);
        let has_llvm_code = comment.windows(5).any(|word| word == b"clang" || word == b"rustc");
        let (parts, table, dwarf) = Default::default();
        Ok(Self { elf, arch, debug, symbols, go, parts, has_llvm_code, code, table, dwarf })
    }

    /// Why some of its debug information could not be used, one line each.
    pub fn warnings(&self) -> &[String] {
        &self.debug.warnings
    }

    pub(crate) fn is_go(&self, address: u64) -> bool {
        self.go.as_ref().is_some_and(|go| go.table.code().contains(&address))
    }

    /// How `function` is called.
    pub(crate) fn convention(
        &self,
        arch: &Arch,
        function: &Function,
        prologue: &Prologue,
    ) -> CallingConvention {
        // Unoptimised C stores its arguments first. Optimised Rust often does too.
        let is_unoptimised =
            prologue.stores(arch.arguments[0]) && !names::is_rust(&function.symbol);
        let is_local = function.is_local && !function.is_choice && !is_unoptimised;
        let (start, aliases) = (function.code.start, self.aliases(function));
        let go = self.go.as_ref().and_then(|go| go.convention(&self.elf, arch, start, aliases));
        match go.unwrap_or_else(|| CallingConvention::of_symbol(&function.symbol)) {
            CallingConvention::C if self.has_llvm_code => CallingConvention::Llvm { is_local },
            other => other,
        }
    }

    pub(crate) fn function(&self, named: &ProgramSymbol) -> Function {
        let Symbol { address, size, ref name, binding } = named.symbol;
        let end = match size {
            0 => self.end_of_unsized(address),
            size => address.saturating_add(size),
        };
        let mode = self.marks(address..address.saturating_add(1)).find_map(|(_, mode)| mode);
        let mode = mode.unwrap_or(named.mode);
        let (code, symbol, is_local) = (address..end, name.clone(), binding == Binding::Local);
        Function { name: names::shown(name), code, mode, symbol, is_local, is_choice: false }
    }

    fn end_of_unsized(&self, address: u64) -> u64 {
        let (_, later) = self.split_symbols(address);
        let next = later.iter().find(|named| match named.kind {
            SymbolKind::Label => named.symbol.binding != Binding::Local,
            kind => kind != SymbolKind::Mark,
        });
        self.code.end_of_unsized(address, next.map(|next| next.symbol.address))
    }

    /// The function whose symbol covers `address`.
    pub fn function_at(&self, address: u64) -> Option<Function> {
        let (before, _) = self.split_symbols(address);
        let nearest = before.iter().rfind(|named| named.kind == SymbolKind::Function)?;
        Some(self.function(nearest)).filter(|function| function.code.contains(&address))
    }

    /// The code of the FDE that covers `address`, as a function.
    pub(crate) fn unnamed_function_at(&self, address: u64, mode: Mode) -> Option<Function> {
        let code = self.code.described_at(address)?;
        let (name, symbol) = (format!("{:#x}", code.start), Vec::new());
        Some(Function { name, code, mode, symbol, is_local: true, is_choice: false })
    }

    /// What another object gets for `symbol`, if this one exports it. The inner `None` stands for
    /// code that cannot be probed.
    pub(crate) fn exports(&self, symbol: &[u8]) -> Option<Option<Vec<Function>>> {
        let mut exported = self
            .symbols
            .iter()
            .filter(|named| {
                named.symbol.binding != Binding::Local && unversioned(&named.symbol.name) == symbol
            })
            .peekable();
        exported.peek()?;
        let functions = exported.map(|named| match named.kind {
            SymbolKind::Indirect => self.all_choices(&self.function(named)),
            _ => Some(vec![self.function(named)]),
        });
        Some(functions.collect::<Option<Vec<_>>>().map(|functions| functions.concat()))
    }

    /// What `resolver` may choose, if all of that is known and can be probed.
    pub(crate) fn all_choices(&self, resolver: &Function) -> Option<Vec<Function>> {
        let choices = self.choices(resolver).ok().filter(|choices| !choices.prefers_vdso)?;
        Some(choices.functions).filter(|functions| !functions.is_empty())
    }

    pub(crate) fn file_offset(&self, address: u64) -> Result<u64> {
        Ok(self.elf.file_offset_of(address).ok_or(runwind_elf::Error::Unmapped(address))?)
    }

    /// Where in the file the variable at `address` has its first value.
    pub(crate) fn data_offset(&self, address: u64) -> Result<u64> {
        Ok(self.elf.file_range_from(address)?.start)
    }

    /// The address and size of each symbol that `name` may mean, as a probe at `site` finds them.
    pub(crate) fn symbols_from(&self, site: u64, name: &str) -> Vec<(Expression, u64)> {
        let places = self.symbols_called(name).into_iter();
        places.map(|(address, size)| (Expression::relocated(address, site), size)).collect()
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
            for (index, ProgramSymbol { kind, symbol, .. }) in self.symbols.iter().enumerate() {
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

    /// The symbols at or before `address`, and the others.
    fn split_symbols(&self, address: u64) -> (&[ProgramSymbol], &[ProgramSymbol]) {
        self.symbols.split_at(self.symbols.partition_point(|named| named.symbol.address <= address))
    }

    fn symbols_in(&self, code: Range<u64>) -> &[ProgramSymbol] {
        let [start, end] = [code.start, code.end]
            .map(|address| self.symbols.partition_point(|named| named.symbol.address < address));
        &self.symbols[start..end.max(start)]
    }

    /// Where mapping symbols say that code of some mode begins, or else data.
    pub(crate) fn marks(&self, code: Range<u64>) -> impl Iterator<Item = (u64, Option<Mode>)> + '_ {
        let marks = self.symbols_in(code).iter().filter(|named| named.kind == SymbolKind::Mark);
        marks.filter_map(|mark| {
            Some((mark.symbol.address, arch::mapping_symbol(&mark.symbol.name)?))
        })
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

    /// Its DWARF, which is indexed once for all specs.
    pub(crate) fn dwarf(&self) -> Result<Option<&Dwarf>> {
        let units = || self.debug.dwarf(&self.elf, Purpose::Variables);
        Ok(self.dwarf.get_or_try_init(|| units().map(|units| units.map(Dwarf::new)))?.as_ref())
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
        let cfa = table.section().ok()?.find(offset).ok()??.cfa;
        GoRegister::of(cfa).is_none().then_some(cfa)
    }
}
