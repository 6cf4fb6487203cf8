// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A variable or a part of one: the way into it, and the steps that fetch it.

use runwind_core::fetch::{Operation, Space, Step, MAX_STRING};
use runwind_steps::Expression;
use runwind_symbols::suggestion;

use super::storage::{Missing, Storage, AMBIGUOUS};
use super::types::{DebugInfo, Member, Shape, TypeId};
use super::MAX_NESTING;
use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::names::shown;
use crate::spec::{Access, Type};
use crate::value::{Bits, Form};

pub(super) type Fetch = std::result::Result<(Form, Vec<Step>), Missing>;

/// The members of Go's and Rust's strings and slices: the pointer, and the length. Their bytes do not
/// end in a NUL.
const COUNTED: [(&str, &str); 3] = [("str", "len"), ("array", "len"), ("data_ptr", "length")];
/// The types among those that are shown as text unless another type is asked for.
const TEXTS: [&str; 2] = ["string", "&str"];
/// The most bytes of such a string. What follows it is read too, and takes room from other values.
const MAX_COUNTED_STRING: u64 = 256;

/// The pointer and the length of `shape`, if it is one of those types.
fn counted(shape: &Shape) -> Option<(&str, &Member)> {
    let Shape::Record { name, members, .. } = shape else { return None };
    let [pointer, length, ..] = &members[..] else { return None };
    let names = (pointer.name.as_deref()?, length.name.as_deref()?);
    // No struct of C's has such a name.
    let is_built_in = name == "string" || name.contains(['.', '&', '[']);
    (is_built_in && COUNTED.contains(&names)).then_some((names.0, length))
}

pub(super) struct Lvalue<'a> {
    arch: &'static Arch,
    debug: Option<&'a dyn DebugInfo>,
    storage: Storage,
    /// The offset in the storage, in bits.
    offset: u64,
    /// The width in bits, where no type says it, or for a bit field.
    width: Option<u64>,
    kind: Option<TypeId>,
    /// Where pointers lead.
    pointees: Space,
    /// For the pointer of a counted string: where its length is, in bits into the storage.
    length: Option<u64>,
}

impl<'a> Lvalue<'a> {
    pub fn new(
        arch: &'static Arch,
        debug: Option<&'a dyn DebugInfo>,
        storage: Storage,
        pointees: Space,
    ) -> Self {
        Self { arch, debug, storage, offset: 0, width: None, kind: None, pointees, length: None }
    }

    pub fn of_type(self, kind: Option<TypeId>) -> Self {
        Self { kind, width: self.width.filter(|_| kind.is_none()), ..self }
    }

    pub fn of_size(self, bytes: u64) -> Self {
        Self { width: matches!(bytes, 1 | 2 | 4 | 8).then(|| 8 * bytes), ..self }
    }

    fn shape_of(&self, kind: Option<TypeId>) -> Result<Option<Shape>> {
        kind.zip(self.debug).map(|(kind, debug)| debug.shape(kind)).transpose()
    }

    /// What a reference refers to, or else itself; and its shape.
    fn resolved(self) -> Result<(Self, Option<Shape>)> {
        let lvalue = match self.shape_of(self.kind)? {
            Some(Shape::Reference(kind)) => self.pointee(Some(kind)),
            shape => return Ok((self, shape)),
        };
        let shape = lvalue.shape_of(lvalue.kind)?;
        Ok((lvalue, shape))
    }

    fn read(&self, width: u64) -> std::result::Result<Expression, Missing> {
        self.storage.read(self.arch, self.offset, width)
    }

    fn pointee(self, kind: Option<TypeId>) -> Self {
        let storage = self.pointed_to(0, self.pointees);
        Self { storage, offset: 0, width: None, kind, length: None, ..self }
    }

    fn pointed_to(&self, offset: i64, space: Space) -> Storage {
        self.read(64).map_or_else(Storage::Missing, |at| Storage::Memory(at.plus(offset), space))
    }

    /// The memory that lies `offset` bytes after its value, as an address.
    pub fn memory_at(self, offset: i64, space: Space) -> Result<Storage> {
        match self.resolved()? {
            (own, None | Some(Shape::Pointer(_) | Shape::Integer { size: 8, .. })) => {
                Ok(own.pointed_to(offset, space))
            }
            _ => Err(Error::NotAddress),
        }
    }

