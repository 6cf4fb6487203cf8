// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The function table (`pclntab`) that every Go program carries, stripped or not, from Go 1.18 on.

mod frames;
mod module_data;
mod scheduler;
mod source;

use std::ops::Range;

use gimli::{Endianity, RunTimeEndian};

use super::Elf;
pub use frames::{CgoCall, GoFrameKind, GoSwitch};
use module_data::ModuleData;
pub use scheduler::{GoScheduler, GoroutineFields};
pub use source::GoSourceFrame;

/// Where the fields that have moved are, in one version of the table.
#[derive(Hash)]
struct Layout {
    magic: u32,
    /// The size of a function's record, without the lists that follow. It ends in four bytes: an
    /// ID, flags, padding and the length of the second list.
    record_size: usize,
    /// The size of an inlined call's record, and where that has the callee's name. The address
    /// that stands for the call comes next.
    inlined_size: usize,
    inlined_name: usize,
}

/// Go 1.18 and 1.19; Go 1.20 and later.
static LAYOUTS: [Layout; 2] = [
    Layout { magic: 0xffff_fff0, record_size: 40, inlined_size: 20, inlined_name: 12 },
    Layout { magic: 0xffff_fff1, record_size: 44, inlined_size: 16, inlined_name: 4 },
];

/// The words of the header that follow its first eight bytes.
#[derive(Clone, Copy)]
enum HeaderField {
    FunctionCount = 0,
    Names = 3,
    UnitFiles = 4,
    FileNames = 5,
    Values = 6,
    Functions = 7,
}

/// The offsets in a function's record.
#[derive(Clone, Copy)]
enum RecordField {
    Name = 4,
    ArgumentSize = 8,
    FrameSizes = 16,
    Files = 20,
    Lines = 24,
    TableCount = 28,
    Unit = 32,
}

/// Where the header has the unit that lengths of code are counted in.
const QUANTUM_FIELD: usize = 6;
/// A longer name is cut.
const NAME_LIMIT: usize = 4096;
/// The flag of a function that writes SP in a way that its frame sizes do not show.
const WRITES_SP: u8 = 2;
/// The flag of a function that is written in assembly.
const IS_ASSEMBLY: u8 = 4;

/// The size and byte order of a file's numbers.
#[derive(Clone, Copy, Hash)]
struct Encoding {
    word: usize,
    endian: RunTimeEndian,
}

impl Encoding {
    fn of(elf: &Elf) -> Self {
        Self { word: elf.word().into(), endian: elf.endian() }
    }

    fn number(mut self, bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
        Some(self.endian.read_uint(bytes.get(offset..)?.get(..size)?))
    }

    fn u32(self, bytes: &[u8], offset: usize) -> Option<u32> {
        Some(self.number(bytes, offset, 4)? as u32)
    }

    fn header_field(self, header: &[u8], field: HeaderField) -> Option<u64> {
        self.number(header, 8 + field as usize * self.word, self.word)
    }

    /// The layout of the table that `header` begins, if it begins one.
    fn layout(self, header: &[u8]) -> Option<&'static Layout> {
        let magic = self.u32(header, 0)?;
        let is_sound =
            matches!(*header.get(4..8)?, [0, 0, 1 | 2 | 4, word] if usize::from(word) == self.word);
        LAYOUTS.iter().find(|layout| is_sound && layout.magic == magic)
    }
}

/// The function table of one Go program or library.
#[derive(Hash)]
pub struct GoTable {
    bytes: Vec<u8>,
    encoding: Encoding,
    layout: &'static Layout,
    /// The address that `starts` are measured from.
    text: u64,
    /// The start of each function, and the end of the last.
    starts: Vec<u32>,
    /// The address that the offsets of functions' data are measured from (`go:func.*`).
    function_data: Option<u64>,
    /// The variables that start as zeros and may hold pointers.
    bss: Range<u64>,
}

impl GoTable {
    /// The table of `elf`, if that has Go code.
    pub fn read(elf: &Elf) -> Option<Self> {
        let encoding = Encoding::of(elf);
        let module = ModuleData::find(elf, encoding)?;
        let bytes = elf.read(module.table.start, module.table.clone().count()).ok()?;
        let layout = encoding.layout(&bytes)?;
        let (text, starts, function_data, bss) = (module.text, Vec::new(), None, module.bss);
        let mut table = Self { bytes, encoding, layout, text, starts, function_data, bss };

        let count = encoding.header_field(&table.bytes, HeaderField::FunctionCount)?;
        let entries = table.part(HeaderField::Functions)?.chunks(8);
        let starts = entries.take(usize::try_from(count).ok()?.checked_add(1)?);
        table.starts = starts.map(|entry| encoding.u32(entry, 0)).collect::<Option<_>>()?;
        // Offsets do not add up to addresses if the linker has split the code into sections.
        let end = text.checked_add((*table.starts.last()?).into())?;
        if end != module.end_of_functions || end - text > elf.size() || !table.starts.is_sorted() {
            return None;
        }
        let mut candidates = module.function_data_candidates.into_iter();
        table.function_data = candidates.find(|&base| table.has_inlined_calls_at(elf, base));
        Some(table)
    }

