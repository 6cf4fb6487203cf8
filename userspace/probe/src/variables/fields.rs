// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The fields of a tracepoint and the arguments of a USDT probe, as variables.

use super::storage::Storage;
use super::types::{DebugInfo, Role, Scope, Shape, TypeId, Variable};
use super::SiteContext;
use crate::error::Result;

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FieldType {
    Integer {
        size: u64,
        is_signed: bool,
    },
    Float(u64),
    Pointer,
    /// The length is 0 if it varies.
    Array {
        element_size: u64,
        is_signed: bool,
        length: u64,
    },
}

/// All that one site has.
#[derive(Default)]
pub(crate) struct Fields {
    variables: Vec<Variable>,
    shapes: Vec<Shape>,
}

impl Fields {
    /// `$params` and `$argN` stand for those that `is_parameter`.
    pub fn add(&mut self, name: String, kind: FieldType, storage: Storage, is_parameter: bool) {
        let shape = match kind {
            FieldType::Integer { size, is_signed } => Shape::Integer { size, is_signed },
            FieldType::Float(size) => Shape::Float(size),
            FieldType::Pointer => Shape::Pointer(None),
            FieldType::Array { element_size: size, is_signed, length } => {
                Shape::Array { element: self.add_shape(Shape::Integer { size, is_signed }), length }
            }
        };
        let role = if is_parameter { Role::Parameter(None) } else { Role::Local };
        let kind = Some(self.add_shape(shape));
        self.variables.push(Variable { name, kind, storage, role, is_kept: true });
    }

    fn add_shape(&mut self, shape: Shape) -> TypeId {
        self.shapes.push(shape);
        (self.shapes.len() as u64 - 1).into()
    }
}

impl DebugInfo for Fields {
    fn scope(&self, _: &SiteContext) -> Result<Option<Scope>> {
        Ok(Some(Scope {
            variables: self.variables.clone(),
            result: None,
            has_usual_convention: false,
        }))
    }

    fn global(&self, _: &str, _: &SiteContext) -> Result<Option<Variable>> {
        Ok(None)
    }

    fn shape(&self, kind: TypeId) -> Result<Shape> {
        Ok(self.shapes[kind.number as usize].clone())
    }
}