    pub fn access(self, access: &Access) -> Result<Self> {
        let (lvalue, shape) = self.resolved()?;
        if shape.is_none() && lvalue.storage == Storage::Missing(AMBIGUOUS) {
            return Ok(lvalue);
        }
        match (access, shape.ok_or(Error::UnknownType)?) {
            (Access::Member(name), Shape::Pointer(_)) => Err(Error::DotAfterPointer(name.clone())),
            (Access::Member(name), shape) => lvalue.member(name, shape),
            (Access::Pointee(name), Shape::Pointer(kind)) => {
                let shape = lvalue.shape_of(kind)?.unwrap_or(Shape::Void);
                lvalue.pointee(kind).member(name, shape)
            }
            (Access::Pointee(name), Shape::Record { .. }) => {
                Err(Error::ArrowAfterRecord(name.clone()))
            }
            (Access::Pointee(name), _) => Err(Error::NotPointer(name.clone())),
            (Access::Index(index), Shape::Array { length: length @ 1.., .. })
                if u64::from(*index) >= length =>
            {
                Err(Error::BeyondArray { index: *index, length })
            }
            (Access::Index(index), Shape::Array { element, .. }) => lvalue.element(element, *index),
            (Access::Index(index), Shape::Pointer(Some(element))) => {
                lvalue.pointee(Some(element)).element(element, *index)
            }
            (Access::Index(index), _) => Err(Error::NotArray(*index)),
        }
    }

    fn element(self, kind: TypeId, index: u32) -> Result<Self> {
        let size = self.debug.map_or(Ok(0), |debug| debug.size(kind))?;
        let distance = size.checked_mul(8 * u64::from(index)).filter(|_| size != 0);
        let offset = distance.and_then(|distance| distance.checked_add(self.offset));
        Ok(Self { offset: offset.ok_or(Error::UnknownElementSize)?, kind: Some(kind), ..self })
    }

    fn member(self, name: &str, shape: Shape) -> Result<Self> {
        let length = counted(&shape).filter(|(pointer, _)| *pointer == name);
        let length = length.map(|(_, length)| self.offset.saturating_add(length.offset));
        let (record, members) = match shape {
            Shape::Record { name, members, .. } => (name, self.flatten(members)?),
            Shape::Namesakes(records) => return self.member_of_any(name, &records),
            Shape::Opaque(record) => return Err(Error::OpaqueRecord(shown(record.as_bytes()))),
            _ => return Err(Error::NotRecord(name.into())),
        };
        let Some(member) = members.iter().find(|own| own.name.as_deref() == Some(name)) else {
            let names = members.iter().filter_map(|member| member.name.as_ref());
            let names: Vec<_> = names.map(|name| shown(name.as_bytes())).collect();
            let more = if names.len() > 20 { ", ..." } else { "" };
            let known = names[..names.len().min(20)].join(", ") + more;
            let record = shown(record.as_bytes());
            let suggestion = suggestion(name, &names);
            return Err(Error::NoMember { record, name: name.into(), known, suggestion });
        };
        let offset = self.offset.saturating_add(member.offset);
        Ok(Self { offset, width: member.width, kind: Some(member.kind), length, ..self })
    }

    /// The member of whichever of `records` has it, unless several do and it matters which.
    fn member_of_any(self, name: &str, records: &[TypeId]) -> Result<Self> {
        let (mut found, mut problem) = (Vec::new(), Error::NotRecord(name.into()));
        for &record in records {
            let shape = self.shape_of(Some(record))?.unwrap_or(Shape::Void);
            match (Self { storage: self.storage.clone(), ..self }).member(name, shape) {
                Ok(member) => found.push(member),
                Err(lack) => problem = lack,
            }
        }
        let member = found.pop().ok_or(problem)?;
        let number = |member: &Self| match member.shape_of(member.kind) {
            Ok(Some(Shape::Integer { size, is_signed })) => {
                Some((member.offset, member.width, size, is_signed))
            }
            _ => None,
        };
        if found.iter().all(|other| number(other).is_some() && number(other) == number(&member)) {
            return Ok(member);
        }
        Ok(Self { storage: Storage::Missing(AMBIGUOUS), kind: None, ..member })
    }

    /// The members, and after them those of its bases and its anonymous members.
    fn flatten(&self, mut members: Vec<Member>) -> Result<Vec<Member>> {
        for _ in 0..MAX_NESTING * 16 {
            let Some(index) = members.iter().position(|member| member.name.is_none()) else {
                break;
            };
            let outer = members.remove(index);
            if let Some(Shape::Record { members: inner, .. }) = self.shape_of(Some(outer.kind))? {
                for member in inner {
                    let offset = member.offset.saturating_add(outer.offset);
                    members.push(Member { offset, ..member });
                }
            }
        }
        Ok(members)
    }

