// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The entries of a program's DWARF, by their position, and the references between them.

mod inlined;
mod location;
mod scopes;
mod types;
mod variables;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use gimli::{constants as dw, AttributeValue, UnitOffset};
use once_cell::unsync::OnceCell;
use runwind_symbols::dwarf::{LiveCode, Sections, Slice};

use super::types::TypeId;
use super::MAX_NESTING;
use crate::error::Result;

type Attribute<'a> = AttributeValue<Slice<'a>>;
type Unit<'a> = gimli::UnitRef<'a, Slice<'a>>;

/// An entry's position is its offset in `.debug_info`, plus this if that is the supplement's.
const SUPPLEMENT: u64 = 1 << 63;
/// In a type unit of DWARF 4, it is the offset in `.debug_types` plus this.
const TYPES: u64 = 1 << 62;
/// In a unit that was split off, it is the offset plus this times the number of that, from 1.
const SPLIT: u64 = 1 << 40;

pub(crate) struct Dwarf<'a> {
    sections: gimli::Dwarf<Slice<'a>>,
    live: &'a LiveCode,
    /// The sections of the units that were split off, and the number of each.
    split: Vec<gimli::Dwarf<Slice<'a>>>,
    split_numbers: HashMap<gimli::DwoId, u64>,
    /// The units, by position.
    units: Vec<(u64, gimli::Unit<Slice<'a>, usize>)>,
    /// The code of each unit, with its index.
    code: Vec<(Range<u64>, usize)>,
    cache: Cache,
}

/// Indices that are made when they are first needed.
#[derive(Default)]
struct Cache {
    nodes: OnceCell<Vec<inlined::Node>>,
    records: OnceCell<HashMap<String, Vec<u64>>>,
    signatures: OnceCell<HashMap<gimli::DebugTypeSignature, u64>>,
    scope_maps: RefCell<HashMap<usize, scopes::ScopeMap>>,
    definitions: RefCell<HashMap<u64, Vec<TypeId>>>,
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

    fn is_declaration(&self) -> bool {
        self.entry.has_attr(dw::DW_AT_declaration)
    }

    /// Its parameters in their order, with those of a pack in the place of that.
    fn parameters(&self) -> Result<Vec<Self>> {
        let mut parameters = Vec::new();
        for child in self.children()? {
            match child.entry.tag() {
                dw::DW_TAG_formal_parameter => parameters.push(child),
                dw::DW_TAG_GNU_formal_parameter_pack => parameters.extend(child.children()?),
                _ => {}
            }
        }
        Ok(parameters)
    }
}

impl<'a> Dwarf<'a> {
    pub fn new(loaded: &'a Sections) -> Result<Self> {
        let sections = loaded.dwarf();
        let (mut split, mut split_numbers) = (Vec::new(), HashMap::new());
        let (mut units, mut code) = (Vec::new(), Vec::new());
        for (base, file) in
            [0, SUPPLEMENT].into_iter().zip([&sections].into_iter().chain(sections.sup()))
        {
            let mut headers = file.units();
            while let Some(header) = headers.next()? {
                let (mut base, mut unit) = (base, file.unit(header)?);
                let root = unit.entry(unit.header.root_offset())?;
                let ranges = loaded.live_code().ranges(unit.unit_ref(file), &root)?;
                // A skeleton whose file is missing stays, and describes no function.
                if let Ok(Some(whole)) = loaded.split_unit(unit.unit_ref(file)) {
                    split.push(whole.dwarf);
                    split_numbers.extend(unit.dwo_id.map(|id| (id, split.len() as u64)));
                    base = SPLIT * split.len() as u64;
                    unit = gimli::Unit { line_program: unit.line_program, ..whole.unit };
                }
                let position = base | unit.header.offset().0 as u64;
                code.extend(ranges.into_iter().map(|range| (range, position)));
                units.push((position, unit));
            }
        }
        let mut headers = sections.type_units();
        while let Some(header) = headers.next()? {
            units.push((TYPES | header.offset().0 as u64, sections.unit(header)?));
        }
        units.sort_by_key(|(position, _)| *position);
        let index = |position| units.partition_point(|(start, _)| *start < position);
        let code = code.into_iter().map(|(range, position)| (range, index(position))).collect();
        let (live, cache) = (loaded.live_code(), Cache::default());
        Ok(Self { sections, live, split, split_numbers, units, code, cache })
    }

    /// Whether some unit has the code at `address`, and is more than a skeleton whose file is missing.
    pub fn describes(&self, address: u64) -> bool {
        let is_whole = |index: usize| {
            let split_id = self.units[index].1.dwo_id;
            split_id.is_none_or(|id| self.split_numbers.contains_key(&id))
        };
        self.code.iter().any(|(code, index)| code.contains(&address) && is_whole(*index))
    }

