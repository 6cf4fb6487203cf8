// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From DWARF call frame information to SFrame.
//!
//! A rule is converted exactly or not at all. What is left out is a hole, which sends a walk to
//! an unwinder that reads the DWARF itself.

mod derive;
mod expression;
mod go;
mod interpreter;
mod v8;
mod writer;

use std::ops::Range;
use std::sync::Arc;

use runwind_core::arch::Architecture;
use runwind_core::rule::Rule;
use runwind_core::sframe::{self, Abi, Dialect, Section};

use crate::arch::Arch;
use crate::cfi::{share_out, Cfi, Format, IndexedFde};
use crate::encode::EncodeError;
use crate::{quirks, Blob, Elf, Error, GoTable};
use interpreter::{Interpreter, Row};
pub use v8::V8Rules;
use writer::Writer;

/// Raise this whenever the same file would convert differently: it retires cached tables.
pub(crate) const VERSION: u32 = 14;
/// No larger function is searched for a switch of contexts.
const SWITCH_CODE_LIMIT: u64 = 1024;
/// The most code of one row that is searched for epilogues.
const ROW_CODE_LIMIT: u64 = 16 << 20;
/// Progress is told once in this many FDEs.
const PROGRESS_STEP: usize = 1024;

/// An SFrame version 3 section, made for one file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// The link-time address that the section counts as being at.
    pub address: u64,
    /// The section.
    pub bytes: Vec<u8>,
}

impl Table {
    /// At address 0 a function's offset is its link-time address, so a bare table can be read.
    const ADDRESS: u64 = 0;

    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        Self { address: Self::ADDRESS, bytes }
    }

    /// A reader for it. [`Section::parse`] would refuse one that uses the extension.
    pub fn section(&self) -> Result<Section<&[u8]>, sframe::Error> {
        Section::parse_as(&self.bytes, Dialect::Extended)
    }
}

/// Why call frame information was left out of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum HoleReason {
    /// SFrame has no rule for the CFA.
    #[error("SFrame cannot express the CFA")]
    Cfa,
    /// SFrame has no rule for the return address.
    #[error("SFrame cannot express the return address")]
    ReturnAddress,
    /// The frame pointer is undefined, or SFrame has no rule for it.
    #[error("the frame pointer is undefined, or SFrame cannot express it")]
    FramePointer,
    /// The caller's stack pointer does not follow from the CFA.
    #[error("the stack pointer has a rule of its own")]
    StackPointer,
    /// The FDE or its CIE cannot be interpreted.
    #[error("the call frame instructions are malformed")]
    Malformed,
    /// The CFI is of a kind that is known to be wrong at some instructions.
    #[error("such CFI is known to be wrong in places")]
    Misleading,
}

/// Code that has call frame information, but no rule in the table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hole {
    /// Its link-time addresses.
    pub code: Range<u64>,
    /// Why it has no rule.
    pub reason: HoleReason,
}

/// How much of a file's call frame information a table holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// The bytes of code that an FDE describes, holes included.
    pub described_bytes: u64,
    /// The holes, in address order.
    pub holes: Vec<Hole>,
    /// The number of entries so damaged that their code is not known.
    pub unreadable_entries: usize,
    /// The entry code, if it had no FDE and was marked as outermost.
    pub entry_code: Option<Range<u64>>,
    /// The bytes of code that have no FDE, and whose rules were derived from their instructions.
    pub derived_bytes: u64,
}

/// The table to upload for `elf`: its `.eh_frame`, and its `.debug_frame` for the code that lacks.
/// Go code has its rules from Go's function table. V8's builtins, and other code on arm64, have them
/// from their instructions.
pub fn convert(elf: &Elf) -> Result<Table, Error> {
    Ok(convert_with_progress(elf, Dialect::Extended, &mut |_, _| {})?.0)
}

/// Is told now and then how much of some work is done, and how much there is. It may start over.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64);

/// The table for `elf` in `dialect`, and what is missing from it.
pub fn convert_with_progress(
    elf: &Elf,
    dialect: Dialect,
    progress: Progress,
) -> Result<(Table, Coverage), Error> {
    Sources::read(elf)?.convert(elf, dialect, progress)
}

/// Whether a table for `architecture` depends on any of a file's instructions.
pub(crate) fn reads_all_code(architecture: Architecture) -> bool {
    architecture == derive::ARCHITECTURE || quirks::are_found_in_code(architecture)
}

