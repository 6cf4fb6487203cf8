// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `ruby_global_symbols`, which has the names of the methods that are written in C.
//!
//! In a stripped object it is one of the few variables that start as a small count and some null
//! pointers. The steps take the first of those that now holds a large count and an array.

use runwind_elf::Elf;
use runwind_steps::{Expression, Routine, Variable};

use super::objects::{self, ARRAY};
use crate::symbols::Symbols;

/// Where it has an array of arrays, with a string and a symbol for each serial number.
const CHUNKS: u64 = 16;
const CHUNK_BITS: u64 = 9;
/// The count starts with the names that the parser knows, and Ruby's own classes add thousands.
const FIRST_COUNTS: std::ops::Range<u32> = 200..400;
/// An operator's ID is its serial number, and is less. Other IDs have four bits of scope below that.
const OPERATOR_IDS: u64 = 1 << 10;
const MOST_CANDIDATES: usize = 16;

/// The link-time addresses that it may have.
pub(super) struct MethodNames(Vec<u64>);

impl MethodNames {
    pub(super) fn of(elf: &Elf, symbols: &Symbols<'_>) -> Option<Self> {
        if let Some(symbol) = symbols.find("ruby_global_symbols") {
            return Some(Self(vec![symbol.address]));
        }
        let data = elf.section(".data").ok()??;
        let is_candidate = |bytes: &[u8]| {
            bytes.split_first_chunk().is_some_and(|(count, rest)| {
                FIRST_COUNTS.contains(&u32::from_ne_bytes(*count))
                    && rest.iter().all(|&byte| byte == 0)
            })
        };
        let places = data.bytes.windows(CHUNKS as usize + 8).enumerate().step_by(8);
        let found = places.filter(|(_, bytes)| is_candidate(bytes));
        let found =
            Vec::from_iter(found.map(|(offset, _)| data.address.wrapping_add(offset as u64)));
        (1..=MOST_CANDIDATES).contains(&found.len()).then_some(Self(found))
    }

    /// Sets `name` to the string for the ID in `id`, which it spoils.
    pub(super) fn find(&self, steps: &mut Routine, name: Variable, id: Variable) {
        let [found] = steps.labels();
        for &address in &self.0 {
            steps.set(name, Expression::here() + address);
            steps.unless(name.field(0, 4).is_below(u64::from(FIRST_COUNTS.end)), |steps| {
                steps.set(name, name.word(CHUNKS));
                steps.jump_if(objects::differs_from(ARRAY, name).is_below(1).or_zero(), found);
            });
        }
        steps.require(0);
        steps.place(found);
        steps.unless(id.get().is_below(OPERATOR_IDS), |steps| steps.set(id, id.get() >> 4));
        objects::take_element(steps, name, id.get() >> CHUNK_BITS);
        objects::take_element(steps, name, (id.get() & ((1 << CHUNK_BITS) - 1)) * 2);
    }
}
