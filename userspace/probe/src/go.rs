// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What Go's own table says about a program's functions.

use std::collections::HashSet;
use std::sync::Arc;

use runwind_elf::{Binding, Elf, GoFunction, GoTable, Symbol, SymbolKind};

use crate::arch::Arch;
use crate::names::{shown, Pattern};
use crate::variables::{CallingConvention, GoConvention, Instance};

/// The linker adds this to the symbol of a function that takes all its arguments on the stack.
const STACK_SUFFIX: &[u8] = b".abi0";
/// Go code that assembly calls. It has a wrapper of its own name only if their conventions differ.
const CALLED_FROM_ASSEMBLY: &[u8] = b"runtime.schedinit";

pub(crate) struct Go {
    pub table: Arc<GoTable>,
    passes_in_registers: bool,
    has_symbols: bool,
}

impl Go {
    /// Also returns the symbols of those functions that `known` lacks, or has under another name.
    pub fn read(elf: &Elf, known: &[(SymbolKind, Symbol)]) -> Option<(Self, Vec<Symbol>)> {
        let table = elf.go_table()?.clone();
        let known: HashSet<_> = known.iter().map(|(_, own)| (own.address, &own.name[..])).collect();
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

    /// How the function at `start`, whose symbols are `aliases`, is called, if it is Go's.
    pub fn convention<'a>(
        &self,
        elf: &Elf,
        arch: &Arch,
        start: u64,
        mut aliases: impl Iterator<Item = &'a Symbol>,
    ) -> Option<CallingConvention> {
        let entry = self.table.function(start)?;
        if self.passes_in_registers && entry.is_assembly() && !self.has_symbols {
            let reason = "it is assembly, which may have either of Go's conventions";
            return Some(CallingConvention::Unknown(reason));
        }
        let is_on_stack =
            !self.passes_in_registers || aliases.any(|symbol| symbol.name.ends_with(STACK_SUFFIX));
        let (registers, float_registers) =
            if is_on_stack { (&[][..], 0) } else { arch.go_registers };
        Some(CallingConvention::Go(GoConvention {
            registers,
            float_registers,
            frame_size: entry.argument_size(),
            words: entry.argument_words(elf),
            is_generic: entry.name.contains(&b'['),
        }))
    }

    /// The CFA minus SP at `address`, if that is Go code.
    pub fn cfa_offset(&self, arch: &Arch, address: u64) -> Option<i64> {
        let size = self.table.function(address)?.frame_size(address)?;
        Some(i64::from(size) + if arch.link.is_some() { 0 } else { 8 })
    }

    /// The inlined calls to the functions that `pattern` matches.
    pub fn instances(&self, elf: &Elf, pattern: &Pattern) -> Vec<Instance> {
        let mut instances = Vec::new();
        for host in self.table.functions() {
            let callees = host.inlined_callees(elf);
            if !callees.iter().any(|callee| pattern.matches_name(callee)) {
                continue;
            }
            for (callee, code) in callees.into_iter().zip(host.inlined_code(elf)) {
                if pattern.matches_name(callee) {
                    let (name, host) = (shown(callee), host.code.start);
                    instances.push(Instance { name, host, code, entry: None, starts: Vec::new() });
                }
            }
        }
        instances
    }
}
