// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Variables from DWARF.

mod location;
mod types;

use std::collections::{HashSet, VecDeque};
use std::ops::Range;

use gimli::{constants as dw, AttributeValue, UnitOffset};
use runwind_symbols::dwarf::{Sections, Slice};

use super::storage::Storage;
use super::types::{DebugInfo, Scope, Shape, TypeId, Variable};
use super::{Scene, MAX_NESTING};
use crate::error::Result;

type Unit<'a> = gimli::UnitRef<'a, Slice<'a>>;

/// An entry's position is its offset in `.debug_info`, plus this if that is the supplement's.
const SUPPLEMENT: u64 = 1 << 63;

pub(crate) struct Dwarf<'a> {
    sections: gimli::Dwarf<Slice<'a>>,
    /// By position.
    units: Vec<(u64, gimli::Unit<Slice<'a>>)>,
    /// The code of each unit, with its index.
    code: Vec<(Range<u64>, usize)>,
}

/// An entry, in its unit.
#[derive(Clone)]
struct Die<'a> {
    unit: Unit<'a>,
    entry: gimli::DebuggingInformationEntry<Slice<'a>>,
}

impl<'a> Die<'a> {
    fn at(unit: Unit<'a>, offset: UnitOffset) -> Result<Self> {
        Ok(Self { unit, entry: unit.entry(offset)? })
    }

    fn number(&self, name: gimli::DwAt) -> Option<u64> {
        self.entry.attr(name)?.udata_value()
    }

    fn children(&self) -> Result<Vec<Self>> {
        let mut tree = self.unit.entries_tree(Some(self.entry.offset()))?;
        let (mut nodes, mut children) = (tree.root()?.children(), Vec::new());
        while let Some(node) = nodes.next()? {
            children.push(Self { unit: self.unit, entry: node.entry().clone() });
        }
        Ok(children)
    }

    fn covers(&self, address: u64) -> Result<bool> {
        let mut ranges = self.unit.die_ranges(&self.entry)?;
        while let Some(range) = ranges.next()? {
            if (range.begin..range.end).contains(&address) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl<'a> Dwarf<'a> {
    pub fn new(sections: &'a Sections) -> Result<Self> {
        let sections = sections.dwarf();
        let (mut units, mut code) = (Vec::new(), Vec::new());
        for (base, file) in
            [0, SUPPLEMENT].into_iter().zip([&sections].into_iter().chain(sections.sup()))
        {
            let mut headers = file.units();
            while let Some(header) = headers.next()? {
                let unit = file.unit(header)?;
                let mut ranges = file.unit_ranges(&unit)?;
                while let Some(range) = ranges.next()? {
                    code.push((range.begin..range.end, units.len()));
                }
                units.push((base | unit.header.offset().0 as u64, unit));
            }
        }
        Ok(Self { sections, units, code })
    }

    fn unit(&self, index: usize) -> Unit<'_> {
        let (position, unit) = &self.units[index];
        let supplement = self.sections.sup().filter(|_| *position >= SUPPLEMENT);
        unit.unit_ref(supplement.unwrap_or(&self.sections))
    }

    fn index_of_unit(&self, position: u64) -> Result<usize> {
        let after = self.units.partition_point(|(start, _)| *start <= position);
        Ok(after.checked_sub(1).ok_or(gimli::Error::NoEntryAtGivenOffset(position))?)
    }

    fn die(&self, position: u64) -> Result<Die<'_>> {
        let index = self.index_of_unit(position)?;
        Die::at(self.unit(index), UnitOffset((position - self.units[index].0) as usize))
    }

    /// The position of an offset in the `.debug_info` that `die` is in.
    fn position_beside(&self, die: &Die, offset: usize) -> u64 {
        offset as u64 | if std::ptr::eq(die.unit.dwarf, &self.sections) { 0 } else { SUPPLEMENT }
    }

    fn id(&self, die: &Die) -> TypeId {
        let offset = die.entry.offset().to_unit_section_offset(&die.unit.header);
        self.position_beside(die, offset.0).into()
    }

    fn referent<'s>(&'s self, die: &Die<'s>, name: gimli::DwAt) -> Result<Option<Die<'s>>> {
        let position = match die.entry.attr_value(name) {
            Some(AttributeValue::UnitRef(offset)) => return Die::at(die.unit, offset).map(Some),
            Some(AttributeValue::DebugInfoRef(offset)) => self.position_beside(die, offset.0),
            Some(AttributeValue::DebugInfoRefSup(offset)) if self.sections.sup().is_some() => {
                SUPPLEMENT | offset.0 as u64
            }
            _ => return Ok(None),
        };
        self.die(position).map(Some)
    }

    /// The entry that has `name`: this one, or its declaration, or what it is an instance of.
    fn holder<'s>(&'s self, die: &Die<'s>, name: gimli::DwAt) -> Result<Option<Die<'s>>> {
        let mut next = Some(die.clone());
        for _ in 0..MAX_NESTING {
            let Some(die) = next.take_if(|die| die.entry.attr(name).is_none()) else { break };
            next = self
                .referent(&die, dw::DW_AT_abstract_origin)?
                .or(self.referent(&die, dw::DW_AT_specification)?);
        }
        Ok(next)
    }

    fn name<'s>(&'s self, die: &Die<'s>) -> Result<Option<String>> {
        let Some(die) = self.holder(die, dw::DW_AT_name)? else { return Ok(None) };
        let name =
            die.entry.attr_value(dw::DW_AT_name).and_then(|it| die.unit.attr_string(it).ok());
        Ok(name.map(|name| name.to_string_lossy().into_owned()))
    }