/// The sections that a table is made from.
#[derive(Hash)]
pub(crate) struct Sources {
    eh_frame: Option<Blob>,
    debug_frame: Option<Blob>,
    eh_frame_hdr_size: u64,
    go: Option<Arc<GoTable>>,
}

impl Sources {
    pub(crate) fn read(elf: &Elf) -> Result<Self, Error> {
        let eh_frame = elf.eh_frame()?;
        let debug_frame = match elf.debug_frame() {
            // Damaged debugging information must not cost a program its `.eh_frame`.
            Err(_) if eh_frame.is_some() => None,
            other => other?,
        };
        let debug_frame = debug_frame.filter(|_| !quirks::has_go_debug_frame(elf));
        let go = elf.go_table().cloned();
        Ok(Self { eh_frame, debug_frame, eh_frame_hdr_size: elf.eh_frame_hdr_size(), go })
    }

    pub(crate) fn convert(
        self,
        elf: &Elf,
        dialect: Dialect,
        progress: Progress,
    ) -> Result<(Table, Coverage), Error> {
        let unsupported = || Error::UnsupportedMachine(elf.machine_name());
        let arch = elf.arch().ok_or_else(unsupported)?;
        let abi = arch.abis[usize::from(!elf.is_little_endian())].ok_or_else(unsupported)?;
        if elf.is_relocatable() {
            return Err(Error::Relocatable);
        }
        let mut write = |short_rows| self.write(elf, (arch, abi), dialect, short_rows, progress);
        // The limit counts only CFI, so Go's rows would always exceed it.
        let has_short_rows = dialect == Dialect::Extended;
        let starts_short = has_short_rows && self.go.is_some();
        let (mut writer, mut coverage) = write(starts_short)?;
        if has_short_rows && !starts_short && writer.size() as u64 > self.table_size_limit() {
            drop(writer);
            (writer, coverage) = write(true)?;
        }
        drop(self);
        let bytes;
        (bytes, coverage.holes) = writer.finish(Table::ADDRESS)?;
        Ok((Table::new(bytes), coverage))
    }

    /// A table that is larger than this in standard rows is written in short ones.
    fn table_size_limit(&self) -> u64 {
        let sizes =
            self.eh_frame.iter().chain(&self.debug_frame).map(|blob| blob.bytes.len() as u64);
        let size = sizes.fold(self.eh_frame_hdr_size, u64::saturating_add);
        size.saturating_add(size / 4)
    }

    fn write(
        &self,
        elf: &Elf,
        (arch, abi): (&Arch, Abi),
        dialect: Dialect,
        short_rows: bool,
        progress: Progress,
    ) -> Result<(Writer, Coverage), Error> {
        let mut writer = Writer::new(abi, dialect, short_rows);
        let mut coverage = Coverage::default();
        let mut described = Vec::new();
        let mut go_padding = 0;
        if let Some(table) = &self.go {
            let code = table.code();
            go_padding =
                code.end - code.start - go::write((elf, table), arch, dialect, &mut writer)?;
            described.push(IndexedFde { code, offset: 0 });
        }
        let swapcontext = elf.symbol(quirks::SWAPCONTEXT).map(|symbol| symbol.address);
        for (blob, format) in
            [(&self.eh_frame, Format::EhFrame), (&self.debug_frame, Format::DebugFrame)]
        {
            let Some(blob) = blob else { continue };
            let mut cfi = Cfi::new(elf, blob, format);
            let listing = cfi.list();
            coverage.unreadable_entries += listing.unreadable;
            let mut pieces = share_out(listing.fdes, &described);
            writer.reserve(pieces.len());
            let interpreter = Interpreter::new(arch, dialect);
            let mut section = SectionConverter { elf, arch, cfi, interpreter, swapcontext };
            let total = pieces.len() as u64;
            for (done, pieces) in pieces.chunk_by(|a, b| a.offset == b.offset).enumerate() {
                if done % PROGRESS_STEP == 0 {
                    progress(done as u64, total);
                }
                section.write_fde(pieces, &mut writer)?;
            }
            pieces.append(&mut described);
            pieces.sort_unstable_by_key(|piece| piece.code.start);
            described = pieces;
        }
        coverage.described_bytes = described.iter().map(|fde| fde.code.end - fde.code.start).sum();
        coverage.described_bytes -= go_padding;
        coverage.entry_code = undescribed_entry_code(elf, &described);
        if let Some(code) = coverage.entry_code.clone() {
            writer.rule(code, &Rule::OUTERMOST)?;
            writer.end_function()?;
        }
        for rules in
            V8Rules::derive(elf).into_iter().chain(V8Rules::of_stack_scanner(elf, &described))
        {
            for (code, rule) in rules.iter() {
                coverage.derived_bytes += code.end - code.start;
                writer.rule(code, &rule)?;
            }
            writer.end_function()?;
        }
        if arch.architecture == derive::ARCHITECTURE && elf.is_little_endian() {
            let mut taken = elf.sframe_ranges().unwrap_or_default();
            taken.extend(
                described.into_iter().map(|fde| fde.code).chain(coverage.entry_code.clone()),
            );
            taken.extend(elf.v8_builtins());
            coverage.derived_bytes += derive::write(elf, arch, taken, &mut writer)?;
        }
        Ok((writer, coverage))
    }
}

