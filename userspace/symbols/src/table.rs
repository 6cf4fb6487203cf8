// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The symbol at an address.

use std::cmp::Reverse;

use runwind_elf::{Binding, Elf, Symbol};

use crate::CodeMap;

/// Without `@VERSION` or `@@VERSION`. Go's symbols may have an `@` in a module path or a type.
pub fn unversioned(name: &[u8]) -> &[u8] {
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

/// Finds the code symbol at an address.
pub struct SymbolTable {
    /// By address and then from large to small, with one name for each range.
    sorted: Vec<Symbol>,
    /// Their addresses, which a search goes through faster.
    addresses: Vec<u64>,
    /// For each symbol, the nearest earlier one that covers its start.
    enclosing: Vec<Option<usize>>,
    /// The table has local functions too, so hardly any function lacks a symbol.
    is_complete: bool,
}

impl SymbolTable {
    /// Of several names for one function, keeps the one that people know best.
    pub fn new(mut sorted: Vec<Symbol>) -> Self {
        fn preference(symbol: &Symbol) -> impl Ord + '_ {
            let name = unversioned(&symbol.name);
            let (local, weak) = (symbol.binding == Binding::Local, symbol.binding == Binding::Weak);
            (local, underscores(name), weak, name.len(), name)
        }
        let is_complete = sorted.iter().any(|symbol| symbol.binding == Binding::Local);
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
        let addresses = sorted.iter().map(|symbol| symbol.address).collect();
        Self { sorted, addresses, enclosing, is_complete }
    }

    fn last_at_or_before(&self, address: u64) -> Option<usize> {
        self.addresses.partition_point(|&start| start <= address).checked_sub(1)
    }

    /// The innermost symbol whose size takes in `address`.
    pub fn covering(&self, address: u64) -> Option<&Symbol> {
        std::iter::successors(self.last_at_or_before(address), |&index| self.enclosing[index])
            .map(|index| &self.sorted[index])
            .find(|symbol| address < end(symbol))
    }

    /// The symbol without a size that reaches `address`, unless that is part of a function that
    /// has one. Without an FDE it reaches as far as its instructions lead, as a function without a
    /// symbol may follow. `code` is that of `elf`, and is asked for only if it is needed.
    pub fn label_reaching<'c>(
        &self,
        elf: &Elf,
        address: u64,
        code: impl FnOnce() -> &'c CodeMap,
    ) -> Option<&Symbol> {
        let index = self.last_at_or_before(address)?;
        let (label, next) = (&self.sorted[index], self.sorted.get(index + 1));
        if label.size != 0 || self.enclosing[index].is_some() {
            return None;
        }
        let code = code();
        let mut end = code.end_of_unsized(label.address, next.map(|next| next.address));
        if address < end && code.described_at(label.address).is_none() {
            let flow = code.flow(elf, label.address..end);
            if !(flow.is_open && self.is_complete) {
                end = flow.end;
            }
        }
        (address < end).then_some(label)
    }
}

/// Of several names for one address, people know the one with the fewest leading underscores.
pub(crate) fn underscores(name: &[u8]) -> usize {
    name.iter().take_while(|&&byte| byte == b'_').count()
}
