// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the runtime's `moduledata`, which says where the function table and the code are.
//!
//! No section or symbol need name either: a foreign linker merges the table into `.data.rel.ro`.
//! The structure is known by its first two words, which point to the table and to its names. The
//! table of a Go program that is only embedded as data has no such pointers to it.

use std::ops::Range;

use super::{Encoding, HeaderField};
use crate::Elf;

/// The indices of its words.
const NAMES: usize = 1;
const RECORDS: usize = 13;
const RECORDS_SIZE: usize = 14;
const END_OF_FUNCTIONS: usize = 21;
const TEXT: usize = 22;
const BSS: usize = 28;
const END_OF_BSS: usize = 29;
/// `gofunc` moves whenever a field is added before it. It is word 38 in Go 1.18, and 40 in 1.26.
const FUNCTION_DATA: Range<usize> = 38..48;
/// The sections of which a Go program has at least one, unless it has none at all.
const MARKS: [&str; 3] = [".go.buildinfo", ".gopclntab", ".note.go.buildid"];
/// The most bytes that lie between the table's start and its names.
const HEADER_LIMIT: u64 = 4096;
/// The most pairs of words that are followed to a header.
const CANDIDATE_LIMIT: usize = 1 << 16;

pub(super) struct ModuleData {
    pub table: Range<u64>,
    pub text: u64,
    pub end_of_functions: u64,
    pub bss: Range<u64>,
    pub function_data_candidates: Vec<u64>,
}

impl ModuleData {
    pub(super) fn find(elf: &Elf, encoding: Encoding) -> Option<Self> {
        if elf.has_sections() && !MARKS.iter().any(|name| elf.has_section(name)) {
            return None;
        }
        // The structure is a variable, and variables come last.
        let segment = elf.segments().iter().rev().find(|segment| segment.file_size > 0)?;
        let bytes = elf.relocated(segment).ok()?;
        let word =
            |at: usize, index| encoding.number(&bytes, at + index * encoding.word, encoding.word);
        let first = segment.address.wrapping_neg() as usize % encoding.word;
        let candidates = (first..bytes.len()).step_by(encoding.word).filter_map(|at| {
            let table = word(at, 0)?;
            let names = word(at, NAMES)?.checked_sub(table).filter(|&size| size < HEADER_LIMIT)?;
            let end = word(at, RECORDS)?.checked_add(word(at, RECORDS_SIZE)?)?;
            (names != 0 && end > table).then_some((at, table..end, names))
        });
        candidates.take(CANDIDATE_LIMIT).find_map(|(at, table, names)| {
            elf.code_segment(word(at, TEXT)?)?;
            let header = elf.read(table.start, names as usize).ok()?;
            encoding.layout(&header)?;
            encoding.header_field(&header, HeaderField::Names).filter(|&offset| offset == names)?;
            Some(Self {
                table,
                text: word(at, TEXT)?,
                end_of_functions: word(at, END_OF_FUNCTIONS)?,
                bss: word(at, BSS)?..word(at, END_OF_BSS)?,
                function_data_candidates: FUNCTION_DATA
                    .filter_map(|index| word(at, index))
                    .collect(),
            })
        })
    }
}
