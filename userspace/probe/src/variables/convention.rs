// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where a function's arguments and its result are, given how it is called.

use runwind_core::fetch::Operation;
use runwind_steps::Expression;
use runwind_symbols::SiteKind;

use super::storage::{Missing, Storage, FLOAT_REGISTER, TOO_COMPLEX};
use super::types::{DebugInfo, Role, Scope, Shape};
use super::{GoConvention, SiteContext};
use crate::error::Result;
use crate::names::{self, Change};
use CallingConvention::*;

const INLINED: Missing = "the call is inlined";
const CHANGED: Missing = "the compiler has changed how the function is called";
const MAYBE_CHANGED: Missing = "the compiler may have changed how this local function is called";
const MAYBE_NO_RESULT: Missing = "the compiler's copy of the function may not return it";

/// How a function is called.
pub(crate) enum CallingConvention {
    /// As the architecture's ABI has it.
    C,
    /// The ABI's, but LLVM's callers do not set an argument that the function ignores. It may drop
    /// arguments and the result of a local function under the same name, which only DWARF shows.
    Llvm { is_local: bool },
    /// A compiler's copy. Only DWARF says where its arguments are.
    Specialized { keeps_result: bool },
    /// There is no call. Only DWARF says where the arguments are, and Go's leaves out those that
    /// have no name.
    Inlined { is_go: bool },
    /// One of Go's own two.
    Go(GoConvention),
    /// Nothing says where its arguments and its result are, for this reason.
    Unknown(Missing),
}

impl CallingConvention {
    /// The convention of a function which is not Go's, as far as its symbol says.
    pub fn of_symbol(symbol: &[u8]) -> Self {
        match names::original(symbol).1 {
            Change::None => Self::C,
            Change::Promoted => Self::Llvm { is_local: true },
            change => Self::Specialized { keeps_result: change == Change::Parameters },
        }
    }
}

/// What debug information says about the function of a site.
pub(super) type Described<'a> = Option<(&'a Scope, &'a dyn DebugInfo)>;

/// The indices and shapes of the variables that C's convention is sure to pass as the first integers.
fn integers(scope: &Scope, debug: &dyn DebugInfo) -> Result<Vec<(usize, Shape)>> {
    use Shape::{Integer, Pointer, Reference};
    let shape = |kind: Option<_>| kind.map_or(Ok(Shape::Void), |kind| debug.shape(kind));
    let is_word =
        |shape: &Shape| matches!(shape, Integer { size: 1..=8, .. } | Pointer(_) | Reference(_));
    let is_float = |shape: &Shape| matches!(shape, Shape::Float(..=8));
    // The address for any other result may come first.
    let result = shape(scope.result)?;
    let mut integers = Vec::new();
    if !(is_word(&result) || is_float(&result) || scope.result.is_none()) {
        return Ok(integers);
    }
    for position in 0.. {
        let role = Role::Parameter(Some(position));
        let Some(index) = scope.variables.iter().position(|own| own.role == role) else { break };
        match shape(scope.variables[index].kind)? {
            shape if is_word(&shape) => integers.push((index, shape)),
            shape if is_float(&shape) => {}
            _ => break,
        }
    }
    Ok(integers)
}

/// Puts right what debug information leaves out, or has wrong, about arguments and results.
pub(super) fn apply(site: &SiteContext, scope: &mut Scope, debug: &dyn DebugInfo) -> Result<()> {
    match site.convention {
        Go(go) => go.apply(site, scope, debug)?,
        // LLVM has no views, so it gives the value after a first statement that took no instruction.
        C | Llvm { is_local: false }
            if site.kind == SiteKind::Entry && scope.has_usual_convention =>
        {
            for ((index, _), &register) in integers(scope, debug)?.iter().zip(site.arch.arguments) {
                match &mut scope.variables[*index].storage {
                    Storage::Word(word, _) if !word.is_register() => {
                        *word = Expression::register(register)
                    }
                    _ => {}
                }
            }
        }
        _ => {}
    }
    Ok(())
}

/// The integer argument at `position`, as a word.
pub(super) fn argument(
    site: &SiteContext,
    described: Described,
    position: usize,
) -> Result<Storage> {
    let in_place = Storage::word(site.argument(position), 8);
    let is_usual = described.is_none_or(|(scope, _)| scope.has_usual_convention);
    let otherwise = match *site.convention {
        Go(ref go) => return Ok(go.argument(site, position)),
        Unknown(reason) => return Ok(Storage::Missing(reason)),
        Inlined { is_go: true } => return Ok(Storage::Missing(INLINED)),
        Inlined { is_go: false } => Storage::Missing(INLINED),
        Specialized { .. } => Storage::Missing(CHANGED),
        _ if !is_usual => Storage::Missing(CHANGED),
        C => return Ok(in_place),
        Llvm { is_local: true } if described.is_none() => Storage::Missing(MAYBE_CHANGED),
        Llvm { .. } => in_place,
    };
    let Some((scope, debug)) = described else { return Ok(otherwise) };
    let integers = integers(scope, debug)?;
    let Some((index, shape)) = integers.get(position) else { return Ok(otherwise) };
    let parameter = &scope.variables[*index];
    if is_usual && parameter.is_kept && matches!(site.convention, Llvm { is_local: false }) {
        return Ok(otherwise);
    }
    let (size, is_signed) = match *shape {
        Shape::Integer { size, is_signed } => (size, is_signed),
        _ => (8, false),
    };
    let down = if is_signed { Operation::ShiftRightSigned } else { Operation::ShiftRight };
    let spare = 64 - 8 * size;
    Ok(match parameter.storage.read(site.arch, 0, 8 * size) {
        Ok(word) => Storage::word(word.by(Operation::ShiftLeft, spare).by(down, spare), 8),
        Err(missing) => Storage::Missing(missing),
    })
}

/// The result, at a return.
pub(super) fn result(site: &SiteContext, described: Described) -> Result<Storage> {
    if let Some(reason) = site.no_result {
        return Ok(Storage::Missing(reason));
    }
    let is_usual = described.is_none_or(|(scope, _)| scope.has_usual_convention);
    match *site.convention {
        Go(ref go) => return Ok(go.result(described.map(|(scope, _)| scope))),
        Unknown(reason) => return Ok(Storage::Missing(reason)),
        Specialized { keeps_result: false } => return Ok(Storage::Missing(MAYBE_NO_RESULT)),
        _ if !is_usual => return Ok(Storage::Missing(MAYBE_NO_RESULT)),
        Llvm { is_local: true } if described.is_none() => {
            return Ok(Storage::Missing(MAYBE_CHANGED))
        }
        _ => {}
    }
    let shape = described.and_then(|(scope, debug)| Some(debug.shape(scope.result?)));
    let register = Expression::register(site.arch.result);
    Ok(match shape.transpose()? {
        Some(Shape::Integer { size, .. }) => Storage::word(register, size),
        None | Some(Shape::Pointer(_) | Shape::Reference(_)) => Storage::word(register, 8),
        Some(Shape::Float(_)) => Storage::Missing(FLOAT_REGISTER),
        Some(_) => Storage::Missing(TOO_COMPLEX),
    })
}
