// SPDX-License-Identifier: GPL-2.0 OR MIT

//! All the code that a FUNCTION stands for, and what keeps its hits from being its calls.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use runwind_elf::{Binding, SymbolKind};
use runwind_symbols::{demangle_with_parameters, suggestion, unversioned};

use crate::error::{Error, Result};
use crate::names::{self, listed, Change, Pattern};
use crate::program::{Function, Program, ProgramSymbol};
use crate::sites::{Body, InlinedCall};

/// What a name or a glob stands for in one [`Program`].
#[derive(Default)]
pub struct Selection {
    /// By address. An indirect function stands for all that its resolver may choose.
    pub functions: Vec<Function>,
    /// The calls to the functions that were inlined, as far as the program says.
    pub inlined: Vec<InlinedCall>,
    /// The functions that run in the vDSO, where no probe can go.
    pub in_vdso: BTreeSet<String>,
    /// How else the hits differ from the calls.
    pub warnings: Vec<String>,
    pub(crate) is_glob: bool,
    /// The program says where each of the functions is inlined.
    pub(crate) is_described: bool,
}

impl Selection {
    /// What the user must know about [`Selection::in_vdso`].
    pub fn vdso_problem(&self) -> Option<String> {
        let names = listed(self.in_vdso.iter().cloned());
        (!names.is_empty()).then(|| Error::InVdso(names).to_string())
    }
}

/// The warning for a text that was not meant as a glob, perhaps, but matches only as one.
fn far_fetched(selection: &Selection) -> String {
    let symbols = selection.functions.iter().map(|function| &function.symbol);
    let functions = symbols.map(|symbol| names::shown(&demangle_with_parameters(symbol)));
    let names = listed(functions.chain(selection.inlined.iter().map(|call| call.name.clone())));
    format!("no function has just this name, so it is a glob, which matches {names}")
}

/// The warning for the functions that have a remainder among `symbols`, where nothing says where
/// their start is inlined.
pub(crate) fn partly_inlined<'a>(
    pattern: &Pattern,
    symbols: impl Iterator<Item = &'a [u8]>,
) -> Option<String> {
    let remainders = symbols.filter(|symbol| pattern.matches_remainder(symbol));
    let names = listed(remainders.map(|symbol| names::shown(names::original(symbol).0)));
    (!names.is_empty())
        .then(|| format!("the compiler has inlined the start of {names}, so calls are missed"))
}

/// The error for a `name` that is none of `symbols`.
pub(crate) fn no_function<'a>(
    name: &str,
    hint: &'static str,
    symbols: impl Iterator<Item = &'a [u8]>,
) -> Error {
    let known = Vec::from_iter(symbols.map(|symbol| names::shown(unversioned(symbol))));
    Error::NoFunction {
        name: names::shown(name.as_bytes()),
        hint,
        suggestion: suggestion(name, &known),
    }
}

impl Program {
    /// All that a name or a glob stands for. An exact name wins over a glob.
    pub fn select(&self, name: &str) -> Result<Selection> {
        for pattern in &Pattern::readings(name) {
            let mut selection = self.match_symbols(pattern)?;
            if let Err(problem) = self.add_inlined(&mut selection, pattern) {
                selection.warnings.push(format!("inlined calls are missed: {problem}"));
            }
            let Selection { functions, inlined, in_vdso, .. } = &selection;
            if functions.is_empty() && inlined.is_empty() && in_vdso.is_empty() {
                continue;
            }
            if !selection.is_described {
                let symbols = self.symbols.iter().filter(|named| !self.is_go(named.symbol.address));
                let warning = partly_inlined(pattern, symbols.map(|named| &named.symbol.name[..]));
                selection.warnings.extend(warning.map(|text| text + "; build it with -g"));
            }
            selection.warnings.extend(self.shared_code(&selection, pattern));
            if pattern.is_far_fetched {
                selection.warnings.push(far_fetched(&selection));
            }
            return Ok(selection);
        }
        let hint = if self.symbols.iter().any(|named| named.symbol.binding == Binding::Local) {
            "; it may be inlined everywhere, or in another object"
        } else {
            "; the file is stripped, so only the functions that it exports have names, unless its \
             debug file is installed"
        };
        let functions = self.symbols.iter().filter(|named| named.kind != SymbolKind::Data);
        Err(no_function(name, hint, functions.map(|named| &named.symbol.name[..])))
    }

