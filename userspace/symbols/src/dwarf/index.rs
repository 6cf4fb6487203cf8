// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Source lines and inlined functions, from DWARF.

use std::cell::OnceCell;

use gimli::{constants as dw, AttributeValue, DebugInfoOffset, UnitOffset};

use super::line_table::{file_path, LineTable, Position};
use super::range_index::RangeIndex;
use super::subprograms::Subprograms;
use super::{Error, Sections, Slice, SplitUnit, UnitRef};
use crate::{demangle, SourceFrame};

/// How many references are followed from an entry to its name.
const MOST_REFERENCES: usize = 16;

self_cell::self_cell! {
    struct IndexedSections {
        owner: Sections,
        #[not_covariant]
        dependent: Index,
    }
}

/// Finds what is at an address. A unit is read when an address first falls in it.
pub struct LineIndex(IndexedSections);

impl LineIndex {
    /// Reads only where each unit's code is.
    pub fn new(sections: Sections) -> Result<Self, Error> {
        Ok(Self(IndexedSections::try_new(sections, |sections| Index::new(sections))?))
    }

    /// The bytes of its sections.
    pub fn size(&self) -> usize {
        self.0.borrow_owner().size()
    }

    /// Innermost first. The last is in the function that the others were inlined into. What
    /// cannot be read is left out, and the reason is added to `problems`.
    pub fn frames(&self, address: u64, problems: &mut Vec<Error>) -> Vec<SourceFrame> {
        let frames = self.0.with_dependent(|_, index| index.frames(address, problems));
        frames.unwrap_or_else(|error| {
            problems.push(error.into());
            Vec::new()
        })
    }
}

struct Unit<'a> {
    parsed: gimli::Unit<Slice<'a>>,
    lines: OnceCell<gimli::Result<LineTable>>,
    split: OnceCell<Option<Box<SplitUnit<'a>>>>,
    functions: OnceCell<gimli::Result<Subprograms>>,
}

struct Index<'a> {
    sections: &'a Sections,
    dwarf: gimli::Dwarf<Slice<'a>>,
    /// Both lists of units are sorted by offset. The second is the `dwz` file's.
    units: Vec<Unit<'a>>,
    shared_units: Vec<Unit<'a>>,
    by_address: RangeIndex<usize>,
}

/// A damaged unit costs only itself.
fn units_of<'a>(file: &gimli::Dwarf<Slice<'a>>) -> gimli::Result<Vec<Unit<'a>>> {
    let (mut headers, mut units) = (file.units(), Vec::new());
    while let Some(header) = headers.next()? {
        if let Ok(parsed) = file.unit(header) {
            let (lines, split, functions) = Default::default();
            units.push(Unit { parsed, lines, split, functions });
        }
    }
    Ok(units)
}

impl<'a> Index<'a> {
    fn new(sections: &'a Sections) -> gimli::Result<Self> {
        let (dwarf, live) = (sections.dwarf(), sections.live_code());
        let units = units_of(&dwarf)?;
        let mut ranges = Vec::new();
        for (index, unit) in units.iter().enumerate() {
            let unit = unit.parsed.unit_ref(&dwarf);
            let root = unit.entry(unit.header.root_offset())?;
            let has = |attribute| root.attr(attribute).is_some();
            let code = if has(dw::DW_AT_ranges) || has(dw::DW_AT_high_pc) {
                live.ranges(unit, &root)?
            } else if matches!(root.tag(), dw::DW_TAG_partial_unit | dw::DW_TAG_type_unit) {
                continue;
            } else {
                LineTable::read(unit, live).map_or(Vec::new(), |lines| lines.code().collect())
            };
            ranges.extend(code.into_iter().map(|code| (code, index)));
        }
        let shared_units = dwarf.sup().map_or(Ok(Vec::new()), units_of)?;
        Ok(Self { sections, dwarf, units, shared_units, by_address: RangeIndex::new(ranges) })
    }

