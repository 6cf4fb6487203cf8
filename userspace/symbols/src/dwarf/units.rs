// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The units of an object's DWARF, in whichever file they are, and the code that each describes.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use gimli::{constants as dw, DebugInfoOffset, DebugTypeSignature, UnitOffset, UnitType};
use runwind_elf::Elf;
use rustc_hash::FxHashMap;

use super::line_table::LineTable;
use super::live_code::LiveCode;
use super::range_index::RangeIndex;
use super::split::{SplitFiles, SplitLoader, SplitUnit};
use super::{Dwarf, Error, Loader, Purpose, Slice, UnitRef};

/// The DWARF of an object. Each unit is known by its index.
pub struct Units {
    loaded: Loaded,
    pub(super) live: LiveCode,
    by_address: RangeIndex<usize>,
    /// The unit and the entry of each type that has a unit of its own.
    pub(super) by_signature: FxHashMap<DebugTypeSignature, (usize, UnitOffset)>,
}

self_cell::self_cell! {
    struct Loaded {
        owner: Loader,
        #[not_covariant]
        dependent: Parsed,
    }
}

struct Parsed<'a> {
    dwarf: Dwarf<'a>,
    split: SplitLoader<'a>,
    /// By section and offset.
    units: Vec<Unit<'a>>,
}

struct Unit<'a> {
    section: Section,
    parsed: gimli::Unit<Slice<'a>>,
    /// What a skeleton stands for is read when it is first needed.
    split: OnceCell<Result<Option<Box<SplitUnit<'a>>>, Error>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Section {
    Info,
    /// `.debug_types`, of DWARF 4.
    Types,
    /// The `.debug_info` of the file that `dwz` made.
    Supplement,
}

impl<'a> Parsed<'a> {
    fn new(dwarf: Dwarf<'a>, split: SplitLoader<'a>, purpose: Purpose) -> Result<Self, Error> {
        let own = dwarf.units().map(|header| (Section::Info, &dwarf, header));
        let types = dwarf.type_units().map(|header| (Section::Types, &dwarf, header));
        let shared = dwarf.sup().into_iter().flat_map(|supplement| {
            supplement.units().map(move |header| (Section::Supplement, supplement, header))
        });
        let mut units = Vec::new();
        for (section, file, header) in own.chain(types).chain(shared) {
            match file.unit(header?) {
                Ok(parsed) => units.push(Unit { section, parsed, split: OnceCell::new() }),
                // A stack only lacks that unit's lines, but a probe would miss calls without a word.
                Err(_) if purpose == Purpose::Lines => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Self { dwarf, split, units })
    }
}

impl Units {
    /// The DWARF in `holder`, which describes `object`. Of each unit, only the root is read.
    pub(crate) fn read(
        object: &Elf,
        holder: &Elf,
        supplement: Option<&Elf>,
        split_files: Arc<SplitFiles>,
        purpose: Purpose,
    ) -> Result<Self, Error> {
        let loaded = Loaded::try_new(Loader::new(holder, purpose), |loader| {
            let mut dwarf = loader.dwarf(holder)?;
            if let Some(supplement) = supplement {
                dwarf.set_sup(loader.dwarf(supplement)?);
            }
            Parsed::new(dwarf, SplitLoader::new(loader, split_files), purpose)
        })?;
        let (live, by_address) = (LiveCode::of(object), RangeIndex::new(Vec::new()));
        let mut units = Self { loaded, live, by_address, by_signature: FxHashMap::default() };
        let mut code = Vec::new();
        for index in units.own() {
            let header = units.skeleton(index).header.type_();
            if let UnitType::Type { type_signature, type_offset } = header {
                units.by_signature.insert(type_signature, (index, type_offset));
            } else {
                code.extend(units.code_of(index)?.into_iter().map(|code| (code, index)));
            }
        }
        Ok(Self { by_address: RangeIndex::new(code), ..units })
    }

    fn code_of(&self, index: usize) -> gimli::Result<Vec<Range<u64>>> {
        let unit = self.skeleton(index);
        let root = unit.entry(unit.header.root_offset())?;
        if root.has_attr(dw::DW_AT_ranges) || root.has_attr(dw::DW_AT_high_pc) {
            self.live.ranges(unit, &root)
        } else if root.tag() == dw::DW_TAG_partial_unit {
            Ok(Vec::new())
        } else {
            Ok(LineTable::read(unit, &self.live).map_or(Vec::new(), |lines| lines.code().collect()))
        }
    }

    /// The bytes of the sections that have been read so far.
    pub(super) fn size(&self) -> usize {
        self.loaded.borrow_owner().size.get()
    }

    /// The units that are not the supplement's, which describes other programs too.
    pub fn own(&self) -> Range<usize> {
        0..self.loaded.with_dependent(|_, all| {
            all.units.partition_point(|unit| unit.section != Section::Supplement)
        })
    }

    /// The units that have code at `address`, the last first.
    pub fn at(&self, address: u64) -> impl Iterator<Item = usize> + '_ {
        self.by_address.at(address).copied()
    }

    pub(super) fn section(&self, index: usize) -> Section {
        self.loaded.with_dependent(|_, all| all.units[index].section)
    }

    /// The unit and the entry at `offset` in `section`.
    pub(super) fn locate(
        &self,
        section: Section,
        offset: DebugInfoOffset,
    ) -> Option<(usize, UnitOffset)> {
        let has_begun =
            |unit: &Unit| (unit.section, unit.parsed.header.offset().0) <= (section, offset.0);
        let begun = self.loaded.with_dependent(|_, all| all.units.partition_point(has_begun));
        let index = begun.checked_sub(1).filter(|&index| self.section(index) == section)?;
        Some((index, offset.to_unit_offset(&self.skeleton(index).header)?))
    }

    /// The unit as the object has it. That has its lines, even if the rest was split off.
    pub fn skeleton(&self, index: usize) -> UnitRef<'_> {
        self.loaded.with_dependent(|_, Parsed { dwarf, units, .. }| {
            let supplement = dwarf.sup().filter(|_| units[index].section == Section::Supplement);
            UnitRef::new(supplement.unwrap_or(dwarf), &units[index].parsed)
        })
    }

    /// The unit with all its entries, unless those were split off and cannot be read.
    pub fn whole(&self, index: usize) -> Result<UnitRef<'_>, &Error> {
        self.loaded.with_dependent(|_, all| {
            let Unit { parsed, split, .. } = &all.units[index];
            match split.get_or_init(|| all.split.unit(parsed.unit_ref(&all.dwarf))).as_ref()? {
                Some(split) => Ok(UnitRef::new(&split.dwarf, &split.unit)),
                None => Ok(self.skeleton(index)),
            }
        })
    }
}
