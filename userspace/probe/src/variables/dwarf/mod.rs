// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Variables from DWARF.

mod inlined;
mod location;
mod scopes;
mod types;

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use gimli::{constants as dw, AttributeValue, UnitOffset};
use runwind_symbols::dwarf::{LiveCode, Sections, Slice};

use super::storage::{Storage, OPTIMIZED_OUT};
use super::types::{DebugInfo, Role, Scope, Shape, TypeId, Variable};
use super::{Scene, MAX_NESTING};
use crate::error::Result;
pub(crate) use inlined::InlinedEntry;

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
    /// By position.
    units: Vec<(u64, gimli::Unit<Slice<'a>>)>,
    /// The code of each unit, with its index.
    code: Vec<(Range<u64>, usize)>,
    /// Each of these is made when it is first needed.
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

/// Calls `visit` with the offset, the depth and the tag of each entry, without reading attributes.
fn walk(
    unit: Unit,
    mut visit: impl FnMut(UnitOffset, isize, gimli::DwTag) -> Result<()>,
) -> Result<()> {
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let (offset, depth) = (entries.next_offset(), entries.next_depth());
        if let Some(abbreviation) = entries.read_abbreviation()? {
            entries.skip_attributes(abbreviation.attributes())?;
            visit(offset, depth, abbreviation.tag())?;
        }
    }
    Ok(())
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
        let (nodes, records, signatures, scope_maps, definitions) = Default::default();
        Ok(Self {
            sections,
            live: loaded.live_code(),
            split,
            split_numbers,
            units,
            code,
            nodes,
            records,
            signatures,
            scope_maps,
            definitions,
        })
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
        self.signatures.get_or_init(|| {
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
        Ok(self.referent(&die, dw::DW_AT_type)?.map(|it| self.id(&it)))
    }

    /// The first entry that is `wanted`, in the units that cover `address` and then in any `others`.
    /// A supplement describes other programs too, so only what is imported from it counts.
    fn find<'s>(
        &'s self,
        address: Option<u64>,
        others: bool,
        mut wanted: impl FnMut(&Die<'s>, bool) -> Result<bool>,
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
    ) -> Result<Variable> {
        let (name, kind) = (self.name(die)?.unwrap_or_default(), self.type_of(die)?);
        let output = self.holder(die, dw::DW_AT_variable_parameter)?;
        let output =
            output.and_then(|holder| holder.entry.attr_value(dw::DW_AT_variable_parameter));
        let role = match die.entry.tag() {
            _ if output == Some(AttributeValue::Flag(true))
                && die.language()? == Some(dw::DW_LANG_Go) =>
            {
                Role::Result
            }
            dw::DW_TAG_formal_parameter => Role::Parameter(None),
            _ => Role::Local,
        };
        let size = kind.map_or(Ok(8), |kind| self.size(kind))?;
        let holder =
            self.holder(die, dw::DW_AT_location)?.or(self.holder(die, dw::DW_AT_const_value)?);
        let is_kept = holder.is_some();
        let storage = match holder {
            Some(holder) => location::storage(&holder, function, scene, size, role != Role::Local)?,
            None => Storage::Missing(OPTIMIZED_OUT),
        };
        Ok(Variable { name, kind, storage, role, is_kept })
    }

    /// The function or the inlined call whose variables `scene` means, and the function whose frame
    /// holds them.
    fn subject(&self, scene: &Scene) -> Result<Option<(Die<'_>, Die<'_>)>> {
        if let Some(InlinedEntry { call, host }) = scene.inlined {
            return Ok(Some((self.die(call)?, self.die(host)?)));
        }
        let function = self.find(Some(scene.address), false, |die, _| {
            Ok(die.entry.tag() == dw::DW_TAG_subprogram && self.covers(die, scene.address)?)
        })?;
        Ok(function.map(|function| (function.clone(), function)))
    }

    /// An assembler says where its functions are and nothing about them, and so does `-g1`.
    fn is_bare<'s>(&'s self, function: &Die<'s>) -> Result<bool> {
        let origin = self.origin(function)?;
        match origin.language()? {
            Some(dw::DW_LANG_Mips_Assembler) => return Ok(true),
            Some(dw::DW_LANG_Go) => return Ok(false),
            _ => {}
        }
        let mut has_types = self.type_of(function)?.is_some()
            || self.holder(function, dw::DW_AT_prototyped)?.is_some()
            || !origin.parameters()?.is_empty();
        if !has_types {
            walk(origin.unit, |_, _, tag| {
                has_types |= matches!(tag, dw::DW_TAG_base_type | dw::DW_TAG_formal_parameter);
                Ok(())
            })?;
        }
        Ok(!has_types)
    }
}

impl DebugInfo for Dwarf<'_> {
    fn scope(&self, scene: &Scene) -> Result<Option<Scope>> {
        let Some((subject, function)) = self.subject(scene)? else { return Ok(None) };
        if self.is_bare(&subject)? {
            return Ok(None);
        }
        // A copy may have its parameters in another order than the source, and lack some.
        let declared = self.origin(&subject)?.parameters()?;
        let mut unseen: HashMap<_, _> =
            declared.iter().map(|die| self.id(die).number).zip(0..).collect();
        let mut dies = Vec::new();
        let mut blocks = vec![subject.clone()];
        while let Some(block) = blocks.pop() {
            for child in block.children()? {
                match child.entry.tag() {
                    dw::DW_TAG_formal_parameter | dw::DW_TAG_variable
                        if !child.is_declaration() =>
                    {
                        dies.push((unseen.remove(&self.id(&self.origin(&child)?).number), child));
                    }
                    dw::DW_TAG_lexical_block if self.covers(&child, scene.address)? => {
                        blocks.push(child)
                    }
                    dw::DW_TAG_GNU_formal_parameter_pack => blocks.push(child),
                    _ => {}
                }
            }
        }
        let lacking =
            (0..).zip(declared).filter(|(_, die)| unseen.contains_key(&self.id(die).number));
        let (mut variables, mut results) = (Vec::new(), HashSet::new());
        for (position, die) in lacking.map(|(position, die)| (Some(position), die)).chain(dies) {
            let mut variable = self.variable(&die, Some(&function), scene)?;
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
        let result = first_result.map_or(self.type_of(&subject)?, |result| result.kind);
        let convention = self.holder(&subject, dw::DW_AT_calling_convention)?;
        let convention =
            convention.and_then(|die| die.entry.attr_value(dw::DW_AT_calling_convention));
        let has_usual_convention =
            matches!(convention, None | Some(AttributeValue::CallingConvention(dw::DW_CC_normal)));
        Ok(Some(Scope { variables, result, has_usual_convention }))
    }

    fn global(&self, name: &str, scene: &Scene) -> Result<Option<Variable>> {
        self.visible_global(name, scene)
    }

    fn shape(&self, kind: TypeId) -> Result<Shape> {
        self.shape_of(kind)
    }
}
