// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From DWARF call frame information to SFrame.
//!
//! A rule is converted exactly or not at all. What is left out is a hole, which sends a walk to
//! an unwinder that reads the DWARF itself.

mod expression;
mod go;
mod interpreter;
mod overlap;
mod target;
mod writer;

use std::fmt;
use std::ops::Range;

use runwind_core::arch::{Arch, S390x};
use runwind_core::rule::{Base, Recovery, Rule};
use runwind_core::sframe::{self, Dialect, Section};

use crate::cfi::{Cfi, IndexedFde};
use crate::encode::EncodeError;
use crate::{Blob, Elf, Error, GoTable, Machine};
use interpreter::{Interpreter, Row};
use target::{EpilogueTails, Target};
use writer::Writer;

/// Raise this whenever the same file would convert differently: it retires cached tables.
pub(crate) const VERSION: u32 = 7;
/// How much code is searched for the end of an entry point that has no symbol.
pub(crate) const ENTRY_CODE_LIMIT: usize = 512;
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HoleReason {
    /// SFrame has no rule for the CFA.
    Cfa,
    /// SFrame has no rule for the return address.
    ReturnAddress,
    /// The frame pointer is undefined, or SFrame has no rule for it.
    FramePointer,
    /// The caller's stack pointer does not follow from the CFA.
    StackPointer,
    /// The FDE or its CIE cannot be interpreted.
    Malformed,
    /// The CFI is of a kind that is known to be wrong at some instructions.
    Misleading,
}

impl fmt::Display for HoleReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cfa => "SFrame cannot express the CFA",
            Self::ReturnAddress => "SFrame cannot express the return address",
            Self::FramePointer => "the frame pointer is undefined, or SFrame cannot express it",
            Self::StackPointer => "the stack pointer has a rule of its own",
            Self::Malformed => "the call frame instructions are malformed",
            Self::Misleading => "such CFI is known to be wrong in places",
        })
    }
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
}

/// The table to upload for `elf`: its `.eh_frame`, and its `.debug_frame` for the code that lacks.
/// Go code on x86-64 has its rules from Go's function table.
pub fn convert(elf: &Elf) -> Result<Table, Error> {
    Ok(convert_with_coverage(elf)?.0)
}

/// The table to upload for `elf`, and what is missing from it.
pub fn convert_with_coverage(elf: &Elf) -> Result<(Table, Coverage), Error> {
    convert_as(elf, Dialect::Extended)
}

/// The table for `elf` in `dialect`, and what is missing from it.
pub fn convert_as(elf: &Elf, dialect: Dialect) -> Result<(Table, Coverage), Error> {
    convert_with_progress(elf, dialect, &mut |_, _| {})
}

/// Is told now and then how much of some work is done, and how much there is. It may start over.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64);

/// Like [`convert_as`], for a caller who shows how far that has come.
pub fn convert_with_progress(
    elf: &Elf,
    dialect: Dialect,
    progress: Progress,
) -> Result<(Table, Coverage), Error> {
    Sources::read(elf)?.convert(elf, dialect, progress)
}

/// The sections that a table is made from.
#[derive(Hash)]
pub(crate) struct Sources {
    eh_frame: Option<Blob>,
    debug_frame: Option<Blob>,
    eh_frame_hdr_size: u64,
    go: Option<GoTable>,
}

impl Sources {
    pub(crate) fn read(elf: &Elf) -> Result<Self, Error> {
        let eh_frame = elf.eh_frame()?;
        let debug_frame = match elf.debug_frame() {
            // Damaged debugging information must not cost a program its `.eh_frame`.
            Err(_) if eh_frame.is_some() => None,
            other => other?,
        };
        // Go's CFI ignores its switches of stack, and gives plausible frames beyond them.
        let debug_frame = debug_frame.filter(|_| !elf.has_section(".go.buildinfo"));
        let go = if elf.machine() == Machine::X86_64 { GoTable::read(elf) } else { None };
        Ok(Self { eh_frame, debug_frame, eh_frame_hdr_size: elf.eh_frame_hdr_size(), go })
    }

    pub(crate) fn convert(
        self,
        elf: &Elf,
        dialect: Dialect,
        progress: Progress,
    ) -> Result<(Table, Coverage), Error> {
        let target = Target::of(elf)?;
        if elf.is_relocatable() {
            return Err(Error::Relocatable);
        }
        let (mut writer, mut coverage) = self.write(elf, &target, dialect, false, progress)?;
        if dialect == Dialect::Extended && writer.size() as u64 > self.table_size_limit() {
            drop(writer);
            (writer, coverage) = self.write(elf, &target, dialect, true, progress)?;
        }
        drop(self);
        let bytes;
        (bytes, coverage.holes) = writer.finish(Table::ADDRESS)?;
        Ok((Table::new(bytes), coverage))
    }

    /// A table that is larger than this in standard rows is written in short ones.
    fn table_size_limit(&self) -> u64 {
        let sizes = self.eh_frame.iter().chain(&self.debug_frame).map(|it| it.bytes.len() as u64);
        let size = sizes.fold(self.eh_frame_hdr_size, u64::saturating_add);
        size.saturating_add(size / 4)
    }

