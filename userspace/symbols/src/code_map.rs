// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where functions begin and end, as far as a file shows that without symbols.

use std::cell::RefCell;
use std::ops::Range;

use runwind_elf::Elf;
use rustc_hash::FxHashMap;

use crate::flow::{self, Flow};

/// The code of a file's sections and of its FDEs, at link-time addresses.
pub struct CodeMap {
    sections: Vec<Range<u64>>,
    /// The code of each FDE, by start.
    fdes: Vec<Range<u64>>,
    /// The flow from each label that has been followed, by its address.
    flows: RefCell<FxHashMap<u64, Flow>>,
}

impl CodeMap {
    /// Damaged unwind data describes nothing.
    pub fn new(elf: &Elf) -> Self {
        let fdes = elf.function_ranges().unwrap_or_default();
        Self { sections: elf.code_ranges(), fdes, flows: RefCell::default() }
    }

    /// Roughly the bytes of memory that the map takes.
    pub fn size(&self) -> usize {
        size_of_val(&self.fdes[..])
    }

    /// The code of the FDE that covers `address`.
    pub fn described_at(&self, address: u64) -> Option<Range<u64>> {
        let (begun, _) = self.split_at(address);
        begun.last().filter(|code| code.contains(&address)).cloned()
    }

    /// Where the code of a symbol without a size ends: with its FDE or its section, or where
    /// another FDE or the `next_symbol` begins.
    pub fn end_of_unsized(&self, start: u64, next_symbol: Option<u64>) -> u64 {
        let Some(section) = self.sections.iter().find(|code| code.contains(&start)) else {
            return start;
        };
        let own_fde = self.described_at(start).map(|code| code.end);
        let next_fde = self.split_at(start).1.first().map(|code| code.start);
        [own_fde, next_fde, next_symbol].into_iter().flatten().fold(section.end, u64::min)
    }

    /// The flow of the code of `elf` from the start of `bounds`, which must be the same each time.
    pub(crate) fn flow(&self, elf: &Elf, bounds: Range<u64>) -> Flow {
        *self.flows.borrow_mut().entry(bounds.start).or_insert_with(|| flow::follow(elf, bounds))
    }

    /// The FDEs that begin at or before `address`, and the others.
    fn split_at(&self, address: u64) -> (&[Range<u64>], &[Range<u64>]) {
        self.fdes.split_at(self.fdes.partition_point(|code| code.start <= address))
    }
}
