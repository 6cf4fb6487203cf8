// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes that sample what an object's allocator hands out, and see it given back.

use std::collections::BTreeMap;

use runwind_core::fetch::Step;
use runwind_elf::{Elf, SymbolKind};
use runwind_steps::Expression;
use runwind_symbols::{unversioned, Plt, SiteKind};

use super::call_keys::{take_block, CallKey, Outcome, Tag, SPARE_VARIABLE};
use super::ends::{Callee, Followed};
use super::Plan;
use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::probe::{Place, Probe, Role};
use crate::program::{Function, Program};

/// Sizes within one such step share a stratum.
const SIZE_CLASS: u64 = 16;
const MAP_FIXED: u64 = 0x10;
const MAP_ANONYMOUS: u64 = 0x20;
/// jemalloc may be built with these before its names, as it is for Rust.
const PREFIXES: [&str; 3] = ["", "je_", "_rjem_"];
/// How the symbols of `operator new` and `operator delete` go on. Placement is left out.
const NEW_ENDINGS: [&str; 4] =
    ["", "RKSt9nothrow_t", "St11align_val_t", "St11align_val_tRKSt9nothrow_t"];
const SIZED_ENDINGS: [&str; 2] = ["m", "mSt11align_val_t"];

/// What a function does. Numbers are the positions of arguments, whose product is the size.
#[derive(Clone, Copy)]
enum Operation {
    Allocate(&'static [usize]),
    /// The first argument is a block that it frees.
    Reallocate(&'static [usize]),
    /// `posix_memalign`, which stores the address.
    AllocateInto,
    Free,
    Map,
    Remap,
    Unmap,
}

fn operation(symbol: &[u8]) -> Option<Operation> {
    use Operation::*;
    let symbol = str::from_utf8(unversioned(symbol)).ok()?;
    let ending = |starts: [&str; 2]| starts.iter().find_map(|start| symbol.strip_prefix(start));
    if let Some(ending) = ending(["_Znwm", "_Znam"]) {
        return NEW_ENDINGS.contains(&ending).then_some(Allocate(&[0]));
    }
    if let Some(ending) = ending(["_ZdlPv", "_ZdaPv"]) {
        return (NEW_ENDINGS.contains(&ending) || SIZED_ENDINGS.contains(&ending)).then_some(Free);
    }
    PREFIXES.iter().filter_map(|prefix| symbol.strip_prefix(prefix)).find_map(|name| match name {
        "malloc" | "valloc" | "pvalloc" | "mallocx" => Some(Allocate(&[0])),
        "calloc" => Some(Allocate(&[0, 1])),
        "memalign" | "aligned_alloc" => Some(Allocate(&[1])),
        "realloc" | "rallocx" => Some(Reallocate(&[1])),
        "reallocarray" => Some(Reallocate(&[1, 2])),
        "posix_memalign" => Some(AllocateInto),
        "free" | "free_sized" | "free_aligned_sized" | "dallocx" | "sdallocx" => Some(Free),
        "mmap" | "mmap64" => Some(Map),
        "mremap" => Some(Remap),
        "munmap" => Some(Unmap),
        _ => None,
    })
}

impl Program {
    /// Whether `elf` defines any function that [`plan_heap`](Self::plan_heap) would probe.
    pub fn has_allocator(elf: &Elf) -> bool {
        let is_probed = |(kind, symbol): &(_, runwind_elf::Symbol)| {
            *kind == SymbolKind::Function && operation(&symbol.name).is_some()
        };
        elf.all_symbols().is_ok_and(|symbols| symbols.iter().any(is_probed))
    }

    /// The probes that take a sample for every `period` bytes that are allocated.
    pub fn plan_heap(&self, period: u64) -> Result<Plan> {
        let arch = self.arch.ok_or(Error::NotProbeable)?;
        let mut functions = BTreeMap::new();
        for named in self.symbols.iter().filter(|named| named.kind == SymbolKind::Function) {
            if let Some(operation) = operation(&named.symbol.name) {
                functions.entry(named.symbol.address).or_insert((self.function(named), operation));
            }
        }
        // C may have a static function with such a name, and another purpose. A library has hidden
        // its own allocator only if it has the whole of one.
        let has_own_malloc =
            functions.values().any(|(function, _)| function.symbol.ends_with(b"malloc"));
        functions.retain(|_, (function, _)| !function.is_local || has_own_malloc);

        let (mut plan, stubs) = (Plan::default(), Plt::new(&self.elf));
        // All have one tag. Of two that one call enters, the last decides whether it is sampled.
        let tag = Tag::new(u32::MAX, 0);
        for (function, operation) in functions.into_values() {
            if self.only_passes_on(&function, &stubs)? {
                continue;
            }
            let place = Place::File(self.file_offset(function.code.start)?);
            for (role, steps) in steps_of(operation, arch, tag, period) {
                if role.has_stack() {
                    let (start, function, outcome) =
                        (plan.probes.len(), function.clone(), Outcome::Address);
                    plan.followed.push(Followed {
                        start,
                        function,
                        arch,
                        is_go: false,
                        tag,
                        outcome,
                    });
                }
                let probe = Probe::new(function.name.clone(), SiteKind::Entry, place, steps);
                plan.probes.push(Probe { role, ..probe });
            }
        }
        Ok(plan)
    }

    /// Whether it does nothing but jump to another of these functions, whose probe is then enough.
    fn only_passes_on(&self, function: &Function, stubs: &Plt) -> Result<bool> {
        let sites = self.sites(function)?;
        let [exit] = &sites.exits[..] else { return Ok(false) };
        let is_short = sites.instructions().all(|other| other.is_nop || other.effects.is_empty());
        Ok(is_short
            && sites.instructions().count() <= 2
            && match self.callee(exit, function, stubs) {
                Callee::Import(symbol) => operation(&symbol).is_some(),
                Callee::Own(callees) => callees
                    .iter()
                    .all(|callee| !callee.is_local && operation(&callee.symbol).is_some()),
                Callee::Undescribed(_) | Callee::Unknown => false,
            })
    }
}

fn steps_of(operation: Operation, arch: &Arch, tag: Tag, period: u64) -> Vec<(Role, Vec<Step>)> {
    let argument = |position: usize| Expression::register(arch.arguments[position]);
    let key = CallKey::new(tag, arch.bare_cfa(), arch.bare_return_address());
    let start = |weight: Expression, result_place| {
        let (set_weight, weight) = weight.stored_in(SPARE_VARIABLE);
        let opening = key.clone().start_allocation(result_place);
        [key.forget(), set_weight, weight.clone().required(), opening, weight.fetched()].concat()
    };
    // The caller and the depth tell most stacks apart without a walk, and the size most of those
    // that call through one wrapper.
    let place = (arch.bare_cfa() << 16) ^ arch.bare_return_address();
    let allocate = |factors: &[usize], result_place| {
        let size =
            factors[1..].iter().fold(argument(factors[0]), |size, &next| size * argument(next));
        let stratum = place.clone() ^ ((size.clone() & !(SIZE_CLASS - 1)) << 44);
        (Role::Allocates, start(stratum.sample(size, period), result_place))
    };
    let free =
        || (Role::Frees, [take_block(argument(0)).required(), argument(0).fetched()].concat());
    let range = || {
        [
            take_block(argument(0)).stored_in(SPARE_VARIABLE).0,
            argument(0).fetched(),
            argument(1).fetched(),
        ]
        .concat()
    };
    match operation {
        Operation::Allocate(factors) => vec![allocate(factors, 0.into())],
        Operation::Reallocate(factors) => vec![allocate(factors, 0.into()), free()],
        Operation::AllocateInto => vec![allocate(&[2], argument(0))],
        Operation::Free => vec![free()],
        Operation::Map => {
            // A file's pages and a mere reservation are not the program's memory.
            let is_memory =
                !(argument(3) & MAP_ANONYMOUS).equals(0) & !(argument(2) << 32).equals(0);
            let replaces = [(argument(3) & MAP_FIXED).required(), range()].concat();
            vec![(Role::Maps, start(argument(1) * is_memory, 0.into())), (Role::Unmaps, replaces)]
        }
        Operation::Remap => vec![(Role::Remaps, [start(argument(2), 0.into()), range()].concat())],
        Operation::Unmap => vec![(Role::Unmaps, range())],
    }
}