    /// The steps that make it the next value, as `wanted` or else as its own type has it.
    pub fn fetch(self, wanted: Option<Type>) -> Result<Fetch> {
        let (lvalue, shape) = self.resolved()?;
        let is_text =
            matches!(&shape, Some(Shape::Record { name, .. }) if TEXTS.contains(&name.as_str()));
        if wanted == Some(Type::String) || wanted.is_none() && is_text {
            if let Some((pointer, _)) = shape.as_ref().and_then(counted) {
                return Ok(lvalue.access(&Access::Member(pointer.into()))?.counted_string());
            }
        }
        Ok(match (wanted, shape) {
            (Some(Type::String), _) if lvalue.length.is_some() => lvalue.counted_string(),
            (Some(Type::String), shape) => lvalue.string(shape, None)?,
            (Some(Type::UserString), shape) => lvalue.string(shape, Some(Space::User))?,
            (None, Some(shape @ Shape::Array { .. })) => {
                lvalue.string(Some(shape), None).map_err(|_| Error::WholeArray)?
            }
            (None, Some(Shape::Float(size @ (4 | 8)))) => lvalue
                .read(8 * size)
                .map(|word| (Form::Float(8 * size as u8), word.then(Operation::Number, 0))),
            (None, Some(Shape::Record { .. } | Shape::Namesakes(_))) => {
                return Err(Error::WholeRecord)
            }
            (None, Some(Shape::Void | Shape::Opaque(_) | Shape::Float(_) | Shape::Complex(_))) => {
                return Err(Error::NotScalar);
            }
            (wanted, shape) => lvalue.number(wanted, shape),
        })
    }

    /// A number is converted to the wanted type. Other memory is read as that type.
    fn number(self, wanted: Option<Type>, shape: Option<Shape>) -> Fetch {
        let own = match shape {
            Some(Shape::Integer { size, is_signed }) => Some(Bits {
                count: self.width.unwrap_or(size.saturating_mul(8)).min(255) as u8,
                is_signed,
            }),
            Some(Shape::Pointer(_)) => Some(Bits::unsigned(64)),
            None if matches!(self.storage, Storage::Word(..)) => Some(Bits::unsigned(64)),
            None => self.width.map(|width| Bits::unsigned(width as u8)),
            _ => None,
        };
        let is_integer = matches!(shape, Some(Shape::Integer { .. }));
        let (shown, is_hexadecimal, shift) = match wanted {
            Some(Type::Signed(count)) => (Bits { count, is_signed: true }, false, 0),
            Some(Type::Unsigned(count)) => (Bits::unsigned(count), false, 0),
            Some(Type::Hexadecimal(count)) => (Bits::unsigned(count), true, 0),
            Some(Type::Bits { width, shift, .. }) => (Bits::unsigned(width), false, shift),
            _ => (own.unwrap_or(Bits::unsigned(64)), !is_integer, 0),
        };
        let read = match wanted {
            Some(Type::Bits { container, .. }) => own.unwrap_or(Bits::unsigned(container)),
            _ => own.unwrap_or(shown),
        };
        let word = self.read(read.count.into())?.by(Operation::ShiftRight, shift.into());
        let read = Bits { count: read.count.saturating_sub(shift), ..read };
        Ok((Form::Number { read, shown, is_hexadecimal }, word.then(Operation::Number, 0)))
    }

    /// Its length, and then the bytes that it points to.
    fn counted_string(self) -> Fetch {
        let length = self.storage.read(self.arch, self.length.ok_or(AMBIGUOUS)?, 64)?;
        let bytes = self.read(64)?.fetch_string(self.pointees, MAX_COUNTED_STRING);
        Ok((Form::CountedString, [length.then(Operation::Number, 0), bytes].concat()))
    }

    /// An array, and memory of no known type, hold the string themselves. All else points to it.
    fn string(self, shape: Option<Shape>, forced: Option<Space>) -> Result<Fetch> {
        let (holder, length) = match shape {
            Some(Shape::Array { element, length }) => match self.shape_of(Some(element))? {
                Some(Shape::Integer { size: 1, .. }) => (self, (length != 0).then_some(length)),
                _ => return Err(Error::NotCharacters),
            },
            None if matches!(self.storage, Storage::Memory(..)) => (self, None),
            None | Some(Shape::Pointer(_) | Shape::Integer { size: 8, .. }) => {
                (self.pointee(None), None)
            }
            _ => return Err(Error::NotString),
        };
        Ok(match holder.storage {
            Storage::Memory(address, space) => {
                let start = address.plus((holder.offset / 8) as i64);
                let limit = length.unwrap_or(MAX_STRING).min(MAX_STRING);
                Ok((Form::String(length), start.fetch_string(forced.unwrap_or(space), limit)))
            }
            Storage::Missing(missing) => Err(missing),
            _ => Err("in registers"),
        })
    }
}
