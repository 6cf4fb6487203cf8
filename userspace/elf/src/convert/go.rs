// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rules for x86-64 from Go's function table.
//!
//! Go's own `.debug_frame` is made from the same frame sizes. But it marks no outermost frame,
//! restores no frame pointer and ignores the switches of stack, and stripping removes it.

use runwind_core::arch::{Arch, Architecture, X86_64};
use runwind_core::rule::{Base, Recovery, Rule};

use super::interpreter::Row;
use super::writer::Writer;
use super::HoleReason;
use crate::encode::EncodeError;
use crate::{GoFrameKind, GoTable};

/// Elsewhere, Go code is left to the hand-off.
pub(super) const ARCHITECTURE: Architecture = Architecture::X86_64;

/// Writes the rules of `table`, and returns how many bytes of code they and their holes cover.
pub(super) fn write(table: &GoTable, writer: &mut Writer) -> Result<u64, EncodeError> {
    let mut described_bytes = 0;
    for function in table.functions() {
        let kind = function.frame_kind();
        for (code, size) in function.frame_sizes() {
            let row = match kind {
                GoFrameKind::Ordinary => sized(size).map_or(Row::Hole(HoleReason::Cfa), Row::Rule),
                GoFrameKind::Outermost => Row::Rule(Rule::OUTERMOST),
                _ => Row::Hole(HoleReason::Misleading),
            };
            described_bytes += code.end - code.start;
            writer.row(code, &row, false)?;
        }
        writer.end_function()?;
    }
    Ok(described_bytes)
}

/// A function that has a frame keeps its caller's frame pointer at the top of it.
fn sized(size: u32) -> Option<Rule> {
    let cfa =
        Recovery::Value(Base::Register(X86_64::SP), i32::try_from(size).ok()?.checked_add(8)?);
    let framed = Rule { cfa, ..X86_64::FRAME_POINTER_RULE };
    Some(if size == 0 { Rule { fp: Recovery::Retained, ..framed } } else { framed })
}
