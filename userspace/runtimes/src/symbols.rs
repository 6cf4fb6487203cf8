// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What an interpreter's symbols say of its native code.

use std::ops::Range;

use runwind_elf::{Binding, Elf, Symbol, SymbolKind};
use runwind_instructions::{decode, Instruction, Mode};

/// The `main` of an interpreter's own program calls no more functions than this.
const CALLS_OF_OWN_MAIN: usize = 2;
/// Any program or library may have these.
const START_UP_CODE: [&[u8]; 7] = [
    b"main",
    b"_start",
    b"_init",
    b"_fini",
    b"__libc_csu_init",
    b"__libc_csu_fini",
    b"_dl_relocate_static_pie",
];
/// No evaluator is larger.
const MOST_FUNCTION_BYTES: u64 = 1 << 20;

/// The instructions of a function, up to the first that is invalid.
pub(crate) fn instructions(elf: &Elf, code: &Range<u64>) -> impl Iterator<Item = Instruction> {
    let (mode, start) = (elf.architecture().map(Mode::of), code.start);
    let bytes =
        elf.read(start, (code.end - start).min(MOST_FUNCTION_BYTES) as usize).unwrap_or_default();
    let mut address = start;
    std::iter::from_fn(move || {
        let instruction =
            decode(mode?, bytes.get(address.wrapping_sub(start) as usize..)?, address).ok()?;
        address = instruction.end();
        Some(instruction)
    })
}

pub(crate) struct Symbols<'a> {
    elf: &'a Elf,
    /// In the order of their addresses.
    all: Vec<(SymbolKind, Symbol)>,
}

impl<'a> Symbols<'a> {
    pub(crate) fn read(elf: &'a Elf) -> Self {
        let mut all = elf.all_symbols().unwrap_or_default();
        all.sort_by_key(|(_, symbol)| symbol.address);
        Self { elf, all }
    }

    /// The function or variable called `name`, if the object defines it.
    pub(crate) fn find(&self, name: &str) -> Option<&Symbol> {
        self.all.iter().map(|(_, symbol)| symbol).find(|symbol| symbol.name == name.as_bytes())
    }

    /// The code of the function `name`, with the part that the compiler has moved away as cold.
    pub(crate) fn function(&self, name: &str) -> Vec<Range<u64>> {
        let code = |symbol: &Symbol| symbol.address..symbol.address.saturating_add(symbol.size);
        let Some(hot) = self.find(name).map(code) else { return Vec::new() };
        let cold =
            self.find(&format!("{name}.cold")).map(code).or_else(|| self.unnamed_cold_part(&hot));
        [hot].into_iter().chain(cold).collect()
    }

    /// The function without a name that most branches out of `hot` lead into, past its start.
    fn unnamed_cold_part(&self, hot: &Range<u64>) -> Option<Range<u64>> {
        let branches =
            instructions(self.elf, hot).filter(|instruction| !instruction.calls_function());
        let targets = branches.filter_map(|branch| branch.direct_target());
        let mut targets = Vec::from_iter(targets.filter(|target| !hot.contains(target)));
        targets.sort_unstable();
        let middle = *targets.get(targets.len() / 2)?;
        let is_entered = |function: &Range<u64>| {
            targets.iter().any(|target| (function.start + 1..function.end).contains(target))
        };
        let functions = self.elf.function_ranges().ok()?;
        functions.into_iter().find(|function| function.contains(&middle)).filter(is_entered)
    }

    /// Whether `main` does nothing but hand over to the interpreter.
    fn only_starts(&self, main: &Symbol) -> bool {
        let code = main.address..main.address.saturating_add(main.size);
        let leaves = |instruction: &Instruction| {
            instruction.direct_target().is_some_and(|target| !code.contains(&target))
        };
        instructions(self.elf, &code).filter(leaves).count() <= CALLS_OF_OWN_MAIN
    }

    /// The interpreter's own code, whose global functions `is_own` tells by their names. Other
    /// functions go with their global neighbours, so that a program which embeds it keeps its frames.
    pub(crate) fn own_code(&self, is_own: impl Fn(&[u8]) -> bool) -> Vec<Range<u64>> {
        let is_embedded = self.find("main").is_some_and(|main| !self.only_starts(main));
        // The functions of a program that embeds it are linked right after these.
        let is_neutral =
            |symbol: &Symbol| !is_embedded && START_UP_CODE.contains(&&symbol.name[..]);
        let globals = self.all.iter().filter(|(kind, symbol)| {
            *kind == SymbolKind::Function && symbol.binding != Binding::Local && !is_neutral(symbol)
        });
        let globals = Vec::from_iter(globals.map(|(_, symbol)| symbol));
        let runs = globals.chunk_by(|one, next| is_own(&one.name) == is_own(&next.name));
        let mut own = Vec::from_iter(runs.filter(|run| is_own(&run[0].name)).map(|run| {
            let last = run[run.len() - 1];
            run[0].address..last.address.saturating_add(last.size)
        }));
        // Where the interpreter is nearly all, the code before and after all globals is its own too.
        let size = |code: &[Range<u64>]| {
            code.iter().map(|range| range.end - range.start).fold(0, u64::saturating_add)
        };
        if size(&own) >= size(&self.elf.code_ranges()) / 3 * 2 {
            let is_own = |end: Option<&&Symbol>| end.is_some_and(|symbol| is_own(&symbol.name));
            if let Some(first) = own.first_mut().filter(|_| is_own(globals.first())) {
                first.start = 0;
            }
            if let Some(last) = own.last_mut().filter(|_| is_own(globals.last())) {
                last.end = u64::MAX;
            }
        }
        own
    }
}
