// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The variables that are visible at a site, from DWARF.

use std::collections::{HashMap, HashSet};

use gimli::{constants as dw, AttributeValue};
use runwind_symbols::dwarf::{walk, Die};

use super::scopes::{language, ANONYMOUS_NAMESPACE};
use super::{is_declaration, location, type_of, Dwarf};
use crate::error::Result;
use crate::variables::storage::{Storage, AMBIGUOUS, OPTIMIZED_OUT};
use crate::variables::types::{DebugInfo, InlinedEntry, Role, Scope, Shape, TypeId, Variable};
use crate::variables::SiteContext;

/// The most variables of one name that are compared.
const MAX_NAMESAKES: usize = 1 << 12;

impl Dwarf {
    fn variable<'s>(
        &self,
        die: &Die<'s>,
        function: Option<&Die<'s>>,
        site: &SiteContext,
    ) -> Result<Variable> {
        let (name, kind) = (die.name()?.unwrap_or_default(), type_of(die)?);
        let is_output =
            die.attribute(dw::DW_AT_variable_parameter)? == Some(AttributeValue::Flag(true));
        let role = match die.entry.tag() {
            _ if is_output && language(die)? == Some(dw::DW_LANG_Go) => Role::Result,
            dw::DW_TAG_formal_parameter => Role::Parameter(None),
            _ => Role::Local,
        };
        let size = kind.map_or(Ok(8), |kind| self.size(kind))?;
        let holder = die.holder(dw::DW_AT_location)?.or(die.holder(dw::DW_AT_const_value)?);
        let is_kept = holder.is_some();
        let storage = match holder {
            Some(holder) => location::storage(&holder, function, site, size, role != Role::Local)?,
            None => Storage::Missing(OPTIMIZED_OUT),
        };
        Ok(Variable { name, kind, storage, role, is_kept })
    }

    /// The function or the inlined call whose variables `site` means, and the function whose frame
    /// holds them.
    fn scope_entries(&self, site: &SiteContext) -> Result<Option<(Die<'_>, Die<'_>)>> {
        if let Some(InlinedEntry { call, host }) = site.inlined {
            return Ok(Some((self.units.die(call)?, self.units.die(host)?)));
        }
        let is_around = |die: &Die, _| covers(die, site.address);
        let function = self.find(Some(site.address), false, &[dw::DW_TAG_subprogram], is_around)?;
        Ok(function.map(|function| (function.clone(), function)))
    }
}

fn covers(die: &Die, address: u64) -> Result<bool> {
    Ok(die.code()?.iter().any(|code| code.contains(&address)))
}

/// The parameters in their order, with those of a pack in the place of that.
fn parameters<'a>(function: &Die<'a>) -> Result<Vec<Die<'a>>> {
    let mut parameters = Vec::new();
    for child in function.children()? {
        match child.entry.tag() {
            dw::DW_TAG_formal_parameter => parameters.push(child),
            dw::DW_TAG_GNU_formal_parameter_pack => parameters.extend(child.children()?),
            _ => {}
        }
    }
    Ok(parameters)
}

/// An assembler says where its functions are and nothing about them, and so does `-g1`.
fn has_no_types(function: &Die) -> Result<bool> {
    let origin = function.origin()?;
    match language(&origin)? {
        Some(dw::DW_LANG_Mips_Assembler) => return Ok(true),
        Some(dw::DW_LANG_Go) => return Ok(false),
        _ => {}
    }
    if type_of(function)?.is_some()
        || function.holder(dw::DW_AT_prototyped)?.is_some()
        || !parameters(&origin)?.is_empty()
    {
        return Ok(false);
    }
    for step in walk(origin.unit, None)? {
        if matches!(step?.2.tag(), dw::DW_TAG_base_type | dw::DW_TAG_formal_parameter) {
            return Ok(false);
        }
    }
    Ok(true)
}

impl DebugInfo for Dwarf {
    fn scope(&self, site: &SiteContext) -> Result<Option<Scope>> {
        let Some((owner, function)) = self.scope_entries(site)? else { return Ok(None) };
        if has_no_types(&owner)? {
            return Ok(None);
        }
        // A copy may have its parameters in another order than the source, and lack some.
        let declared = parameters(&owner.origin()?)?;
        let mut unseen: HashMap<_, _> = declared.iter().map(Die::id).zip(0..).collect();
        let mut dies = Vec::new();
        let mut blocks = vec![owner.clone()];
        while let Some(block) = blocks.pop() {
            for child in block.children()? {
                match child.entry.tag() {
                    dw::DW_TAG_formal_parameter | dw::DW_TAG_variable
                        if !is_declaration(&child) =>
                    {
                        dies.push((unseen.remove(&child.origin()?.id()), child));
                    }
                    dw::DW_TAG_lexical_block if covers(&child, site.address)? => blocks.push(child),
                    dw::DW_TAG_GNU_formal_parameter_pack => blocks.push(child),
                    _ => {}
                }
            }
        }
        let lacking = (0..).zip(declared).filter(|(_, die)| unseen.contains_key(&die.id()));
        let (mut variables, mut results) = (Vec::new(), HashSet::new());
        for (position, die) in lacking.map(|(position, die)| (Some(position), die)).chain(dies) {
            let mut variable = self.variable(&die, Some(&function), site)?;
            match variable.role {
                Role::Parameter(_) => variable.role = Role::Parameter(position),
                // Go lists a result twice in a function that defers a call.
                Role::Result if !results.insert(variable.name.clone()) => continue,
                Role::Local if variable.name.is_empty() => continue,
                _ => {}
            }
            variables.push(variable);
        }
        let first_result = variables.iter().find(|variable| variable.role == Role::Result);
        let result = first_result.map_or(type_of(&owner)?, |result| result.kind);
        let convention = owner.attribute(dw::DW_AT_calling_convention)?;
        let has_usual_convention =
            matches!(convention, None | Some(AttributeValue::CallingConvention(dw::DW_CC_normal)));
        Ok(Some(Scope { variables, result, has_usual_convention }))
    }

    fn global(&self, name: &str, site: &SiteContext) -> Result<Option<Variable>> {
        let named_scopes = |die: &Die| -> Result<Vec<_>> {
            Ok(self.scopes(die)?.into_iter().filter(|name| name != ANONYMOUS_NAMESPACE).collect())
        };
        let (own_scopes, own_unit) = match self.scope_entries(site)? {
            Some((owner, _)) => (named_scopes(&owner)?, Some(owner.origin()?.unit_index)),
            None => (Vec::new(), None),
        };

        let mut found = Vec::new();
        for everywhere in [false, true] {
            self.find(Some(site.address), everywhere, &[dw::DW_TAG_variable], |die, is_local| {
                let is_defined = die.entry.has_attr(dw::DW_AT_location)
                    || die.entry.has_attr(dw::DW_AT_const_value);
                if is_local || !is_defined || die.name()?.as_deref() != Some(name) {
                    return Ok(false);
                }
                let scopes = named_scopes(die)?;
                let is_own = Some(die.origin()?.unit_index) == own_unit;
                let is_external = die.holder(dw::DW_AT_external)?.is_some();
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
            variables.push(self.variable(die, None, site)?);
        }
        let Some(mut variable) = variables.pop() else { return Ok(None) };
        if variables.iter().any(|other| other.storage != variable.storage) {
            variable.storage = Storage::Missing(AMBIGUOUS);
        }
        Ok(Some(variable))
    }

    fn shape(&self, kind: TypeId) -> Result<Shape> {
        self.shape_of(kind)
    }
}
