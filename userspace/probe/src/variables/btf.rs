// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel's BTF. It has the types of parameters and no locations, so it serves at the entry,
//! where the calling convention gives those.

use std::collections::HashMap;

use btfparse::{Offset, Readable, TypeInformation, TypeVariant};

use super::storage::{Storage, TOO_COMPLEX};
use super::types::{DebugInfo, Member, Role, Scope, Shape, TypeId, Variable};
use super::{Scene, MAX_NESTING};
use crate::error::{Error, Result};
use crate::Moment;

pub(crate) struct Btf {
    types: TypeInformation,
    /// The prototype of each function. A struct may have the same name.
    prototypes: HashMap<Vec<u8>, u32>,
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
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let types = TypeInformation::new(&Bytes(bytes))
            .map_err(|error| Error::Other(format!("its BTF is malformed: {}", error.message())))?;
        let prototypes = types.get().values().filter_map(|variant| match variant {
            TypeVariant::Func(it) => Some((it.name().clone()?.into_bytes(), *it.prototype_tid())),
            _ => None,
        });
        Ok(Self { prototypes: prototypes.collect(), types })
    }
}

fn record(name: &Option<String>, size: usize, members: &[btfparse::Member]) -> Shape {
    let members = members.iter().map(|member| {
        let (offset, width) = match member.offset() {
            Offset::ByteOffset(bytes) => (8 * u64::from(bytes), None),
            Offset::BitOffsetAndSize(bits, width) => {
                (bits.into(), Some(width.into()).filter(|&it| it != 0))
            }
        };
        Member { name: member.name(), kind: u64::from(member.tid()).into(), offset, width }
    });
    let name = name.clone().unwrap_or_else(|| "the struct".into());
    Shape::Record { name, size: size as u64, members: members.collect() }
}

impl DebugInfo for Btf {
    fn scope(&self, scene: &Scene) -> Result<Option<Scope>> {
        // A copy that the compiler has changed has another symbol, and so is not found.
        let prototype = self.prototypes.get(scene.symbol).and_then(|it| self.types.get().get(it));
        let Some(TypeVariant::FuncProto(prototype)) = prototype else { return Ok(None) };
        let (mut variables, mut all_fit) = (Vec::new(), true);
        for (position, parameter) in prototype.parameter_list().iter().enumerate() {
            let (Some(name), Some(kind)) = (parameter.name(), id(parameter.tid())) else { break };
            let size = self.size(kind)?;
            // s390x passes a struct of any other size by its address.
            all_fit &=
                matches!(size, 1 | 2 | 4 | 8) && !matches!(self.shape(kind)?, Shape::Float(_));
            let storage = match scene.moment {
                Moment::Entry if all_fit => Storage::word(scene.argument(position), size),
                Moment::Entry => Storage::Missing(TOO_COMPLEX),
                _ => Storage::Missing("known only at the entry"),
            };
            variables.push(Variable {
                name,
                kind: Some(kind),
                storage,
                role: Role::Parameter(Some(position)),
                is_kept: true,
            });
        }
        Ok(Some(Scope {
            variables,
            result: id(*prototype.return_tid()),
            has_usual_convention: true,
        }))
    }

    fn global(&self, _: &str, _: &Scene) -> Result<Option<Variable>> {
        Ok(None)
    }

    fn shape(&self, kind: TypeId) -> Result<Shape> {
        use TypeVariant::*;
        let mut number = kind.number as u32;
        let integer = |size: &usize, is_signed: &bool| Shape::Integer {
            size: *size as u64,
            is_signed: *is_signed,
        };
        for _ in 0..MAX_NESTING {
            number = match self.types.get().get(&number) {
                Some(Typedef(it)) => *it.tid(),
                Some(Const(it)) => *it.tid(),
                Some(Volatile(it)) => *it.tid(),
                Some(Restrict(it)) => *it.tid(),
                Some(TypeTag(it)) => *it.tid(),
                Some(Int(it)) => return Ok(integer(it.size(), it.signed())),
                Some(Enum(it)) => return Ok(integer(it.size(), it.signed())),
                Some(Enum64(it)) => return Ok(integer(it.size(), it.signed())),
                Some(Float(it)) => return Ok(Shape::Float(*it.size() as u64)),
                Some(Ptr(it)) => return Ok(Shape::Pointer(id(*it.tid()))),
                Some(Array(it)) => {
                    let element = u64::from(*it.element_tid()).into();
                    return Ok(Shape::Array { element, length: (*it.element_count()).into() });
                }
                Some(Struct(it)) => return Ok(record(it.name(), *it.size(), it.member_list())),
                Some(Union(it)) => return Ok(record(it.name(), *it.size(), it.member_list())),
                Some(Fwd(it)) => return Ok(Shape::Opaque(it.name().clone().unwrap_or_default())),
                _ => break,
            };
        }
        Ok(Shape::Void)
    }
}
