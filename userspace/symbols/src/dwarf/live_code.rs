// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A linker that drops a function keeps its DWARF, with a tombstone for its address: 0, 1, -1 or
//! -2. What is measured from there can cover the code of other functions.

use std::ops::Range;

use gimli::{constants as dw, RangeListsOffset, RawRngListEntry, Result};
use runwind_elf::Elf;

use super::range_index::RangeIndex;
use super::{Entry, UnitRef};

/// The code that an object has.
pub(super) struct LiveCode(RangeIndex<()>);

impl LiveCode {
    pub(super) fn of(object: &Elf) -> Self {
        Self(RangeIndex::new(object.code_ranges().into_iter().map(|code| (code, ())).collect()))
    }

    /// Whether a function can begin at `address`.
    pub(super) fn contains(&self, address: u64) -> bool {
        // Without section headers, the code can seem to begin at 0.
        address > 1 && self.0.at(address).next().is_some()
    }

    /// The code of a unit, a function or a block, as far as it was linked.
    pub fn ranges<'a>(&self, unit: UnitRef<'a>, entry: &Entry<'a>) -> Result<Vec<Range<u64>>> {
        let list = entry.attr_value(dw::DW_AT_ranges).map(|value| unit.attr_ranges_offset(value));
        let mut ranges = match list.transpose()?.flatten() {
            Some(offset) => self.listed(unit, offset)?,
            None => {
                Vec::from_iter(unit.die_ranges(entry)?.next()?.map(|code| code.begin..code.end))
            }
        };
        ranges.retain(|code| !code.is_empty() && self.contains(code.start));
        Ok(ranges)
    }

    /// gimli would add offsets to a tombstone, after which they look like any address.
    fn listed(&self, unit: UnitRef, offset: RangeListsOffset) -> Result<Vec<Range<u64>>> {
        use RawRngListEntry::*;
        let (mut base, mut ranges) = (unit.low_pc, Vec::new());
        let sized = |start: u64, length| start..start.wrapping_add(length);
        for entry in unit.raw_ranges(offset)? {
            match entry? {
                BaseAddress { addr } => base = addr,
                BaseAddressx { addr } => base = unit.address(addr)?,
                StartEnd { begin, end } => ranges.push(begin..end),
                StartxEndx { begin, end } => ranges.push(unit.address(begin)?..unit.address(end)?),
                StartLength { begin, length } => ranges.push(sized(begin, length)),
                StartxLength { begin, length } => ranges.push(sized(unit.address(begin)?, length)),
                // Before version 5, addresses are given as offsets from 0.
                AddressOrOffsetPair { begin, end } if base == 0 => ranges.push(begin..end),
                AddressOrOffsetPair { begin, end } | OffsetPair { begin, end } => {
                    if self.contains(base) {
                        ranges.push(base.wrapping_add(begin)..base.wrapping_add(end));
                    }
                }
            }
        }
        Ok(ranges)
    }
}
