// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The names that the file itself carries.
//!
//! The format has one record with a name for an address: `PERF_RECORD_KSYMBOL`. perf believes it
//! without opening any file, and follows a call chain into the kernel's address space at any
//! depth. So every frame that perf could not name, or might name wrongly, is a kernel symbol.
//!
//! The kernel's image is never mapped, or perf would take names from whatever kernel runs at the time.

use super::records::{self, CONTEXT_MAX};
use crate::tables::OrderedMap;
use crate::text::push_escaped;
use crate::{lookup_offset, Frame, FrameKind, ObjectKey};

/// Where made-up addresses start. Every kernel's code is far above them.
const FIRST_ADDRESS: u64 = 0x1000_0000;
/// perf has 512 bytes for a name.
const LONGEST_NAME: usize = 500;
/// perf drops a symbol that starts like an assembler's label. It takes a symbol's name for that of
/// a file too, and would read lines from one that starts like a path.
const MISREAD_PREFIXES: [&str; 5] = ["$", ".L", "L0", "/", "../"];

#[derive(PartialEq, Eq, Hash)]
struct Symbol {
    name: String,
    object: Option<ObjectKey>,
    /// As in [`Frame::function_start`].
    start: u64,
    is_kernel: bool,
}

/// A distance from the start of one of the [`Symbols`].
#[derive(Clone, Copy)]
pub(super) struct SymbolOffset {
    pub(super) symbol: usize,
    pub(super) distance: u32,
}

/// Each symbol has a length that just covers its frames.
#[derive(Default)]
pub(super) struct Symbols(OrderedMap<Symbol, u32>);

impl Symbols {
    pub(super) fn add_marker(&mut self, name: String) -> SymbolOffset {
        self.add(Symbol { name, object: None, start: 0, is_kernel: false }, 0)
    }

    pub(super) fn add_frame(&mut self, name: String, frame: &Frame) -> SymbolOffset {
        let (start, is_kernel) = (frame.function_start, frame.kind == FrameKind::Kernel);
        let distance = lookup_offset(frame.address).saturating_sub(start);
        let distance = u32::try_from(distance).ok().filter(|&fitting| fitting < u32::MAX);
        let symbol = Symbol { name, object: frame.object_key(), start, is_kernel };
        self.add(symbol, distance.unwrap_or(0))
    }

    fn add(&mut self, symbol: Symbol, distance: u32) -> SymbolOffset {
        let entry = self.0.entry(symbol);
        let symbol = entry.index();
        let length = entry.or_default();
        *length = (*length).max(distance + 1);
        SymbolOffset { symbol, distance }
    }

    /// Where each symbol starts. No two overlap.
    ///
    /// The kernel's own keep their true addresses, for readers that use kallsyms, unless another
    /// has the place: a module or a BPF program can take over that of an earlier one.
    pub(super) fn addresses(&self) -> Vec<u64> {
        let (mut addresses, mut free) = (Vec::new(), FIRST_ADDRESS);
        for &length in self.0.values() {
            addresses.push(free);
            free += u64::from(length);
        }
        let mut of_kernel =
            Vec::from_iter(self.0.iter().enumerate().filter(|(_, (symbol, _))| symbol.is_kernel));
        of_kernel.sort_by_key(|(_, (symbol, _))| symbol.start);
        for (index, (symbol, &length)) in of_kernel {
            let end = symbol.start.saturating_add(length.into());
            if symbol.start >= free && end < CONTEXT_MAX {
                (addresses[index], free) = (symbol.start, end);
            }
        }
        addresses
    }

    /// The records come in the order of their addresses, since perf keeps them in a sorted array.
    pub(super) fn records(&self, addresses: &[u64]) -> Vec<u8> {
        let mut placed = Vec::from_iter(addresses.iter().zip(&self.0));
        placed.sort_unstable_by_key(|&(address, _)| address);
        let records = placed.into_iter().map(|(&address, (symbol, &length))| {
            records::ksymbol(address, length, &accepted_name(&symbol.name))
        });
        records.flatten().collect()
    }
}

fn accepted_name(name: &str) -> String {
    let mut accepted = String::new();
    let is_misread = MISREAD_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    let (escaped, rest) = name.split_at(is_misread.into());
    push_escaped(&mut accepted, escaped.as_bytes());
    for character in rest.chars() {
        if accepted.len() >= LONGEST_NAME {
            return accepted + "...";
        }
        accepted.push(character);
    }
    if accepted.is_empty() {
        accepted += "[unknown]";
    }
    accepted
}
