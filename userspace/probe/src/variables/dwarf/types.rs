// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Types from DWARF.

use gimli::{constants as dw, AttributeValue, Endianity, Reader, Section};

use super::{Die, Dwarf};
use crate::error::Result;
use crate::variables::types::{Member, Shape, TypeId};
use crate::variables::MAX_NESTING;

impl Dwarf<'_> {
    pub(super) fn shape_of(&self, mut kind: TypeId) -> Result<Shape> {
        for _ in 0..MAX_NESTING {
            let die = self.die(kind.number)?;
            let (inner, size) = (self.type_of(&die)?, die.number(dw::DW_AT_byte_size).unwrap_or(0));
            kind = match (die.entry.tag(), inner) {
                (dw::DW_TAG_base_type, _) | (dw::DW_TAG_enumeration_type, None) => {
                    return Ok(number(&die, size))
                }
                (dw::DW_TAG_pointer_type, _) => return Ok(Shape::Pointer(inner)),
                (dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type, Some(inner)) => {
                    return Ok(Shape::Reference(inner));
                }
                (dw::DW_TAG_array_type, Some(element)) => return array(&die, kind, element),
                (dw::DW_TAG_structure_type | dw::DW_TAG_union_type | dw::DW_TAG_class_type, _) => {
                    return self.record(die);
                }
                (dw::DW_TAG_subroutine_type, _) => return Ok(Shape::Opaque("a function".into())),
                // A qualifier, another name, or an enumeration with a type beneath it.
                (_, Some(inner)) => inner,
                (_, None) => break,
            };
        }
        Ok(Shape::Void)
    }

    fn record<'s>(&'s self, die: Die<'s>) -> Result<Shape> {
        let name = self.name(&die)?;
        let is_defined = |die: &Die| die.entry.attr(dw::DW_AT_declaration).is_none();
        // A unit that only passes a pointer on does not describe what that points to.
        let defined = match is_defined(&die) {
            true => Some(die),
            false => self.find(None, name.is_some(), |other, _| {
                Ok(other.entry.tag() == die.entry.tag()
                    && is_defined(other)
                    && self.name(other)? == name)
            })?,
        };
        let name = name.unwrap_or_else(|| "the struct".into());
        let Some(die) = defined else { return Ok(Shape::Opaque(name)) };
        let mut members = Vec::new();
        for child in die.children()?.iter().filter(|child| is_defined(child)) {
            if matches!(child.entry.tag(), dw::DW_TAG_member | dw::DW_TAG_inheritance) {
                members.extend(self.member(child)?);
            }
        }
        Ok(Shape::Record { name, size: die.number(dw::DW_AT_byte_size).unwrap_or(0), members })
    }

    /// A virtual base has no fixed place, and is left out.
    fn member<'s>(&'s self, die: &Die<'s>) -> Result<Option<Member>> {
        let Some(kind) = self.type_of(die)? else { return Ok(None) };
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
        let from_top = die.entry.attr(dw::DW_AT_bit_offset).and_then(|it| match it.value() {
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
        Ok(Some(Member { name: self.name(die)?, kind, offset: start.wrapping_add(bits), width }))
    }
}

fn number(die: &Die, size: u64) -> Shape {
    match die.entry.attr_value(dw::DW_AT_encoding) {
        Some(AttributeValue::Encoding(dw::DW_ATE_float)) => Shape::Float(size),
        Some(AttributeValue::Encoding(dw::DW_ATE_signed | dw::DW_ATE_signed_char)) | None => {
            Shape::Integer { size, is_signed: true }
        }
        _ => Shape::Integer { size, is_signed: false },
    }
}

fn array(die: &Die, kind: TypeId, element: TypeId) -> Result<Shape> {
    let dimensions = die.children()?;
    let length = dimensions.get(kind.dimension).and_then(|it| {
        it.number(dw::DW_AT_count)
            .or(it.number(dw::DW_AT_upper_bound).map(|last| last.wrapping_add(1)))
    });
    let rest = TypeId { dimension: kind.dimension + 1, ..kind };
    let element = if rest.dimension < dimensions.len() { rest } else { element };
    Ok(Shape::Array { element, length: length.unwrap_or(0) })
}
