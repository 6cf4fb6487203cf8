// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The namespaces, classes and functions around an entry, which tell it from others of its name.

use std::collections::hash_map::Entry;

use gimli::{constants as dw, AttributeValue, UnitOffset};
use runwind_symbols::dwarf::walk;

use super::{Die, Dwarf, Unit};
use crate::error::Result;
use crate::variables::MAX_NESTING;

pub(super) const ANONYMOUS_NAMESPACE: &str = "(anonymous namespace)";

/// Each offset in a unit at which the innermost scope changes, with the entry of the new one.
pub(super) type ScopeMap = Vec<(UnitOffset, Option<UnitOffset>)>;

pub(super) fn is_record(tag: gimli::DwTag) -> bool {
    matches!(tag, dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type)
}

impl Die<'_> {
    pub(super) fn language(&self) -> Result<Option<gimli::DwLang>> {
        let root = Die::at(self.unit, self.unit.header.root_offset())?;
        Ok(match root.entry.attr_value(dw::DW_AT_language) {
            Some(AttributeValue::Language(language)) => Some(language),
            _ => None,
        })
    }
}

fn scope_map(unit: Unit) -> Result<ScopeMap> {
    let (mut changes, mut open) = (Vec::new(), Vec::<(isize, UnitOffset)>::new());
    for step in walk(unit, None)? {
        let (offset, depth, abbreviation) = step?;
        while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
        let innermost = open.last().map(|&(_, offset)| offset);
        if changes.last().is_none_or(|&(_, last)| last != innermost) {
            changes.push((offset, innermost));
        }
        let tag = abbreviation.tag();
        if is_record(tag) || matches!(tag, dw::DW_TAG_namespace | dw::DW_TAG_subprogram) {
            open.push((depth, offset));
        }
    }
    Ok(changes)
}

impl Dwarf<'_> {
    fn parent<'s>(&'s self, die: &Die<'s>) -> Result<Option<Die<'s>>> {
        let mut maps = self.cache.scope_maps.borrow_mut();
        let map = match maps.entry(self.index_of_unit(self.id(die).number)?) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(scope_map(die.unit)?),
        };
        let before = &map[..map.partition_point(|&(from, _)| from <= die.entry.offset())];
        let Some(&(_, Some(parent))) = before.last() else { return Ok(None) };
        Die::at(die.unit, parent).map(Some)
    }

    /// The names of the scopes that `die` is declared in, the outermost first.
    pub(super) fn scopes<'s>(&'s self, die: &Die<'s>) -> Result<Vec<String>> {
        let (mut names, mut inner) = (Vec::new(), self.declaration(die)?);
        // In C, a struct that is written within another is not a part of that.
        let c = [dw::DW_LANG_C89, dw::DW_LANG_C, dw::DW_LANG_C99, dw::DW_LANG_C11, dw::DW_LANG_C17];
        if inner.language()?.is_some_and(|language| c.contains(&language)) {
            return Ok(names);
        }
        while let Some(parent) = self.parent(&inner)?.filter(|_| names.len() < MAX_NESTING) {
            let parent = self.referent(&parent, dw::DW_AT_signature)?.unwrap_or(parent);
            let is_namespace = parent.entry.tag() == dw::DW_TAG_namespace;
            let unnamed = if is_namespace { ANONYMOUS_NAMESPACE } else { "{unnamed}" };
            names.push(self.name(&parent)?.unwrap_or_else(|| unnamed.into()));
            inner = self.declaration(&parent)?;
        }
        names.reverse();
        Ok(names)
    }
}