    /// The link-time addresses of all its functions.
    pub fn code(&self) -> Range<u64> {
        self.address(0)..self.address(self.starts.len() - 1)
    }

    /// The function that holds the link-time `address`.
    pub fn function(&self, address: u64) -> Option<GoFunction<'_>> {
        let offset = u32::try_from(address.checked_sub(self.text)?).ok()?;
        self.function_at(self.starts.partition_point(|&start| start <= offset).checked_sub(1)?)
    }

    /// Its functions, in address order.
    pub fn functions(&self) -> impl Iterator<Item = GoFunction<'_>> {
        (0..self.starts.len()).filter_map(|index| self.function_at(index))
    }

    fn address(&self, index: usize) -> u64 {
        self.text + u64::from(self.starts[index])
    }

    fn function_at(&self, index: usize) -> Option<GoFunction<'_>> {
        self.starts.get(index + 1)?;
        let entries = self.part(HeaderField::Functions)?;
        let record = entries.get(self.encoding.u32(entries, 8 * index + 4)? as usize..)?;
        let flags = *record.get(..self.layout.record_size)?.get(self.layout.record_size - 3)?;
        let name = self.encoding.u32(record, RecordField::Name as usize)?;
        Some(GoFunction {
            code: self.address(index)..self.address(index + 1),
            name: self.text_at(HeaderField::Names, name)?,
            table: self,
            record,
            flags,
        })
    }

    /// The bytes from the start of one part of the table on.
    fn part(&self, field: HeaderField) -> Option<&[u8]> {
        self.bytes.get(usize::try_from(self.encoding.header_field(&self.bytes, field)?).ok()?..)
    }

    fn text_at(&self, part: HeaderField, offset: u32) -> Option<&[u8]> {
        let rest = self.part(part)?.get(offset as usize..)?;
        let rest = &rest[..rest.len().min(NAME_LIMIT)];
        Some(&rest[..memchr::memchr(0, rest).unwrap_or(rest.len())])
    }
}

/// One function of a [`GoTable`].
#[derive(Clone)]
pub struct GoFunction<'a> {
    /// Its link-time addresses, with the padding that follows it.
    pub code: Range<u64>,
    /// Its name, as Go's own tracebacks print it.
    pub name: &'a [u8],
    table: &'a GoTable,
    record: &'a [u8],
    flags: u8,
}

impl<'a> GoFunction<'a> {
    /// Whether it is written in assembly.
    pub fn is_assembly(&self) -> bool {
        self.flags & IS_ASSEMBLY != 0
    }

    /// The bytes that its caller sets aside for arguments and results, if the table says.
    pub fn argument_size(&self) -> Option<u32> {
        Some(self.field(RecordField::ArgumentSize)).filter(|&size| size as i32 >= 0)
    }

    /// Each run of its instructions, and how far SP has been lowered there.
    pub fn frame_sizes(&self) -> impl Iterator<Item = (Range<u64>, u32)> + 'a {
        let runs = self.values(self.field(RecordField::FrameSizes));
        runs.filter_map(|(code, size)| Some((code, size.try_into().ok()?)))
    }

    /// How far SP has been lowered at `address`.
    pub fn frame_size(&self, address: u64) -> Option<u32> {
        self.value(self.field(RecordField::FrameSizes), address)
    }

    fn field(&self, field: RecordField) -> u32 {
        self.table.encoding.u32(self.record, field as usize).unwrap_or(0)
    }

    /// The runs of instructions, each with its value, that are encoded at `offset`.
    fn values(&self, offset: u32) -> impl Iterator<Item = (Range<u64>, i32)> + 'a {
        let all = self.table.part(HeaderField::Values).filter(|_| offset != 0);
        let bytes = all.and_then(|all| all.get(offset as usize..)).unwrap_or_default();
        let mut steps = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
        let quantum = u64::from(self.table.bytes[QUANTUM_FIELD]);
        let Range { start, end } = self.code;
        let (mut value, mut position) = (-1i32, start);
        std::iter::from_fn(move || {
            let mut next = || u32::try_from(gimli::leb128::read::unsigned(&mut steps).ok()?).ok();
            // Each step is a change, with its sign in the lowest bit, and a length.
            let change = next().filter(|&change| change != 0 || position == start)?;
            value = value.checked_add((change >> 1) as i32 ^ -((change & 1) as i32))?;
            let run = position..position.checked_add(u64::from(next()?) * quantum)?.min(end);
            position = run.end;
            (!run.is_empty()).then_some((run, value))
        })
    }

    /// The value at `address`, unless that is -1, which stands for none.
    fn value(&self, offset: u32, address: u64) -> Option<u32> {
        self.values(offset).find(|(code, _)| code.contains(&address))?.1.try_into().ok()
    }
}
