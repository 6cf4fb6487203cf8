// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The source line of each instruction of one unit.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use super::live_code::LiveCode;
use super::range_index::RangeIndex;
use super::UnitRef;

/// A place in the source.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// An index into the unit's table of files.
    pub(super) file: Option<u32>,
    pub(super) line: u32,
}

/// The rows of each sequence whose code was linked, by address.
pub(super) struct LineTable(RangeIndex<Vec<(u64, Position)>>);

impl LineTable {
    pub(super) fn read(unit: UnitRef, live: &LiveCode) -> gimli::Result<Self> {
        let (mut sequences, mut rows) = (Vec::new(), Vec::<(u64, Position)>::new());
        let mut program = unit.line_program.clone().map(|program| program.rows());
        while let Some((_, row)) = program.as_mut().map_or(Ok(None), |rows| rows.next_row())? {
            if row.end_sequence() {
                let rows = std::mem::take(&mut rows);
                if let Some(&(start, _)) = rows.first().filter(|(start, _)| live.contains(*start)) {
                    sequences.push((start..row.address(), rows));
                }
                continue;
            }
            // Of the rows at one address, the last describes the instruction.
            rows.pop_if(|(address, _)| *address == row.address());
            let line = row.line().map_or(0, |line| line.get() as u32);
            rows.push((row.address(), Position { file: row.file_index().try_into().ok(), line }));
        }
        Ok(Self(RangeIndex::new(sequences)))
    }

    pub(super) fn code(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.0.ranges()
    }

    pub(super) fn position(&self, address: u64) -> Option<Position> {
        let rows = self.0.at(address).next()?;
        let (_, position) = rows[..rows.partition_point(|(start, _)| *start <= address)].last()?;
        Some(*position)
    }
}

/// The path of a file in the table of `unit`.
pub(super) fn file_path(unit: UnitRef, index: u32) -> Option<Vec<u8>> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index.into())?;
    // Folder 0 is that of the compilation, which all others are relative to.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    let folder = folder.map(|name| unit.attr_string(name)).transpose().ok()?;
    let parts = [unit.comp_dir, folder, Some(unit.attr_string(file.path_name()).ok()?)];
    let parts = parts.into_iter().flatten().map(|part| OsStr::from_bytes(part.slice()));
    Some(PathBuf::from_iter(parts).into_os_string().into_vec())
}
