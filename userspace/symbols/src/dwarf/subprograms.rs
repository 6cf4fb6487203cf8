// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of one unit, and the calls that were inlined into them.

use std::cell::OnceCell;

use gimli::{constants as dw, Abbreviation, AttributeValue, Result, UnitOffset};

use super::line_table::Position;
use super::range_index::RangeIndex;
use super::{walk, Die, Units};

#[derive(Clone, Copy)]
pub(super) struct InlinedCall {
    pub(super) entry: UnitOffset,
    /// Where the call is, in the function around it.
    pub(super) site: Position,
    /// How many inlined calls it lies within.
    depth: usize,
}

pub(super) struct Subprogram {
    pub(super) id: u64,
    calls: OnceCell<Result<RangeIndex<InlinedCall>>>,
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
    pub(super) fn read(units: &Units, index: usize) -> Result<Self> {
        let (mut all, mut ranges) = (Vec::new(), Vec::new());
        for step in walk(units.unit(index), None)? {
            let (offset, _, abbreviation) = step?;
            if abbreviation.tag() == dw::DW_TAG_subprogram && has_code(abbreviation) {
                let die = units.die_at(index, offset)?;
                ranges.extend(die.code()?.into_iter().map(|code| (code, all.len())));
                all.push(Subprogram { id: die.id(), calls: OnceCell::new() });
            }
        }
        Ok(Self { all, by_address: RangeIndex::new(ranges) })
    }

    pub(super) fn at(&self, address: u64) -> Option<&Subprogram> {
        self.by_address.at(address).next().map(|&index| &self.all[index])
    }
}

impl Subprogram {
    /// The inlined calls that are running at `address`, outermost first. `die` is its entry.
    pub(super) fn calls_at(&self, die: &Die, address: u64) -> Result<Vec<InlinedCall>> {
        let calls = self.calls.get_or_init(|| read_calls(die));
        let mut calls =
            Vec::from_iter(calls.as_ref().map_err(|error| *error)?.at(address).copied());
        calls.sort_by_key(|call| call.depth);
        calls.dedup_by_key(|call| call.depth);
        let nested = calls.iter().zip(0..).take_while(|(call, depth)| call.depth == *depth).count();
        calls.truncate(nested);
        Ok(calls)
    }
}

fn read_calls(function: &Die) -> Result<RangeIndex<InlinedCall>> {
    // The levels in the tree of the calls around an entry, and of any local function around it.
    let (mut open_calls, mut local_function, mut ranges) = (Vec::new(), None, Vec::new());
    for step in walk(function.unit, Some(function.entry.offset()))?.skip(1) {
        let (entry, level @ 1.., abbreviation) = step? else { break };
        while open_calls.pop_if(|outer| *outer >= level).is_some() {}
        local_function = local_function.filter(|&outer| outer < level);
        match abbreviation.tag() {
            _ if local_function.is_some() => {}
            dw::DW_TAG_subprogram => local_function = Some(level),
            dw::DW_TAG_inlined_subroutine => {
                let die = function.at(entry)?;
                let call = InlinedCall { entry, site: call_site(&die), depth: open_calls.len() };
                ranges.extend(die.code()?.into_iter().map(|code| (code, call)));
                open_calls.push(level);
            }
            _ => {}
        }
    }
    Ok(RangeIndex::new(ranges))
}

fn call_site(call: &Die) -> Position {
    let file = match call.entry.attr_value(dw::DW_AT_call_file) {
        // Before version 5, files count from 1.
        Some(AttributeValue::FileIndex(index)) if index > 0 || call.unit.header.version() >= 5 => {
            index.try_into().ok()
        }
        _ => None,
    };
    Position { file, line: call.number(dw::DW_AT_call_line).unwrap_or(0) as u32 }
}