    fn frames(&self, address: u64, problems: &mut Vec<Error>) -> gimli::Result<Vec<SourceFrame>> {
        let live = self.sections.live_code();
        // The rows of a function that the linker merged with its twin still point at the twin.
        let mut line_alone = None;
        for unit in self.by_address.at(address).map(|&index| &self.units[index]) {
            let own = unit.parsed.unit_ref(&self.dwarf);
            let lines = unit.lines.get_or_init(|| LineTable::read(own, live));
            let Some(mut position) = lines.as_ref().map_err(|error| *error)?.position(address)
            else {
                continue;
            };
            let frame = |function, Position { file, line }| SourceFrame {
                function,
                file: file.and_then(|file| file_path(own, file)),
                line,
            };
            let split = unit.split.get_or_init(|| match self.sections.split_unit(own) {
                Ok(split) => split.map(Box::new),
                Err(error) => {
                    problems.push(error);
                    None
                }
            });
            let holder = split.as_ref().map_or(own, |split| split.unit.unit_ref(&split.dwarf));
            let functions = unit.functions.get_or_init(|| Subprograms::read(holder, live));
            let Some(function) = functions.as_ref().map_err(|error| *error)?.at(address) else {
                line_alone.get_or_insert_with(|| frame(None, position));
                continue;
            };
            let mut frames = Vec::new();
            for call in function.calls_at(holder, live, address)?.iter().rev() {
                frames.push(frame(self.name(holder, call.entry)?, position));
                position = call.site;
            }
            frames.push(frame(self.name(holder, function.entry)?, position));
            return Ok(frames);
        }
        Ok(Vec::from_iter(line_alone))
    }

    /// The name of a function is in its entry, or in what that is an instance or the definition of.
    fn name<'s>(
        &'s self,
        mut unit: UnitRef<'s, 'a>,
        mut offset: UnitOffset,
    ) -> gimli::Result<Option<Vec<u8>>> {
        for _ in 0..MOST_REFERENCES {
            let entry = unit.entry(offset)?;
            let names = [dw::DW_AT_linkage_name, dw::DW_AT_MIPS_linkage_name, dw::DW_AT_name];
            let text = |name| unit.attr_string(entry.attr_value(name)?).ok();
            if let Some(name) = names.into_iter().find_map(text) {
                return Ok(Some(demangle(name.slice()).into_owned()));
            }
            let origin = entry.attr_value(dw::DW_AT_abstract_origin);
            let referent = match origin.or(entry.attr_value(dw::DW_AT_specification)) {
                Some(AttributeValue::UnitRef(offset)) => Some((unit, offset)),
                Some(AttributeValue::DebugInfoRef(offset)) => {
                    match offset.to_unit_offset(&unit.header) {
                        Some(offset) => Some((unit, offset)),
                        None => self.entry_in(unit.dwarf, offset),
                    }
                }
                Some(AttributeValue::DebugInfoRefSup(offset)) => {
                    self.dwarf.sup().and_then(|shared| self.entry_in(shared, offset))
                }
                _ => None,
            };
            let Some(referent) = referent else { break };
            (unit, offset) = referent;
        }
        Ok(None)
    }

    fn entry_in<'s>(
        &'s self,
        file: &'s gimli::Dwarf<Slice<'a>>,
        offset: DebugInfoOffset,
    ) -> Option<(UnitRef<'s, 'a>, UnitOffset)> {
        let files = [(Some(&self.dwarf), &self.units), (self.dwarf.sup(), &self.shared_units)];
        let is_file = |known: Option<&_>| known.is_some_and(|known| std::ptr::eq(known, file));
        let (_, units) = files.into_iter().find(|(known, _)| is_file(*known))?;
        let begun = units.partition_point(|unit| unit.parsed.header.offset().0 <= offset.0);
        let unit = &units[..begun].last()?.parsed;
        Some((unit.unit_ref(file), offset.to_unit_offset(&unit.header)?))
    }
}
