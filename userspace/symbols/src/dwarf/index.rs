// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Source lines and inlined functions, from DWARF.

use std::cell::OnceCell;

use gimli::{constants as dw, DwAt, Result};

use super::line_table::{file_path, LineTable, Position};
use super::subprograms::Subprograms;
use super::{Die, Units};
use crate::{demangle, SourceFrame};

const NAMES: [DwAt; 3] = [dw::DW_AT_linkage_name, dw::DW_AT_MIPS_linkage_name, dw::DW_AT_name];

/// Finds what is at an address. A unit is read when an address first falls in it.
pub struct LineIndex {
    units: Units,
    indices: Vec<UnitIndex>,
}

#[derive(Default)]
struct UnitIndex {
    lines: OnceCell<Result<LineTable>>,
    functions: OnceCell<Result<Subprograms>>,
}

impl LineIndex {
    /// An index of which nothing is read yet.
    pub fn new(units: Units) -> Self {
        Self { indices: units.own().map(|_| UnitIndex::default()).collect(), units }
    }

    /// The bytes of its sections.
    pub fn size(&self) -> usize {
        self.units.size()
    }

    /// Innermost first. The last is in the function that the others were inlined into. What
    /// cannot be read is left out, and the reason is added to `problems`.
    pub fn frames(&self, address: u64, problems: &mut Vec<String>) -> Vec<SourceFrame> {
        self.try_frames(address, problems).unwrap_or_else(|error| {
            problems.push(error.to_string());
            Vec::new()
        })
    }

    fn try_frames(&self, address: u64, problems: &mut Vec<String>) -> Result<Vec<SourceFrame>> {
        let units = &self.units;
        // The rows of a function that the linker merged with its twin still point at the twin.
        let mut line_alone = None;
        for index in units.at(address) {
            let (skeleton, UnitIndex { lines, functions }) =
                (units.skeleton(index), &self.indices[index]);
            let lines = lines.get_or_init(|| LineTable::read(skeleton, &units.live));
            let lines = lines.as_ref().map_err(|error| *error)?;
            let Some(mut position) = lines.position(address) else { continue };
            let frame = |function, Position { file, line }| SourceFrame {
                function,
                file: file.and_then(|file| file_path(skeleton, file)),
                line,
            };
            let functions = functions.get_or_init(|| {
                problems.extend(units.whole(index).err().map(ToString::to_string));
                Subprograms::read(units, index)
            });
            let Some(function) = functions.as_ref().map_err(|error| *error)?.at(address) else {
                line_alone.get_or_insert_with(|| frame(None, position));
                continue;
            };
            let (die, mut frames) = (units.die(function.id)?, Vec::new());
            for call in function.calls_at(&die, address)?.iter().rev() {
                frames.push(frame(function_name(&die.at(call.entry)?)?, position));
                position = call.site;
            }
            frames.push(frame(function_name(&die)?, position));
            return Ok(frames);
        }
        Ok(Vec::from_iter(line_alone))
    }
}

fn function_name(function: &Die) -> Result<Option<Vec<u8>>> {
    let name = function.inherited(|die| NAMES.into_iter().find_map(|name| die.string(name)))?;
    Ok(name.map(|name| demangle(name).into_owned()))
}