    fn type_of<'s>(&'s self, die: &Die<'s>) -> Result<Option<TypeId>> {
        let Some(die) = self.holder(die, dw::DW_AT_type)? else { return Ok(None) };
        Ok(self.referent(&die, dw::DW_AT_type)?.map(|it| self.id(&it)))
    }

    /// The first entry that is `wanted`, in the units that cover `address` and then in any `others`.
    /// A supplement describes other programs too, so only what is imported from it counts.
    fn find<'s>(
        &'s self,
        address: Option<u64>,
        others: bool,
        wanted: impl Fn(&Die<'s>, bool) -> Result<bool>,
    ) -> Result<Option<Die<'s>>> {
        let covering = self.code.iter().filter(|it| address.is_some_and(|at| it.0.contains(&at)));
        let own = 0..self.units.partition_point(|(start, _)| others && *start < SUPPLEMENT);
        let (mut queue, mut seen) =
            (VecDeque::from_iter(covering.map(|it| it.1).chain(own)), HashSet::new());
        while let Some(index) = queue.pop_front() {
            if !seen.insert(index) {
                continue;
            }
            let unit = self.unit(index);
            let (mut entries, mut function_depth) = (unit.entries(), None);
            while let Some(entry) = entries.next_dfs()? {
                function_depth = function_depth.filter(|&depth| entry.depth() > depth);
                let is_local = function_depth.is_some();
                if entry.tag() == dw::DW_TAG_subprogram {
                    function_depth.get_or_insert(entry.depth());
                }
                let die = Die { unit, entry: entry.clone() };
                if wanted(&die, is_local)? {
                    return Ok(Some(die));
                }
                if others && entry.tag() == dw::DW_TAG_imported_unit {
                    if let Some(root) = self.referent(&die, dw::DW_AT_import)? {
                        queue.push_front(self.index_of_unit(self.id(&root).number)?);
                    }
                }
            }
        }
        Ok(None)
    }

    fn variable<'s>(
        &'s self,
        die: &Die<'s>,
        function: Option<&Die<'s>>,
        scene: &Scene,
    ) -> Result<Option<Variable>> {
        let Some(name) = self.name(die)? else { return Ok(None) };
        let (kind, is_parameter) =
            (self.type_of(die)?, die.entry.tag() == dw::DW_TAG_formal_parameter);
        let size = kind.map_or(Ok(8), |kind| self.size(kind))?;
        let holder =
            self.holder(die, dw::DW_AT_location)?.or(self.holder(die, dw::DW_AT_const_value)?);
        let storage = match holder {
            Some(holder) => location::storage(&holder, function, scene, size, is_parameter)?,
            None => Storage::Missing(super::storage::OPTIMIZED_OUT),
        };
        Ok(Some(Variable { name, kind, storage, is_parameter }))
    }
}

impl DebugInfo for Dwarf<'_> {
    fn scope(&self, scene: &Scene) -> Result<Option<Scope>> {
        let is_it = |die: &Die, _| {
            Ok(die.entry.tag() == dw::DW_TAG_subprogram && die.covers(scene.address)?)
        };
        let Some(function) = self.find(Some(scene.address), false, is_it)? else { return Ok(None) };
        // An assembler says where its functions are, and nothing about them.
        let root = Die::at(function.unit, function.unit.header.root_offset())?;
        if root.entry.attr_value(dw::DW_AT_language)
            == Some(AttributeValue::Language(dw::DW_LANG_Mips_Assembler))
        {
            return Ok(None);
        }
        let (mut variables, mut blocks) = (Vec::new(), vec![function.clone()]);
        while let Some(block) = blocks.pop() {
            for child in block.children()? {
                match child.entry.tag() {
                    dw::DW_TAG_formal_parameter | dw::DW_TAG_variable
                        if child.entry.attr(dw::DW_AT_declaration).is_none() =>
                    {
                        variables.extend(self.variable(&child, Some(&function), scene)?);
                    }
                    dw::DW_TAG_lexical_block if child.covers(scene.address)? => blocks.push(child),
                    dw::DW_TAG_GNU_formal_parameter_pack => blocks.push(child),
                    _ => {}
                }
            }
        }
        Ok(Some(Scope { variables, result: self.type_of(&function)? }))
    }

    fn global(&self, name: &str, scene: &Scene) -> Result<Option<Variable>> {
        let found = self.find(Some(scene.address), true, |die, is_local| {
            let is_defined = [dw::DW_AT_location, dw::DW_AT_const_value]
                .iter()
                .any(|&it| die.entry.attr(it).is_some());
            Ok(die.entry.tag() == dw::DW_TAG_variable
                && !is_local
                && is_defined
                && self.name(die)?.as_deref() == Some(name))
        })?;
        found.map_or(Ok(None), |die| self.variable(&die, None, scene))
    }

    fn shape(&self, kind: TypeId) -> Result<Shape> {
        self.shape_of(kind)
    }
}