    fn write(
        &self,
        elf: &Elf,
        target: &Target,
        dialect: Dialect,
        short_rows: bool,
        progress: Progress,
    ) -> Result<(Writer, Coverage), Error> {
        let mut writer = Writer::new(target.abi, dialect, short_rows);
        let mut coverage = Coverage::default();
        let mut described = Vec::new();
        let mut go_padding = 0;
        if let Some(table) = &self.go {
            let code = table.code();
            go_padding = code.end - code.start - go::write(table, &mut writer)?;
            described.push(IndexedFde { code, offset: 0 });
        }
        let eh_frame = self.eh_frame.as_ref().map(|blob| Cfi::eh_frame(elf, blob));
        let debug_frame = self.debug_frame.as_ref().map(|blob| Cfi::debug_frame(elf, blob));
        // glibc's swapcontext has no CFI for its switch of stacks.
        let switch = elf.code_symbol(b"swapcontext").map(|it| it.address);
        for mut cfi in eh_frame.into_iter().chain(debug_frame) {
            let index = cfi.index();
            coverage.unreadable_entries += index.unreadable;
            let mut pieces = overlap::share_out(index.fdes, &described);
            writer.reserve(pieces.len());
            let mut interpreter = Interpreter::new(target, dialect);
            let total = pieces.len() as u64;
            for (done, pieces) in pieces.chunk_by(|a, b| a.offset == b.offset).enumerate() {
                if done % PROGRESS_STEP == 0 {
                    progress(done as u64, total);
                }
                let misleads =
                    |start| Some(start) == switch || switches_context(elf, target, pieces);
                let write =
                    |writer: &mut Writer, code, row: &Row, like_last| match target.epilogue_tails {
                        Some(tails) => write_around_tails(elf, tails, writer, code, row),
                        None => writer.row(code, row, like_last),
                    };
                convert_fde(&mut cfi, &mut interpreter, pieces, misleads, write, &mut writer)?;
            }
            pieces.append(&mut described);
            pieces.sort_unstable_by_key(|piece| piece.code.start);
            described = pieces;
        }
        coverage.described_bytes = described.iter().map(|it| it.code.end - it.code.start).sum();
        coverage.described_bytes -= go_padding;
        coverage.entry_code = undescribed_entry_code(elf, target, &described);
        if let Some(code) = coverage.entry_code.clone() {
            writer.rule(code, &Rule::OUTERMOST)?;
            writer.end_function()?;
        }
        Ok((writer, coverage))
    }
}

/// Whether the code of one FDE loads another function's registers behind its CFI's back.
fn switches_context(elf: &Elf, target: &Target, pieces: &[IndexedFde]) -> bool {
    let (Some(switches), [IndexedFde { code, .. }]) = (target.switches_context, pieces) else {
        return false;
    };
    let size = code.end - code.start;
    size <= SWITCH_CODE_LIMIT && elf.read(code.start, size as usize).is_ok_and(|it| switches(&it))
}

/// Writes `row` for `code`, but for the instructions there that run after the frame has gone.
fn write_around_tails(
    elf: &Elf,
    tails: EpilogueTails,
    writer: &mut Writer,
    code: Range<u64>,
    row: &Row,
) -> Result<(), EncodeError> {
    const WITHOUT_FRAME: Rule = Rule {
        cfa: Recovery::Value(Base::Register(S390x::SP), -S390x::SP_OFF as i32),
        ra: Recovery::Retained,
        fp: Recovery::Retained,
        ..Rule::OUTERMOST
    };
    let mut next = code.start;
    if matches!(row, Row::Rule(rule) if !rule.is_outermost() && !rule.signal) {
        let bytes = elf.read(code.start, (code.end - code.start).min(ROW_CODE_LIMIT) as usize);
        for tail in tails(&bytes.unwrap_or_default()) {
            let tail = code.start + tail.start as u64..code.start + tail.end as u64;
            writer.row(next..tail.start, row, false)?;
            next = tail.end;
            writer.rule(tail, &WITHOUT_FRAME)?;
        }
    }
    if next < code.end {
        writer.row(next..code.end, row, false)?;
    }
    Ok(())
}

/// Writes the rows of one FDE, as far as they fall in its `pieces`, unless its start `misleads`.
fn convert_fde(
    cfi: &mut Cfi,
    interpreter: &mut Interpreter,
    mut pieces: &[IndexedFde],
    misleads: impl FnOnce(u64) -> bool,
    write: impl Fn(&mut Writer, Range<u64>, &Row, bool) -> Result<(), EncodeError>,
    writer: &mut Writer,
) -> Result<(), EncodeError> {
    let Some(fde) = &cfi.fde(pieces[0].offset) else { return Ok(()) };
    if misleads(fde.start) {
        let hole = Row::Hole(HoleReason::Misleading);
        return pieces.iter().try_for_each(|it| writer.row(it.code.clone(), &hole, false));
    }
    interpreter.run(
        cfi,
        fde,
        #[inline(always)]
        |code, row, like_last| {
            while let [piece, rest @ ..] = pieces {
                let shared = code.start.max(piece.code.start)..code.end.min(piece.code.end);
                if !shared.is_empty() {
                    write(writer, shared, row, like_last)?;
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

/// The code at a program's entry point, if no FDE says that it has no caller.
fn undescribed_entry_code(
    elf: &Elf,
    target: &Target,
    described: &[IndexedFde],
) -> Option<Range<u64>> {
    let entry = elf.entry();
    let next = described.get(described.partition_point(|it| it.code.end <= entry));
    let next = next.map_or(u64::MAX, |it| it.code.start);
    if next <= entry || !elf.is_program() {
        return None;
    }
    let symbols = elf.symbols().unwrap_or_default();
    let sizes = symbols.iter().filter(|it| it.address == entry && it.size > 0).map(|it| it.size);
    let size = match sizes.min() {
        Some(size) => size,
        None => (target.straight_code_size)(&elf.read(entry, ENTRY_CODE_LIMIT).ok()?)?,
    };
    let later_functions = symbols.iter().filter(|it| it.address > entry && it.size > 0);
    let limit = later_functions.map(|it| it.address).fold(next, u64::min);
    let limit = limit.min(elf.code_segment(entry)?.addresses().end);
    Some(entry..entry.saturating_add(size.min(u32::MAX.into())).min(limit))
}
