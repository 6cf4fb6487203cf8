// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The namespaces, classes and functions around an entry, which tell it from others of its name.

use std::collections::hash_map::Entry;

use gimli::{constants as dw, DwTag, UnitOffset};
use runwind_symbols::dwarf::{walk, Die};

use super::Dwarf;
use crate::error::Result;
use crate::variables::MAX_NESTING;

pub(super) const ANONYMOUS_NAMESPACE: &str = "(anonymous namespace)";

/// Each offset in a unit at which the innermost scope changes, with the entry of the new one.
pub(super) type ScopeMap = Vec<(UnitOffset, Option<UnitOffset>)>;

pub(super) const RECORDS: [DwTag; 3] =
    [dw::DW_TAG_structure_type, dw::DW_TAG_class_type, dw::DW_TAG_union_type];

pub(super) fn language(die: &Die) -> Result<Option<gimli::DwLang>> {
    let root = die.at(die.unit.header.root_offset())?;
    Ok(root.number(dw::DW_AT_language).map(|code| gimli::DwLang(code as u16)))
}

/// The map of the unit that `die` is in.
fn scope_map(die: &Die) -> Result<ScopeMap> {
    let (mut changes, mut open) = (Vec::new(), Vec::<(isize, UnitOffset)>::new());
    for step in walk(die.unit, None)? {
        let (offset, depth, abbreviation) = step?;
        while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
        let innermost = open.last().map(|&(_, offset)| offset);
        if changes.last().is_none_or(|&(_, last)| last != innermost) {
            changes.push((offset, innermost));
        }
        let tag = abbreviation.tag();
        if RECORDS.contains(&tag) || matches!(tag, dw::DW_TAG_namespace | dw::DW_TAG_subprogram) {
            open.push((depth, offset));
        }
    }
    Ok(changes)
}

impl Dwarf {
    fn parent<'s>(&self, die: &Die<'s>) -> Result<Option<Die<'s>>> {
        let mut maps = self.scope_maps.borrow_mut();
        let map = match maps.entry(die.unit_index) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(scope_map(die)?),
        };
        let before = &map[..map.partition_point(|&(from, _)| from <= die.entry.offset())];
        let Some(&(_, Some(parent))) = before.last() else { return Ok(None) };
        Ok(Some(die.at(parent)?))
    }

    /// The names of the scopes that `die` is declared in, the outermost first.
    pub(super) fn scopes(&self, die: &Die) -> Result<Vec<String>> {
        let (mut names, mut inner) = (Vec::new(), die.declaration()?);
        // In C, a struct that is written within another is not a part of that.
        let c = [dw::DW_LANG_C89, dw::DW_LANG_C, dw::DW_LANG_C99, dw::DW_LANG_C11, dw::DW_LANG_C17];
        if language(&inner)?.is_some_and(|language| c.contains(&language)) {
            return Ok(names);
        }
        while let Some(parent) = self.parent(&inner)?.filter(|_| names.len() < MAX_NESTING) {
            let parent = parent.referent(dw::DW_AT_signature)?.unwrap_or(parent);
            let is_namespace = parent.entry.tag() == dw::DW_TAG_namespace;
            let unnamed = if is_namespace { ANONYMOUS_NAMESPACE } else { "{unnamed}" };
            names.push(parent.name()?.unwrap_or_else(|| unnamed.into()));
            inner = parent.declaration()?;
        }
        names.reverse();
        Ok(names)
    }
}
