// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Types from DWARF.

use std::collections::{HashMap, HashSet};

use gimli::{constants as dw, AttributeValue, Endianity, Reader, Section};
use runwind_symbols::dwarf::Die;

use super::scopes::{ANONYMOUS_NAMESPACE, RECORDS};
use super::{is_declaration, type_of, Dwarf};
use crate::error::Result;
use crate::variables::types::{Member, Shape, TypeId};
use crate::variables::MAX_NESTING;

/// The most records of one name and with different members that are told apart.
const MAX_NAMESAKES: usize = 256;

impl Dwarf {
    pub(super) fn shape_of(&self, mut kind: TypeId) -> Result<Shape> {
        for _ in 0..MAX_NESTING {
            let die = self.units.die(kind.number)?;
            let die = die.referent(dw::DW_AT_signature)?.unwrap_or(die);
            let (inner, size) = (type_of(&die)?, die.number(dw::DW_AT_byte_size).unwrap_or(0));
            kind = match (die.entry.tag(), inner) {
                (dw::DW_TAG_base_type, _) | (dw::DW_TAG_enumeration_type, None) => {
                    return Ok(number(&die, size))
                }
                (dw::DW_TAG_pointer_type, _) => return Ok(Shape::Pointer(inner)),
                (dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type, Some(inner)) => {
                    return Ok(Shape::Reference(inner));
                }
                (dw::DW_TAG_array_type, Some(element)) => return array(&die, kind, element),
                (tag, _) if RECORDS.contains(&tag) => return self.record(die),
                // A function is a value in Go.
                (dw::DW_TAG_subroutine_type, _) if size == 8 => return Ok(Shape::Pointer(None)),
                (dw::DW_TAG_ptr_to_member_type, _) => {
                    return Ok(Shape::Opaque("a pointer to a member".into()))
                }
                (dw::DW_TAG_subroutine_type, _) => return Ok(Shape::Opaque("a function".into())),
                // A qualifier, another name, or an enumeration with a type beneath it.
                (_, Some(inner)) => inner,
                (_, None) => break,
            };
        }
        Ok(Shape::Void)
    }

    fn record<'s>(&'s self, mut die: Die<'s>) -> Result<Shape> {
        let name = die.name()?.unwrap_or_else(|| "the struct".into());
        // A unit that only passes a pointer on does not describe what that points to.
        if is_declaration(&die) {
            let definitions = self.definitions(&die, &name)?;
            die = match definitions[..] {
                [] => return Ok(Shape::Opaque(name)),
                [only] => self.units.die(only.number)?,
                _ => return Ok(Shape::Namesakes(definitions)),
            };
        }
        let size = die.number(dw::DW_AT_byte_size).unwrap_or(0);
        Ok(Shape::Record { name, size, members: members(&die)? })
    }

    /// The IDs of all definitions of records, by their names without scopes.
    fn read_records(&self) -> Result<HashMap<String, Vec<u64>>> {
        let mut records = HashMap::<_, Vec<_>>::new();
        self.find(None, true, &RECORDS, |die, _| {
            let is_definition = !is_declaration(die) && !die.entry.has_attr(dw::DW_AT_signature);
            if let Some(name) = die.name()?.filter(|_| is_definition) {
                records.entry(name).or_default().push(die.id());
            }
            Ok(false)
        })?;
        Ok(records)
    }

    /// The records that `declaration` may stand for, one of each layout. C lets each file have its
    /// own struct of some name.
    fn definitions(&self, declaration: &Die, name: &str) -> Result<Vec<TypeId>> {
        if let Some(known) = self.definitions.borrow().get(&declaration.id()) {
            return Ok(known.clone());
        }
        let scopes = self.scopes(declaration)?;
        let is_private = scopes.iter().any(|scope| scope == ANONYMOUS_NAMESPACE);
        let is_union = |die: &Die| die.entry.tag() == dw::DW_TAG_union_type;
        let (mut definitions, mut layouts) = (Vec::new(), HashSet::new());
        let records = self.records.get_or_try_init(|| self.read_records())?;
        for &other in records.get(name).into_iter().flatten() {
            let die = self.units.die(other)?;
            let is_hidden = is_private && die.unit_index != declaration.unit_index;
            let is_alike = is_union(&die) == is_union(declaration);
            if is_hidden || !is_alike || self.scopes(&die)? != scopes {
                continue;
            }
            let mut layout = Vec::new();
            for Member { name, kind, offset, width } in members(&die)? {
                layout.push((name, offset, width, self.spelling(kind)?));
            }
            if layouts.insert(layout) {
                definitions.push(other.into());
            }
            if definitions.len() > MAX_NAMESAKES {
                definitions.clear();
                break;
            }
        }
        self.definitions.borrow_mut().insert(declaration.id(), definitions.clone());
        Ok(definitions)
    }

    /// How many pointers lead from `kind` to a type that has a name, and that name.
    fn spelling(&self, mut kind: TypeId) -> Result<(usize, Option<String>)> {
        let mut pointers = 0;
        for _ in 0..MAX_NESTING {
            let die = self.units.die(kind.number)?;
            pointers += usize::from(die.entry.tag() == dw::DW_TAG_pointer_type);
            match (die.name()?, type_of(&die)?) {
                (None, Some(inner)) => kind = inner,
                (name, _) => return Ok((pointers, name)),
            }
        }
        Ok((pointers, None))
    }
}

