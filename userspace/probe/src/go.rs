// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What Go's own table says about a program's functions.

use std::collections::HashSet;

use runwind_elf::{Binding, Elf, GoFunction, GoTable, Symbol};

use crate::arch::Arch;
use crate::names::Pattern;
use crate::sites::{Body, Instance};
use crate::variables::{Convention, GoConvention};
use crate::{Function, Program};

/// The linker adds this to the symbol of a function that takes all its arguments on the stack.
const STACK_SUFFIX: &[u8] = b".abi0";
/// Go code that assembly calls. It has a wrapper of its own name only if their conventions differ.
const CALLED_FROM_ASSEMBLY: &[u8] = b"runtime.schedinit";

pub(crate) struct Go {
    table: GoTable,
    passes_in_registers: bool,
    has_symbols: bool,
}

impl Go {
    /// Also returns the symbols of those functions that `known` lacks, or has under another name.
    pub fn read<'a>(
        elf: &Elf,
        known: impl Iterator<Item = &'a Symbol>,
    ) -> Option<(Self, Vec<Symbol>)> {
        let table = GoTable::read(elf)?;
        let known: HashSet<_> = known.map(|symbol| (symbol.address, &symbol.name[..])).collect();
        let is_known =
            |function: &GoFunction| known.contains(&(function.code.start, function.name));
        let missing = table.functions().filter(|function| !is_known(function));
        // Names may share their bytes, so copies of all could be far larger than the file.
        let mut room = 1usize << 30;
        let missing = missing.map_while(|GoFunction { code, name, .. }| {
            room = room.checked_sub(name.len())?;
            let (address, size) = (code.start, code.end - code.start);
            Some(Symbol { address, size, name: name.to_vec(), binding: Binding::Local })
        });
        let missing = missing.collect();
        let namesakes =
            || table.functions().filter(|function| function.name == CALLED_FROM_ASSEMBLY);
        let passes_in_registers = namesakes().count() > 1;
        let has_symbols = namesakes().any(|function| is_known(&function));
        Some((Self { table, passes_in_registers, has_symbols }, missing))
    }

    pub fn holds(&self, address: u64) -> bool {
        self.table.code().contains(&address)
    }
}

impl Program {
    fn go_function(&self, address: u64) -> Option<GoFunction<'_>> {
        self.go.as_ref()?.table.function(address)
    }

    /// How `function` is called, if it is Go's.
    pub(crate) fn go_convention(&self, arch: &Arch, function: &Function) -> Option<Convention> {
        let (go, entry) = (self.go.as_ref()?, self.go_function(function.code.start)?);
        if go.passes_in_registers && entry.is_assembly() && !go.has_symbols {
            let reason = "it is assembly, which may have either of Go's conventions";
            return Some(Convention::Unknown(reason));
        }
        let is_on_stack = !go.passes_in_registers
            || self.aliases(function).any(|symbol| symbol.name.ends_with(STACK_SUFFIX));
        Some(Convention::Go(GoConvention {
            registers: if is_on_stack { &[] } else { arch.go_arguments },
            float_registers: if is_on_stack { 0 } else { arch.go_float_arguments },
            frame_size: entry.argument_size(),
            words: entry.argument_words(&self.elf),
            is_generic: entry.name.contains(&b'['),
        }))
    }

    /// The CFA minus SP at `address`, if that is Go code.
    pub(crate) fn go_cfa_offset(&self, arch: &Arch, address: u64) -> Option<i64> {
        let size = self.go_function(address)?.frame_size(address)?;
        Some(i64::from(size) + if arch.link.is_some() { 0 } else { 8 })
    }

    /// Whether `function` only passes its calls on to another of its name, in another convention.
    pub(crate) fn is_go_wrapper(&self, function: &Function) -> bool {
        let Some(own) = self.go_function(function.code.start) else { return false };
        let is_namesake = |target: u64| {
            let other = self.go_function(target).filter(|other| other.code.start == target);
            other.is_some_and(|other| other.name == own.name && other.code != own.code)
        };
        !own.is_assembly()
            && Body::read(self, function.code.clone(), function.mode).is_ok_and(|body| {
                let instructions = body.instructions.values();
                instructions.filter_map(|instruction| instruction.direct_target()).any(is_namesake)
            })
    }

    /// The inlined calls to the functions that `pattern` matches.
    pub(crate) fn go_instances(&self, pattern: &Pattern) -> Vec<Instance> {
        let mut instances = Vec::new();
        for host in self.go.iter().flat_map(|go| go.table.functions()) {
            let callees = host.inlined_callees(&self.elf);
            if !callees.iter().any(|callee| pattern.matches_name(callee)) {
                continue;
            }
            for (callee, code) in callees.into_iter().zip(host.inlined_code(&self.elf)) {
                if pattern.matches_name(callee) {
                    let (name, host) = (crate::names::shown(callee), host.code.start);
                    instances.push(Instance { name, host, code, entry: None, starts: Vec::new() });
                }
            }
        }
        instances
    }
}