/// The entry code of `elf`, unless it is among the `described` code, which is in address order.
fn undescribed_entry_code(elf: &Elf, described: &[IndexedFde]) -> Option<Range<u64>> {
    let next = described.get(described.partition_point(|fde| fde.code.end <= elf.entry()));
    let next = next.map_or(u64::MAX, |fde| fde.code.start);
    let code = (next > elf.entry()).then(|| elf.entry_code())??;
    Some(code.start..code.end.min(next))
}

/// Converts the FDEs of one section.
struct SectionConverter<'a> {
    elf: &'a Elf,
    arch: &'a Arch,
    cfi: Cfi<'a>,
    interpreter: Interpreter<'a>,
    /// The address of [`quirks::SWAPCONTEXT`].
    swapcontext: Option<u64>,
}

impl SectionConverter<'_> {
    /// Writes the rows of one FDE, as far as they fall in its `pieces`.
    fn write_fde(
        &mut self,
        mut pieces: &[IndexedFde],
        writer: &mut Writer,
    ) -> Result<(), EncodeError> {
        let Self { elf, arch, .. } = *self;
        let Some(fde) = &self.cfi.fde(pieces[0].offset) else { return Ok(()) };
        let reads_code = quirks::are_found_in_code(arch.architecture);
        if Some(fde.start) == self.swapcontext || (reads_code && switches_context(elf, pieces)) {
            pieces.iter().for_each(|piece| writer.hole(piece.code.clone(), HoleReason::Misleading));
            return Ok(());
        }
        self.interpreter.run(
            &self.cfi,
            fde,
            #[inline(always)]
            |code, row, like_last| {
                while let [piece, rest @ ..] = pieces {
                    let shared = code.start.max(piece.code.start)..code.end.min(piece.code.end);
                    if !shared.is_empty() {
                        if reads_code {
                            write_around_tails(elf, arch, writer, shared, row)?;
                        } else {
                            writer.row(shared, row, like_last)?;
                        }
                    }
                    if code.end < piece.code.end {
                        break;
                    }
                    pieces = rest;
                }
                Ok(())
            },
        )?;
        writer.end_function()
    }
}

/// Whether the code of one FDE loads another function's registers, with no sign of that in its CFI.
fn switches_context(elf: &Elf, pieces: &[IndexedFde]) -> bool {
    let [IndexedFde { code, .. }] = pieces else { return false };
    let size = code.end - code.start;
    let switches = |code: Vec<u8>| quirks::s390x_switches_context(&code);
    size <= SWITCH_CODE_LIMIT && elf.read(code.start, size as usize).is_ok_and(switches)
}

/// Writes `row` for `code`, but for the instructions there that run after the frame has gone.
fn write_around_tails(
    elf: &Elf,
    arch: &Arch,
    writer: &mut Writer,
    code: Range<u64>,
    row: &Row,
) -> Result<(), EncodeError> {
    let mut next = code.start;
    if matches!(row, Row::Rule(rule) if !rule.is_outermost() && !rule.signal) {
        let bytes = elf.read(code.start, (code.end - code.start).min(ROW_CODE_LIMIT) as usize);
        for tail in quirks::s390x_epilogue_tails(&bytes.unwrap_or_default()) {
            let tail = code.start + tail.start as u64..code.start + tail.end as u64;
            writer.row(next..tail.start, row, false)?;
            next = tail.end;
            writer.rule(tail, &arch.entry_rule())?;
        }
    }
    if next < code.end {
        writer.row(next..code.end, row, false)?;
    }
    Ok(())
}
