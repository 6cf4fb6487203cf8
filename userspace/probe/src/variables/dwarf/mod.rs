// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a program's DWARF says of its variables, their types and its inlined calls.

mod inlined;
mod location;
mod scopes;
mod types;
mod variables;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};

use gimli::{constants as dw, DwTag};
use once_cell::unsync::OnceCell;
use runwind_symbols::dwarf::{walk, Die, Units};

use super::types::TypeId;
use crate::error::Result;

/// The units, with indices that are made when they are first needed.
pub(crate) struct Dwarf {
    units: Units,
    hosts: OnceCell<Vec<inlined::Host>>,
    records: OnceCell<HashMap<String, Vec<u64>>>,
    scope_maps: RefCell<HashMap<usize, scopes::ScopeMap>>,
    definitions: RefCell<HashMap<u64, Vec<TypeId>>>,
}

fn is_declaration(die: &Die) -> bool {
    die.entry.has_attr(dw::DW_AT_declaration)
}

fn type_of(die: &Die) -> Result<Option<TypeId>> {
    let Some(holder) = die.holder(dw::DW_AT_type)? else { return Ok(None) };
    Ok(holder.referent(dw::DW_AT_type)?.map(|kind| kind.id().into()))
}

impl Dwarf {
    pub fn new(units: Units) -> Self {
        let (hosts, records, scope_maps, definitions) = Default::default();
        Self { units, hosts, records, scope_maps, definitions }
    }

    /// Whether some unit has the code at `address`, and is more than a skeleton whose file is missing.
    pub fn describes(&self, address: u64) -> bool {
        self.units.at(address).any(|index| self.units.whole(index).is_ok())
    }

    /// The first entry with one of `tags` that is `wanted`, in the units that cover `address` and
    /// then in any `others`. Of a supplement, only what is imported counts.
    fn find<'s>(
        &'s self,
        address: Option<u64>,
        others: bool,
        tags: &[DwTag],
        mut wanted: impl FnMut(&Die<'s>, bool) -> Result<bool>,
    ) -> Result<Option<Die<'s>>> {
        let mut queue = VecDeque::from_iter(address.into_iter().flat_map(|at| self.units.at(at)));
        queue.make_contiguous().sort_unstable();
        if others {
            queue.extend(self.units.own());
        }
        let mut seen = HashSet::new();
        while let Some(index) = queue.pop_front() {
            if !seen.insert(index) {
                continue;
            }
            let mut function_depth = None;
            for step in walk(self.units.unit(index), None)? {
                let (offset, depth, abbreviation) = step?;
                function_depth = function_depth.filter(|&outer| depth > outer);
                let (tag, is_local) = (abbreviation.tag(), function_depth.is_some());
                if tag == dw::DW_TAG_subprogram {
                    function_depth.get_or_insert(depth);
                }
                if tags.contains(&tag) {
                    let die = self.units.die_at(index, offset)?;
                    if wanted(&die, is_local)? {
                        return Ok(Some(die));
                    }
                } else if others && tag == dw::DW_TAG_imported_unit {
                    let import = self.units.die_at(index, offset)?;
                    if let Some(root) = import.referent(dw::DW_AT_import)? {
                        queue.push_front(root.unit_index);
                    }
                }
            }
        }
        Ok(None)
    }
}
