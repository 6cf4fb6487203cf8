// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel's BTF. It has the types of parameters and no locations, so it serves at the entry,
//! where the calling convention gives those.

use std::collections::HashMap;

use btfparse::{Offset, Readable, TypeInformation, TypeVariant};
use runwind_symbols::SiteKind;

use super::storage::{Storage, TOO_COMPLEX};
use super::types::{DebugInfo, Member, Role, Scope, Shape, TypeId, Variable};
use super::{SiteContext, MAX_NESTING};
use crate::error::{Error, Result};

pub(crate) struct Btf {
    types: TypeInformation,
    /// The prototype of each function. A struct may have the same name.
    prototypes: HashMap<Vec<u8>, u32>,
    bytes: Vec<u8>,
}

/// The header ends in four words: the offset and the length of the types, and those of the strings.
const HEADER_SIZE: usize = 24;
const MAGIC_LITTLE_ENDIAN: [u8; 2] = [0x9f, 0xeb];

/// The types and the strings.
fn sections(bytes: &[u8]) -> Option<[&[u8]; 2]> {
    let decode = if bytes.starts_with(&MAGIC_LITTLE_ENDIAN) {
        u32::from_le_bytes
    } else {
        u32::from_be_bytes
    };
    let (words, _) = bytes.get(..HEADER_SIZE)?.as_chunks();
    let word = |index: usize| decode(words[index]) as usize;
    let section = |index| bytes.get(word(1) + word(index)..)?.get(..word(index + 1));
    Some([section(2)?, section(4)?])
}

struct Bytes<'a>(&'a [u8]);

impl Readable for Bytes<'_> {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> btfparse::Result<()> {
        let mut rest = self.0.get(offset as usize..).unwrap_or_default();
        Ok(std::io::Read::read_exact(&mut rest, buffer)?)
    }
}

fn id(number: u32) -> Option<TypeId> {
    (number != 0).then(|| u64::from(number).into())
}

impl Btf {
    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        Self::with_functions_after(0, bytes)
    }

    /// A module's BTF goes on with the numbers of these types, and the offsets of these strings.
    pub fn with_module(&self, module: &[u8]) -> Result<Self> {
        let cut = || Error::MalformedBtf("it is cut short".into());
        let ([types, strings], [more_types, more_strings]) =
            sections(&self.bytes).zip(sections(module)).ok_or_else(cut)?;
        let encode = if module.starts_with(&MAGIC_LITTLE_ENDIAN) {
            u32::to_le_bytes
        } else {
            u32::to_be_bytes
        };
        let types_size = types.len() + more_types.len();
        let words = [HEADER_SIZE, 0, types_size, types_size, strings.len() + more_strings.len()];
        let words = words.map(|word| encode(word as u32));
        let whole =
            [&module[..4], words.as_flattened(), types, more_types, strings, more_strings].concat();
        Self::with_functions_after(self.types.get().keys().copied().max().unwrap_or(0), whole)
    }

    fn with_functions_after(last_hidden: u32, bytes: Vec<u8>) -> Result<Self> {
        let types = TypeInformation::new(&Bytes(&bytes))
            .map_err(|error| Error::MalformedBtf(error.message().to_string()))?;
        let own = types.get().iter().filter(|(&number, _)| number > last_hidden);
        let prototypes = own.filter_map(|(_, variant)| {
            let TypeVariant::Func(func) = variant else { return None };
            Some((func.name().clone()?.into_bytes(), *func.prototype_tid()))
        });
        Ok(Self { prototypes: prototypes.collect(), types, bytes })
    }
}

fn record(name: &Option<String>, size: usize, members: &[btfparse::Member]) -> Shape {
    let members = members.iter().map(|member| {
        let (offset, width) = match member.offset() {
            Offset::ByteOffset(bytes) => (8 * u64::from(bytes), None),
            Offset::BitOffsetAndSize(bits, 0) => (bits.into(), None),
            Offset::BitOffsetAndSize(bits, width) => (bits.into(), Some(width.into())),
        };
        Member { name: member.name(), kind: u64::from(member.tid()).into(), offset, width }
    });
    let name = name.clone().unwrap_or_else(|| "the struct".into());
    Shape::Record { name, size: size as u64, members: members.collect() }
}

impl DebugInfo for Btf {
    fn scope(&self, site: &SiteContext) -> Result<Option<Scope>> {
        // A copy that the compiler has changed has another symbol, and so is not found.
        let prototype = self.prototypes.get(site.symbol).and_then(|id| self.types.get().get(id));
        let Some(TypeVariant::FuncProto(prototype)) = prototype else { return Ok(None) };
        let (mut variables, mut all_fit) = (Vec::new(), true);
        for (position, parameter) in prototype.parameter_list().iter().enumerate() {
            let (Some(name), Some(kind)) = (parameter.name(), id(parameter.tid())) else { break };
            let size = self.size(kind)?;
            // s390x passes a struct of any other size by its address.
            all_fit &=
                matches!(size, 1 | 2 | 4 | 8) && !matches!(self.shape(kind)?, Shape::Float(_));
            let storage = match site.kind {
                SiteKind::Entry if all_fit => Storage::word(site.argument(position), size),
                SiteKind::Entry => Storage::Missing(TOO_COMPLEX),
                _ => Storage::Missing("known only at the entry"),
            };
            let role = Role::Parameter(Some(position));
            variables.push(Variable { name, kind: Some(kind), storage, role, is_kept: true });
        }
        let result = id(*prototype.return_tid());
        Ok(Some(Scope { variables, result, has_usual_convention: true }))
    }

    fn global(&self, _: &str, _: &SiteContext) -> Result<Option<Variable>> {
        Ok(None)
    }

    fn shape(&self, kind: TypeId) -> Result<Shape> {
        use TypeVariant::*;
        let mut number = kind.number as u32;
        let integer =
            |&size: &usize, &is_signed: &bool| Shape::Integer { size: size as u64, is_signed };
        for _ in 0..MAX_NESTING {
            number = match self.types.get().get(&number) {
                Some(Typedef(alias)) => *alias.tid(),
                Some(Const(alias)) => *alias.tid(),
                Some(Volatile(alias)) => *alias.tid(),
                Some(Restrict(alias)) => *alias.tid(),
                Some(TypeTag(alias)) => *alias.tid(),
                Some(Int(number)) => return Ok(integer(number.size(), number.signed())),
                Some(Enum(number)) => return Ok(integer(number.size(), number.signed())),
                Some(Enum64(number)) => return Ok(integer(number.size(), number.signed())),
                Some(Float(float)) => return Ok(Shape::Float(*float.size() as u64)),
                Some(Ptr(pointer)) => return Ok(Shape::Pointer(id(*pointer.tid()))),
                Some(Array(array)) => {
                    let element = u64::from(*array.element_tid()).into();
                    return Ok(Shape::Array { element, length: (*array.element_count()).into() });
                }
                Some(Struct(own)) => return Ok(record(own.name(), *own.size(), own.member_list())),
                Some(Union(own)) => return Ok(record(own.name(), *own.size(), own.member_list())),
                Some(Fwd(own)) => return Ok(Shape::Opaque(own.name().clone().unwrap_or_default())),
                _ => break,
            };
        }
        Ok(Shape::Void)
    }
}
