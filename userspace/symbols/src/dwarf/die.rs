// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Debugging information entries, and the references between them.

use std::ops::Range;

use gimli::{constants as dw, AttributeValue, DwAt, Result, UnitOffset};

use super::units::{Section, Units};
use super::{Entry, Slice, UnitRef};

/// A longer chain of references is taken to be a loop.
const MOST_REFERENCES: usize = 64;
const TO_DECLARATION: [DwAt; 2] = [dw::DW_AT_abstract_origin, dw::DW_AT_specification];

/// An entry, in its unit.
#[derive(Clone)]
pub struct Die<'a> {
    units: &'a Units,
    /// The index of its unit.
    pub unit_index: usize,
    /// Its unit.
    pub unit: UnitRef<'a>,
    /// Its tag and its own attributes.
    pub entry: Entry<'a>,
}

impl Units {
    /// A unit's entries. A skeleton whose file is missing stays, and describes no function.
    pub fn unit(&self, index: usize) -> UnitRef<'_> {
        self.whole(index).unwrap_or_else(|_| self.skeleton(index))
    }

    /// The entry at `offset` in a unit.
    pub fn die_at(&self, unit_index: usize, offset: UnitOffset) -> Result<Die<'_>> {
        let unit = self.unit(unit_index);
        Ok(Die { units: self, unit_index, unit, entry: unit.entry(offset)? })
    }

    /// The entry that has this [`Die::id`].
    pub fn die(&self, id: u64) -> Result<Die<'_>> {
        self.die_at((id >> 32) as usize, UnitOffset(id as u32 as usize))
    }
}

impl<'a> Die<'a> {
    /// A number that no other entry has. The limit on the sections keeps an offset within 32 bits.
    pub fn id(&self) -> u64 {
        (self.unit_index as u64) << 32 | self.entry.offset().0 as u64
    }

    /// Another entry of its unit.
    pub fn at(&self, offset: UnitOffset) -> Result<Self> {
        Ok(Self { entry: self.unit.entry(offset)?, ..*self })
    }

    /// The entries directly beneath it.
    pub fn children(&self) -> Result<Vec<Self>> {
        let mut tree = self.unit.entries_tree(Some(self.entry.offset()))?;
        let (mut nodes, mut children) = (tree.root()?.children(), Vec::new());
        while let Some(node) = nodes.next()? {
            children.push(Self { entry: node.entry().clone(), ..*self });
        }
        Ok(children)
    }

    /// Its own attribute `name`, if that is a number without a sign.
    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.entry.attr(name)?.udata_value()
    }

    /// Its own attribute `name`, if that is a string that can be read.
    pub fn string(&self, name: DwAt) -> Option<&'a [u8]> {
        Some(self.unit.attr_string(self.entry.attr_value(name)?).ok()?.slice())
    }

    /// Its code, as far as that was linked.
    pub fn code(&self) -> Result<Vec<Range<u64>>> {
        self.units.live.ranges(self.unit, &self.entry)
    }

    /// The entry that its own attribute `name` refers to.
    pub fn referent(&self, name: DwAt) -> Result<Option<Self>> {
        let Self { units, unit_index, unit, .. } = *self;
        let place = match self.entry.attr_value(name) {
            Some(AttributeValue::UnitRef(offset)) => Some((unit_index, offset)),
            Some(AttributeValue::DebugInfoRef(offset)) => {
                match (offset.to_unit_offset(&unit.header), units.section(unit_index)) {
                    (Some(offset), _) => Some((unit_index, offset)),
                    _ if unit.dwarf.file_type == gimli::DwarfFileType::Dwo => None,
                    (None, Section::Supplement) => units.locate(Section::Supplement, offset),
                    (None, _) => units.locate(Section::Info, offset),
                }
            }
            Some(AttributeValue::DebugInfoRefSup(offset)) => {
                units.locate(Section::Supplement, offset)
            }
            Some(AttributeValue::DebugTypesRef(type_)) => units.by_signature.get(&type_).copied(),
            _ => None,
        };
        place.map(|(index, offset)| units.die_at(index, offset)).transpose()
    }

    /// The first entry along `links` that is `wanted`, or else the last.
    fn follow(&self, links: &[DwAt], is_wanted: impl Fn(&Self) -> bool) -> Result<Self> {
        let mut die = self.clone();
        for _ in 0..MOST_REFERENCES {
            let link = links.iter().find(|&&link| die.entry.has_attr(link));
            let Some(&link) = link.filter(|_| !is_wanted(&die)) else { break };
            let Some(next) = die.referent(link)? else { break };
            die = next;
        }
        Ok(die)
    }

    /// What it is an instance of, or else itself.
    pub fn origin(&self) -> Result<Self> {
        self.follow(&[dw::DW_AT_abstract_origin], |_| false)
    }

    /// The entry that lies where the source declares it.
    pub fn declaration(&self) -> Result<Self> {
        self.follow(&TO_DECLARATION, |_| false)
    }

    /// The first that `read` finds in it, or on the way to its [declaration](Self::declaration).
    pub fn inherited<T>(&self, read: impl Fn(&Self) -> Option<T>) -> Result<Option<T>> {
        Ok(read(&self.follow(&TO_DECLARATION, |die| read(die).is_some())?))
    }

    /// The entry that it inherits the attribute `name` from, which may be itself.
    pub fn holder(&self, name: DwAt) -> Result<Option<Self>> {
        let last = self.follow(&TO_DECLARATION, |die| die.entry.has_attr(name))?;
        Ok(last.entry.has_attr(name).then_some(last))
    }

    /// Its own or inherited attribute `name`.
    pub fn attribute(&self, name: DwAt) -> Result<Option<AttributeValue<Slice<'a>>>> {
        self.inherited(|die| die.entry.attr_value(name))
    }

    /// Its own or inherited name.
    pub fn name(&self) -> Result<Option<String>> {
        let name = self.inherited(|die| die.string(dw::DW_AT_name))?;
        Ok(name.map(|name| String::from_utf8_lossy(name).into_owned()))
    }
}