    fn unit(&self, index: usize) -> Unit<'_> {
        let (position, unit) = &self.units[index];
        let supplement = self.sections.sup().filter(|_| *position >= SUPPLEMENT);
        let split =
            (position / SPLIT).checked_sub(1).and_then(|index| self.split.get(index as usize));
        unit.unit_ref(supplement.or(split).unwrap_or(&self.sections))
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
        if std::ptr::eq(die.unit.dwarf, &self.sections) {
            return offset as u64;
        }
        let split_number = die.unit.dwo_id.and_then(|id| self.split_numbers.get(&id));
        offset as u64 | split_number.map_or(SUPPLEMENT, |number| SPLIT * number)
    }

    fn id(&self, die: &Die) -> TypeId {
        let offset = die.entry.offset().to_unit_section_offset(&die.unit.header);
        if die.unit.header.section() == gimli::SectionId::DebugTypes {
            return (TYPES | offset.0 as u64).into();
        }
        self.position_beside(die, offset.0).into()
    }

    /// The code of `die`, as far as it was linked.
    fn code_of(&self, die: &Die) -> Result<Vec<Range<u64>>> {
        Ok(self.live.ranges(die.unit, &die.entry)?)
    }

    fn covers(&self, die: &Die, address: u64) -> Result<bool> {
        Ok(self.code_of(die)?.iter().any(|code| code.contains(&address)))
    }

    fn referent<'s>(&'s self, die: &Die<'s>, name: gimli::DwAt) -> Result<Option<Die<'s>>> {
        let position = match die.entry.attr_value(name) {
            Some(AttributeValue::UnitRef(offset)) => return Die::at(die.unit, offset).map(Some),
            Some(AttributeValue::DebugInfoRef(offset)) => self.position_beside(die, offset.0),
            Some(AttributeValue::DebugInfoRefSup(offset)) if self.sections.sup().is_some() => {
                SUPPLEMENT | offset.0 as u64
            }
            Some(AttributeValue::DebugTypesRef(signature)) => {
                match self.signatures().get(&signature) {
                    Some(&position) => position,
                    None => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        self.die(position).map(Some)
    }

    /// The position of the type that each type unit is for.
    fn signatures(&self) -> &HashMap<gimli::DebugTypeSignature, u64> {
        self.cache.signatures.get_or_init(|| {
            let types = self.units.iter().filter_map(|(start, unit)| match unit.header.type_() {
                gimli::UnitType::Type { type_signature, type_offset } => {
                    Some((type_signature, start.checked_add(type_offset.0 as u64)?))
                }
                _ => None,
            });
            types.collect()
        })
    }

    /// The last entry that `die` leads to by any of `links`.
    fn follow<'s>(&'s self, die: &Die<'s>, links: &[gimli::DwAt]) -> Result<Die<'s>> {
        let mut die = die.clone();
        for _ in 0..MAX_NESTING {
            let link = links.iter().find(|&&link| die.entry.has_attr(link));
            match link.map(|&link| self.referent(&die, link)).transpose()?.flatten() {
                Some(next) => die = next,
                None => break,
            }
        }
        Ok(die)
    }

    /// What `die` is an instance of, or else itself.
    fn origin<'s>(&'s self, die: &Die<'s>) -> Result<Die<'s>> {
        self.follow(die, &[dw::DW_AT_abstract_origin])
    }

    /// The entry that lies where the source declares `die`.
    fn declaration<'s>(&'s self, die: &Die<'s>) -> Result<Die<'s>> {
        self.follow(die, &[dw::DW_AT_abstract_origin, dw::DW_AT_specification])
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

    /// The attribute `name` of the [`holder`](Self::holder).
    fn attribute<'s>(&'s self, die: &Die<'s>, name: gimli::DwAt) -> Result<Option<Attribute<'s>>> {
        Ok(self.holder(die, name)?.and_then(|holder| holder.entry.attr_value(name)))
    }

    fn text<'s>(&'s self, die: &Die<'s>, name: gimli::DwAt) -> Result<Option<String>> {
        let Some(die) = self.holder(die, name)? else { return Ok(None) };
        let text = die.entry.attr_value(name).and_then(|value| die.unit.attr_string(value).ok());
        Ok(text.map(|text| text.to_string_lossy().into_owned()))
    }

    fn name<'s>(&'s self, die: &Die<'s>) -> Result<Option<String>> {
        self.text(die, dw::DW_AT_name)
    }

    fn type_of<'s>(&'s self, die: &Die<'s>) -> Result<Option<TypeId>> {
        let Some(die) = self.holder(die, dw::DW_AT_type)? else { return Ok(None) };
        Ok(self.referent(&die, dw::DW_AT_type)?.map(|kind| self.id(&kind)))
    }

    /// The first entry that is `wanted`, in the units that cover `address` and then in any `others`.
    /// A supplement describes other programs too, so only what is imported from it counts.
    fn find<'s>(
        &'s self,
        address: Option<u64>,
        others: bool,
        mut wanted: impl FnMut(&Die<'s>, bool) -> Result<bool>,
    ) -> Result<Option<Die<'s>>> {
        let covering =
            self.code.iter().filter(|(code, _)| address.is_some_and(|at| code.contains(&at)));
        let own = 0..self.units.partition_point(|(start, _)| others && *start < SUPPLEMENT);
        let mut queue = VecDeque::from_iter(covering.map(|&(_, index)| index).chain(own));
        let mut seen = HashSet::new();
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
}