    fn match_symbols(&self, pattern: &Pattern) -> Result<Selection> {
        let mut selection = Selection { is_glob: pattern.is_glob, ..Selection::default() };
        let is_match = |ProgramSymbol { kind, symbol, .. }: &&ProgramSymbol| match kind {
            SymbolKind::Data | SymbolKind::Mark => false,
            SymbolKind::Label if pattern.is_glob && symbol.binding == Binding::Local => false,
            _ if self.is_go(symbol.address) => pattern.matches_name(&symbol.name),
            _ => pattern.matches(&symbol.name),
        };
        let mut matching: Vec<_> = self.symbols.iter().filter(is_match).collect();
        // Of several names for one address, people know the shortest.
        matching.sort_by_key(|named| named.symbol.name.len());
        let mut functions = BTreeMap::new();
        for named in matching {
            let mut all = vec![self.function(named)];
            if named.kind == SymbolKind::Indirect {
                let name = names::shown(unversioned(&named.symbol.name));
                let choices = self.choices(&all[0])?;
                all = choices.functions;
                if choices.prefers_vdso {
                    selection.in_vdso.insert(name);
                } else if all.is_empty() {
                    let problem = Error::UnresolvedIfunc(name);
                    if !pattern.is_glob {
                        return Err(problem);
                    }
                    selection.warnings.push(problem.to_string());
                }
            }
            for function in all.into_iter().filter(|function| !function.code.is_empty()) {
                functions.entry(function.code.start).or_insert(function);
            }
        }
        selection.warnings.dedup();
        let mut namesakes = HashMap::<Vec<u8>, usize>::new();
        for function in functions.values() {
            *namesakes.entry(function.symbol.clone()).or_default() += 1;
        }
        functions.retain(|_, function| {
            namesakes[&function.symbol] == 1 || !self.is_go_wrapper(function)
        });
        selection.functions = functions.into_values().collect();
        Ok(selection)
    }

    /// Whether `function` only passes its calls on to another of its name, in another convention.
    fn is_go_wrapper(&self, function: &Function) -> bool {
        let go_function = |address| self.go.as_ref()?.table.function(address);
        let Some(own) = go_function(function.code.start) else { return false };
        let is_namesake = |target: u64| {
            let other = go_function(target).filter(|other| other.code.start == target);
            other.is_some_and(|other| other.name == own.name && other.code != own.code)
        };
        !own.is_assembly()
            && Body::read(self, function.code.clone(), function.mode).is_ok_and(|body| {
                let instructions = body.instructions.values();
                instructions.filter_map(|instruction| instruction.direct_target()).any(is_namesake)
            })
    }

    fn add_inlined(&self, selection: &mut Selection, pattern: &Pattern) -> Result<()> {
        let starts = selection.functions.iter().map(|function| function.code.start).collect();
        let dwarf = self.dwarf()?;
        let mut instances = dwarf.map_or(Ok(Vec::new()), |own| own.instances(pattern, &starts))?;
        if !instances.iter().any(|instance| self.is_go(instance.host)) {
            instances.extend(self.go.iter().flat_map(|go| go.instances(&self.elf, pattern)));
        }
        selection.inlined = self.inlined_calls(instances)?;
        selection.is_described = starts
            .into_iter()
            .all(|start| self.is_go(start) || dwarf.is_some_and(|dwarf| dwarf.describes(start)));
        Ok(())
    }

    /// The warning that other functions have the same code, as aliases, by the linker's folding or
    /// by their resolvers' choice.
    fn shared_code(&self, selection: &Selection, pattern: &Pattern) -> Option<String> {
        let source_name = |symbol: &[u8]| {
            let (original, change) = names::original(symbol);
            let name = demangle_with_parameters(original);
            // A library's names for its own use start with an underscore.
            let is_public = !name.starts_with(b"_") || pattern.matches(symbol);
            (change < Change::Remainder && is_public).then(|| names::shown(&name))
        };
        let own = selection.functions.iter().filter(|function| !self.is_go(function.code.start));
        let own: HashMap<_, _> = own.map(|function| (function.code.start, function)).collect();
        let mut pairs = Vec::new();
        for named in self.symbols.iter().filter(|_| !own.is_empty()) {
            let starts = match named.kind {
                SymbolKind::Function => vec![named.symbol.address],
                SymbolKind::Indirect => {
                    let choices = self.choices(&self.function(named)).into_iter();
                    let choices = choices.flat_map(|choices| choices.functions);
                    choices.map(|choice| choice.code.start).collect()
                }
                _ => continue,
            };
            for function in starts.iter().filter_map(|start| own.get(start)) {
                // A resolver's choice has a name of its own, by which nobody calls it.
                let is_choice = named.kind == SymbolKind::Function && function.is_choice;
                let names = source_name(&function.symbol).zip(source_name(&named.symbol.name));
                pairs.extend(names.filter(|(name, other)| name != other && !is_choice));
            }
        }
        let (shared, others): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let (shared, others) = (listed(shared), listed(others));
        let problem = "whose calls cannot be told from its own";
        (!shared.is_empty()).then(|| format!("{shared} shares its code with {others}, {problem}"))
    }
}
