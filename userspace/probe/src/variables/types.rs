// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Types, variables and inlined calls, whichever kind of debug information describes them.

use std::ops::Range;

use super::storage::Storage;
use super::SiteContext;
use crate::error::Result;

/// A type, as its [`DebugInfo`] numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TypeId {
    pub number: u64,
    /// For an array of several dimensions: how many are indexed already.
    pub dimension: usize,
}

impl From<u64> for TypeId {
    fn from(number: u64) -> Self {
        Self { number, dimension: 0 }
    }
}

/// A type without its qualifiers and its other names. Sizes are in bytes.
#[derive(Clone, Debug)]
pub(crate) enum Shape {
    /// Nothing, or a type that is not understood.
    Void,
    /// An enumeration or a truth value too.
    Integer { size: u64, is_signed: bool },
    /// A real number, of this size.
    Float(u64),
    /// Two floats, of this size together.
    Complex(u64),
    /// `None` stands for void.
    Pointer(Option<TypeId>),
    /// C++'s, which is read as what it refers to.
    Reference(TypeId),
    /// The length is 0 if it is not known.
    Array { element: TypeId, length: u64 },
    /// A struct, a class or a union.
    Record { name: String, size: u64, members: Vec<Member> },
    /// It is only declared here, and each of these records has its name.
    Namesakes(Vec<TypeId>),
    /// Only its name is known, or it is a function.
    Opaque(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    /// A base class has none, and nor does an anonymous struct or union.
    pub name: Option<String>,
    pub kind: TypeId,
    /// The offset in bits, in the memory's order.
    pub offset: u64,
    /// The width of a bit field.
    pub width: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// With its position in the source's list, where that is known.
    Parameter(Option<usize>),
    /// Go's results are variables.
    Result,
    Local,
}

#[derive(Clone, Debug)]
pub(crate) struct Variable {
    /// Empty for a parameter that has none.
    pub name: String,
    pub kind: Option<TypeId>,
    pub storage: Storage,
    pub role: Role,
    /// It has a value at some site.
    pub is_kept: bool,
}

/// What is known of a function at one site.
pub(crate) struct Scope {
    /// The variables of the innermost block come last.
    pub variables: Vec<Variable>,
    /// `None` for void.
    pub result: Option<TypeId>,
    /// Nothing says that it is called in another way than the ABI's.
    pub has_usual_convention: bool,
}

/// The IDs of the entries that describe an inlined call's variables, and its frame.
#[derive(Clone, Copy)]
pub(crate) struct InlinedEntry {
    pub(super) call: u64,
    pub(super) host: u64,
}

/// The code that one call in the source has become, as debug information has it.
pub(crate) struct Instance {
    pub name: String,
    /// The start of the function that holds it.
    pub host: u64,
    pub code: Vec<Range<u64>>,
    pub entry: Option<InlinedEntry>,
    /// Where the compiler says that it begins: once for each copy that it has made of that place.
    pub starts: Vec<Start>,
}

#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub address: u64,
    /// Several statements may begin at one address. DWARF numbers them, as views.
    pub view: Option<u64>,
    pub entry: Option<InlinedEntry>,
}

pub(crate) trait DebugInfo {
    /// `None` if the function is not described.
    fn scope(&self, site: &SiteContext) -> Result<Option<Scope>>;

    /// The variable outside any function that `name` means at `site`.
    fn global(&self, name: &str, site: &SiteContext) -> Result<Option<Variable>>;

    fn shape(&self, kind: TypeId) -> Result<Shape>;

    /// The size of `kind` in bytes; 0 if it is not known.
    fn size(&self, mut kind: TypeId) -> Result<u64> {
        let mut count = 1u64;
        for _ in 0..super::MAX_NESTING {
            let size = match self.shape(kind)? {
                Shape::Array { element, length } => {
                    (kind, count) = (element, count.saturating_mul(length));
                    continue;
                }
                Shape::Integer { size, .. } | Shape::Record { size, .. } => size,
                Shape::Float(size) | Shape::Complex(size) => size,
                Shape::Pointer(_) | Shape::Reference(_) => 8,
                Shape::Void | Shape::Opaque(_) | Shape::Namesakes(_) => 0,
            };
            return Ok(count.saturating_mul(size));
        }
        Ok(0)
    }
}
