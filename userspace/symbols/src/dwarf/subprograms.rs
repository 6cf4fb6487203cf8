// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of one unit, and the calls that were inlined into them.

use std::cell::OnceCell;

use gimli::{constants as dw, Abbreviation, AttributeValue, UnitOffset};

use super::line_table::Position;
use super::range_index::RangeIndex;
use super::{walk, Entry, LiveCode, UnitRef};

#[derive(Clone, Copy)]
pub(super) struct InlinedCall {
    pub(super) entry: UnitOffset,
    /// Where the call is, in the function around it.
    pub(super) site: Position,
    /// How many inlined calls it lies within.
    depth: usize,
}

pub(super) struct Subprogram {
    pub(super) entry: UnitOffset,
    calls: OnceCell<gimli::Result<RangeIndex<InlinedCall>>>,
}

pub(super) struct Subprograms {
    all: Vec<Subprogram>,
    by_address: RangeIndex<usize>,
}

/// Most entries are only declarations, and are told by their abbreviation alone.
fn has_code(abbreviation: &Abbreviation) -> bool {
    let mut names = abbreviation.attributes().iter().map(|attribute| attribute.name());
    names.any(|name| matches!(name, dw::DW_AT_low_pc | dw::DW_AT_ranges))
}

impl Subprograms {
    pub(super) fn read(unit: UnitRef, live: &LiveCode) -> gimli::Result<Self> {
        let (mut all, mut ranges) = (Vec::new(), Vec::new());
        for step in walk(unit, None)? {
            let (entry, _, abbreviation) = step?;
            if abbreviation.tag() == dw::DW_TAG_subprogram && has_code(abbreviation) {
                let code = live.ranges(unit, &unit.entry(entry)?)?;
                ranges.extend(code.into_iter().map(|code| (code, all.len())));
                all.push(Subprogram { entry, calls: OnceCell::new() });
            }
        }
        Ok(Self { all, by_address: RangeIndex::new(ranges) })
    }

    pub(super) fn at(&self, address: u64) -> Option<&Subprogram> {
        self.by_address.at(address).next().map(|&index| &self.all[index])
    }
}

impl Subprogram {
    /// The inlined calls that are running at `address`, outermost first.
    pub(super) fn calls_at(
        &self,
        unit: UnitRef,
        live: &LiveCode,
        address: u64,
    ) -> gimli::Result<Vec<InlinedCall>> {
        let calls = self.calls.get_or_init(|| self.read_calls(unit, live));
        let mut calls =
            Vec::from_iter(calls.as_ref().map_err(|error| *error)?.at(address).copied());
        calls.sort_by_key(|call| call.depth);
        calls.dedup_by_key(|call| call.depth);
        let nested = calls.iter().zip(0..).take_while(|(call, depth)| call.depth == *depth).count();
        calls.truncate(nested);
        Ok(calls)
    }

    fn read_calls(&self, unit: UnitRef, live: &LiveCode) -> gimli::Result<RangeIndex<InlinedCall>> {
        // The levels in the tree of the calls around an entry, and of any local function around it.
        let (mut open_calls, mut local_function, mut ranges) = (Vec::new(), None, Vec::new());
        for step in walk(unit, Some(self.entry))? {
            let (offset, level, abbreviation) = step?;
            if level <= 0 && offset != self.entry {
                break;
            }
            while open_calls.pop_if(|outer| *outer >= level).is_some() {}
            local_function = local_function.filter(|&outer| outer < level);
            match abbreviation.tag() {
                _ if local_function.is_some() => {}
                dw::DW_TAG_subprogram if level > 0 => local_function = Some(level),
                dw::DW_TAG_inlined_subroutine => {
                    let entry = unit.entry(offset)?;
                    let call = InlinedCall {
                        entry: offset,
                        site: call_site(unit, &entry),
                        depth: open_calls.len(),
                    };
                    ranges.extend(live.ranges(unit, &entry)?.into_iter().map(|code| (code, call)));
                    open_calls.push(level);
                }
                _ => {}
            }
        }
        Ok(RangeIndex::new(ranges))
    }
}

fn call_site(unit: UnitRef, call: &Entry) -> Position {
    let file = match call.attr_value(dw::DW_AT_call_file) {
        // Before version 5, files count from 1.
        Some(AttributeValue::FileIndex(index)) if index > 0 || unit.header.version() >= 5 => {
            index.try_into().ok()
        }
        _ => None,
    };
    let line = call.attr(dw::DW_AT_call_line).and_then(|line| line.udata_value());
    Position { file, line: line.unwrap_or(0) as u32 }
}
