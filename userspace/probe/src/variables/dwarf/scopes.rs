// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The namespaces, classes and functions around an entry, which tell it from others of its name.

use std::rc::Rc;

use gimli::{constants as dw, AttributeValue, UnitOffset};

use super::{walk, Die, Dwarf};
use crate::error::Result;
use crate::variables::storage::{Storage, AMBIGUOUS};
use crate::variables::types::Variable;
use crate::variables::{Scene, MAX_NESTING};

pub(super) const ANONYMOUS_NAMESPACE: &str = "(anonymous namespace)";
/// The most variables of one name that are compared.
const MAX_NAMESAKES: usize = 1 << 12;

/// Each offset in a unit at which the innermost scope changes, with the entry of the new one.
pub(super) type ScopeMap = Rc<[(UnitOffset, Option<UnitOffset>)]>;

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

impl Dwarf<'_> {
    fn parent<'s>(&'s self, die: &Die<'s>) -> Result<Option<Die<'s>>> {
        let index = self.index_of_unit(self.id(die).number)?;
        let known = self.scope_maps.borrow().get(&index).cloned();
        let map = match known {
            Some(map) => map,
            None => {
                let (mut changes, mut open) = (Vec::new(), Vec::<(isize, UnitOffset)>::new());
                walk(die.unit, |offset, depth, tag| {
                    while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
                    let innermost = open.last().map(|&(_, offset)| offset);
                    if changes.last().is_none_or(|&(_, last)| last != innermost) {
                        changes.push((offset, innermost));
                    }
                    if is_record(tag) || matches!(tag, dw::DW_TAG_namespace | dw::DW_TAG_subprogram)
                    {
                        open.push((depth, offset));
                    }
                    Ok(())
                })?;
                self.scope_maps.borrow_mut().entry(index).or_insert(changes.into()).clone()
            }
        };
        let before = &map[..map.partition_point(|&(from, _)| from <= die.entry.offset())];
        before
            .last()
            .and_then(|&(_, parent)| parent)
            .map(|parent| Die::at(die.unit, parent))
            .transpose()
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

    /// The variable outside any function that `name` means in the function of `scene`.
    pub(super) fn visible_global(&self, name: &str, scene: &Scene) -> Result<Option<Variable>> {
        let function = self.subject(scene)?.map(|(subject, _)| subject);
        let named_scopes = |die| -> Result<Vec<_>> {
            Ok(self.scopes(&die)?.into_iter().filter(|name| name != ANONYMOUS_NAMESPACE).collect())
        };
        let source_unit = |die| self.index_of_unit(self.id(&self.origin(&die)?).number);
        let own_scopes = function.clone().map(named_scopes).transpose()?.unwrap_or_default();
        let own_unit = function.map(source_unit).transpose()?;

        let mut found = Vec::new();
        for everywhere in [false, true] {
            self.find(Some(scene.address), everywhere, |die, is_local| {
                let is_defined = die.entry.has_attr(dw::DW_AT_location)
                    || die.entry.has_attr(dw::DW_AT_const_value);
                let is_global = die.entry.tag() == dw::DW_TAG_variable && !is_local && is_defined;
                if !is_global || self.name(die)?.as_deref() != Some(name) {
                    return Ok(false);
                }
                let scopes = named_scopes(die.clone())?;
                let is_own = Some(source_unit(die.clone())?) == own_unit;
                let is_external = self.holder(die, dw::DW_AT_external)?.is_some();
                let is_visible = (is_own || is_external) && own_scopes.starts_with(&scopes);
                found.push((is_visible.then_some((scopes.len(), is_own)), die.clone()));
                // The linker allows only one, and no scope lies further in.
                Ok(everywhere && is_visible && scopes == own_scopes || found.len() >= MAX_NAMESAKES)
            })?;
            if found.iter().any(|(rank, _)| *rank == Some((own_scopes.len(), true))) {
                break;
            }
        }
        let best = found.iter().map(|(rank, _)| *rank).max();
        let mut variables = Vec::new();
        for (_, die) in found.iter().filter(|(rank, _)| Some(*rank) == best) {
            variables.push(self.variable(die, None, scene)?);
        }
        let Some(mut variable) = variables.pop() else { return Ok(None) };
        if variables.iter().any(|other| other.storage != variable.storage) {
            variable.storage = Storage::Missing(AMBIGUOUS);
        }
        Ok(Some(variable))
    }
}
