// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which lines of which source files a function has.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::code::Instruction;
use super::function::{Function, Identity};
use super::shares::{Share, Shares, SourceLine};
use super::source::SourceFile;
use super::AnnotationRequest;
use crate::text::{self, printable};
use crate::Tables;

/// The part of a source file that a function has.
pub(super) struct Lines {
    pub(super) first: u32,
    pub(super) last: u32,
    pub(super) shares: BTreeMap<u32, Share>,
}

/// The source files that have samples of the function, by their recorded paths.
pub(super) fn files(
    tables: &Tables,
    function: &Function,
    instructions: &[Instruction],
    shares: &Shares,
) -> BTreeMap<Vec<u8>, Lines> {
    let mut files = BTreeMap::new();
    for (line, &share) in &shares.lines {
        let Some(SourceLine { file, number }) = line.clone() else { continue };
        let lines = files.entry(file).or_insert(Lines {
            first: number,
            last: number,
            shares: BTreeMap::new(),
        });
        lines.last = number;
        lines.shares.insert(number, share);
    }
    let definition = match function.identity {
        Identity::Interpreted { file, first_line } => {
            SourceLine::new(file.map(|file| tables.name(file)), first_line)
        }
        _ => None,
    };
    let with_code = instructions.iter().filter_map(|instruction| instruction.line.as_ref());
    for SourceLine { file, number } in with_code.chain(&definition) {
        if let Some(Lines { first, last, .. }) = files.get_mut(file) {
            (*first, *last) = (*number.min(first), *number.max(last));
        }
    }
    files
}

/// The source file at the `recorded` path, which should reach to `last_line`.
pub(super) fn find_source(
    recorded: &[u8],
    last_line: u32,
    request: &AnnotationRequest,
    recorded_at: Option<SystemTime>,
    warnings: &mut Vec<String>,
) -> Option<SourceFile> {
    let found = SourceFile::find(recorded, request.source_folder.as_deref());
    let source = found
        .map_err(|cause| {
            let name = printable(recorded);
            warnings
                .push(format!("no source from {name}: {cause}; name its folder with --source-dir"));
        })
        .ok()?;
    let name = text::path(&source.path);
    if source.lines().len() < last_line as usize {
        warnings.push(format!("{name} has no line {last_line}, so it is not the recorded source"));
    } else if recorded_at.is_some_and(|start| source.modified > start) {
        warnings
            .push(format!("{name} was written after the recording began, so lines may have moved"));
    }
    Some(source)
}