fn members(record: &Die) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for child in record.children()?.iter().filter(|child| !is_declaration(child)) {
        if matches!(child.entry.tag(), dw::DW_TAG_member | dw::DW_TAG_inheritance) {
            members.extend(member(child)?);
        }
    }
    Ok(members)
}

/// A virtual base has no fixed place, and is left out.
fn member(die: &Die) -> Result<Option<Member>> {
    let Some(kind) = type_of(die)? else { return Ok(None) };
    let bytes = match die.entry.attr(dw::DW_AT_data_member_location) {
        None => Some(0),
        Some(place) => match place.exprloc_value() {
            None => place.udata_value(),
            Some(expression) => match expression.operations(die.unit.encoding()).next()? {
                Some(gimli::Operation::PlusConstant { value }) => Some(value),
                _ => None,
            },
        },
    };
    let Some(start) = bytes.map(|bytes| bytes.saturating_mul(8)) else { return Ok(None) };
    let width = die.number(dw::DW_AT_bit_size);
    let from_top = die.entry.attr(dw::DW_AT_bit_offset).and_then(|bits| match bits.value() {
        AttributeValue::Sdata(negative) => Some(negative as u64),
        other => other.udata_value(),
    });
    let bits = match (from_top, die.unit.dwarf.debug_info.reader().endian().is_big_endian()) {
        (None, _) => die.number(dw::DW_AT_data_bit_offset).unwrap_or(0),
        // Before version 4, it counts from the highest bit of the unit that holds the field.
        (Some(from_top), true) => from_top,
        (Some(from_top), false) => {
            let unit = die.number(dw::DW_AT_byte_size).unwrap_or(4);
            unit.wrapping_mul(8).wrapping_sub(from_top).wrapping_sub(width.unwrap_or(0))
        }
    };
    Ok(Some(Member { name: die.name()?, kind, offset: start.wrapping_add(bits), width }))
}

fn number(die: &Die, size: u64) -> Shape {
    match die.entry.attr_value(dw::DW_AT_encoding) {
        Some(AttributeValue::Encoding(dw::DW_ATE_float)) => Shape::Float(size),
        Some(AttributeValue::Encoding(dw::DW_ATE_complex_float)) => Shape::Complex(size),
        Some(AttributeValue::Encoding(dw::DW_ATE_signed | dw::DW_ATE_signed_char)) | None => {
            Shape::Integer { size, is_signed: true }
        }
        _ => Shape::Integer { size, is_signed: false },
    }
}

fn array(die: &Die, kind: TypeId, element: TypeId) -> Result<Shape> {
    let dimensions = die.children()?;
    let length = dimensions.get(kind.dimension).and_then(|range| {
        let last = range.number(dw::DW_AT_upper_bound);
        range.number(dw::DW_AT_count).or(last.map(|last| last.wrapping_add(1)))
    });
    let rest = TypeId { dimension: kind.dimension + 1, ..kind };
    let element = if rest.dimension < dimensions.len() { rest } else { element };
    Ok(Shape::Array { element, length: length.unwrap_or(0) })
}
