// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One function of the source that has several entries, of which one passes its calls to another:
//! the versions of a symbol, and the variants of a C++ constructor or destructor.

use std::cell::LazyCell;
use std::collections::HashMap;

use runwind_instructions::{Class, Instruction};
use runwind_symbols::{demangle, unversioned, Plt, PltTarget};

use crate::error::Result;
use crate::names::{self, is_outer_variant};
use crate::program::{Function, Program};

/// No function has more entries. Any more are namesakes, or a resolver's choices.
const MAX_ENTRIES: usize = 64;
/// The most calls that one entry tests for.
const MAX_CALLS: usize = 8;

/// How one entry passes calls to the others, and gets calls from them.
#[derive(Clone, Default)]
pub(super) struct Forwarding {
    /// A number that only the entries of one function share.
    pub group: usize,
    /// Its jumps to another entry. They are no exits.
    pub jumps: Vec<Instruction>,
    /// Another entry jumps to it.
    pub is_jumped_to: bool,
    /// Where it returns to when another entry has called it.
    pub return_addresses: Vec<u64>,
}

/// Whether the function `outer` may pass its calls to `inner`.
fn may_forward(outer: &Function, inner: &[u8]) -> bool {
    is_outer_variant(&outer.symbol, inner)
        || !outer.is_local && unversioned(&outer.symbol) == unversioned(inner)
}

impl Program {
    /// How each of `functions` forwards calls to the others.
    pub(super) fn forwarding(&self, functions: &[Function]) -> Result<Vec<Forwarding>> {
        let alone = |group| Forwarding { group, ..Forwarding::default() };
        let mut all: Vec<_> = (0..functions.len()).map(alone).collect();
        let mut groups = HashMap::<_, Vec<usize>>::new();
        for (index, function) in functions.iter().enumerate() {
            groups.entry(demangle(names::original(&function.symbol).0)).or_default().push(index);
        }
        let stubs = LazyCell::new(|| Plt::new(&self.elf));
        for group in groups.values().filter(|group| (2..=MAX_ENTRIES).contains(&group.len())) {
            for &outer in group {
                let function = &functions[outer];
                all[outer].group = group[0];
                let mut inner = group.clone();
                inner.retain(|&own| own != outer && may_forward(function, &functions[own].symbol));
                if inner.is_empty() {
                    continue;
                }
                for instruction in self.sites(function)?.instructions() {
                    let Some(target) = instruction.direct_target() else { continue };
                    let is_stub = !function.code.contains(&target)
                        && matches!(stubs.find(&self.elf, target),
                            Some((_, PltTarget::Named(name))) if may_forward(function, name));
                    let is_target =
                        |&&index: &&usize| is_stub || functions[index].code.start == target;
                    let mut is_jump = false;
                    for &index in inner.iter().filter(is_target) {
                        if instruction.class != Class::Call {
                            (all[index].is_jumped_to, is_jump) = (true, true);
                        } else if all[index].return_addresses.len() < MAX_CALLS {
                            all[index].return_addresses.push(instruction.end());
                        }
                    }
                    if is_jump {
                        all[outer].jumps.push(instruction.clone());
                    }
                }
            }
        }
        Ok(all)
    }
}
