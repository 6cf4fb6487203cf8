// SPDX-License-Identifier: GPL-2.0 OR MIT

//! DWARF expressions in CFI.

use gimli::{Encoding, EndianSlice, EvaluationResult, Location, Piece};

use crate::rule::Scope;
use crate::trace::End;

/// The most operations that an expression may run. It can loop.
const OPERATION_LIMIT: u32 = 1000;

#[derive(Debug, PartialEq, Eq)]
pub struct Expression {
    pub bytes: Box<[u8]>,
    pub encoding: Encoding,
}

impl Expression {
    /// Its value. The rule of a register starts with `cfa` on the stack; that of the CFA, empty.
    pub fn evaluate(&self, scope: &Scope, cfa: Option<u64>) -> Result<u64, End> {
        let bytes = EndianSlice::new(&self.bytes, scope.arch.endian);
        let mut evaluation = gimli::Expression(bytes).evaluation(self.encoding);
        evaluation.set_max_iterations(OPERATION_LIMIT);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut progress = evaluation.evaluate();
        loop {
            progress = match progress.map_err(|_| End::BadTable)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    let value = scope.snapshot.number(scope.arch.wrap(address), size)?;
                    evaluation.resume_with_memory(gimli::Value::Generic(value))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    let value = scope.frame.get(scope.arch, register.0)?;
                    evaluation.resume_with_register(gimli::Value::Generic(value))
                }
                _ => return Err(End::BadTable),
            };
        }
        match evaluation.as_result() {
            [Piece { location: Location::Address { address }, .. }] => Ok(*address),
            _ => Err(End::BadTable),
        }
    }
}
