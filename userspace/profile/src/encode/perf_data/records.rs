// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The records of the data section. Their numbers and layouts are those of `linux/perf_event.h`.

use super::fields::Fields;

const COMM: u32 = 3;
const FORK: u32 = 7;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
const LOST_SAMPLES: u32 = 13;
const KSYMBOL: u32 = 17;
const FINISHED_ROUND: u32 = 68;

const MISC_MMAP_DATA: u16 = 1 << 13;
const MISC_FORK_EXEC: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;

/// The identifier, the IP, the TID, the time, the call chain, the CPU and the period.
pub(super) const SAMPLE_TYPE: u64 = 1 << 16 | 1 | 1 << 1 | 1 << 2 | 1 << 5 | 1 << 7 | 1 << 8;
/// Addresses from here on are markers in a call chain.
pub(super) const CONTEXT_MAX: u64 = -4095i64 as u64;

const KSYMBOL_OUT_OF_LINE: u16 = 2;
const PROT_READ: u32 = 1;
const PROT_EXEC: u32 = 4;
const MAP_PRIVATE: u32 = 2;
/// The PID of what belongs to no process.
const NO_PID: u32 = u32::MAX;
/// perf compares only so many bytes.
const BUILD_ID_SIZE: usize = 20;

/// The address space that perf looks an address up in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CpuMode {
    Kernel = 1,
    User = 2,
}

impl CpuMode {
    /// The marker before its addresses in a call chain.
    fn context(self) -> u64 {
        match self {
            Self::Kernel => -128i64 as u64,
            Self::User => -512i64 as u64,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Address {
    pub(super) mode: CpuMode,
    pub(super) value: u64,
}

/// A range of a file in a process's memory.
pub(super) struct Mmap {
    pub(super) start: u64,
    pub(super) length: u64,
    pub(super) file_offset: u64,
    pub(super) is_code: bool,
}

/// Whom and when a record is about.
#[derive(Clone, Copy)]
pub(super) struct SampleId {
    pub(super) pid: u32,
    pub(super) tid: u32,
    pub(super) time: u64,
    pub(super) cpu: u32,
    /// The index of the event.
    pub(super) event: usize,
}

/// The number that ties a record to its event. perf takes 0 for none.
pub(super) fn identifier(event: usize) -> u64 {
    event as u64 + 1
}

impl SampleId {
    /// For a record that holds from the start.
    pub(super) const NONE: Self = Self { pid: 0, tid: 0, time: 0, cpu: 0, event: 0 };

    fn add_to(self, fields: Fields) -> Fields {
        fields.u32s([self.pid, self.tid]).u64s([self.time]).u32s([self.cpu, 0])
    }

    fn record(self, kind: u32, misc: u16, fields: Fields) -> Vec<u8> {
        self.add_to(fields).u64s([identifier(self.event)]).into_record(kind, misc)
    }

    fn thread(self) -> Fields {
        Fields::default().u32s([self.pid, self.tid])
    }
}

/// `stack` starts with the innermost frame, and is not empty.
pub(super) fn sample(id: SampleId, period: u64, stack: &[Address]) -> Vec<u8> {
    let mut chain = Vec::with_capacity(stack.len() + 2);
    for run in stack.chunk_by(|callee, caller| callee.mode == caller.mode) {
        chain.push(run[0].mode.context());
        chain.extend(run.iter().map(|address| address.value));
    }
    let fields = id.add_to(Fields::default().u64s([identifier(id.event), stack[0].value]));
    fields.u64s([period, chain.len() as u64]).u64s(chain).into_record(SAMPLE, stack[0].mode as u16)
}

pub(super) fn comm(id: SampleId, name: &str) -> Vec<u8> {
    id.record(COMM, 0, id.thread().name(name))
}

/// Makes perf forget the thread that had this TID before. The new one inherits no mapping.
pub(super) fn fork(id: SampleId) -> Vec<u8> {
    id.record(FORK, MISC_FORK_EXEC, Fields::default().u32s([id.pid, 0, id.tid, 0]).u64s([id.time]))
}

pub(super) fn mmap(id: SampleId, mmap: &Mmap, path: &str, build_id: &[u8]) -> Vec<u8> {
    let (protection, misc) =
        if mmap.is_code { (PROT_READ | PROT_EXEC, 0) } else { (PROT_READ, MISC_MMAP_DATA) };
    let (build_id, size) = padded(build_id);
    let fields = id.thread().u64s([mmap.start, mmap.length, mmap.file_offset]);
    let fields = fields.bytes(&size).bytes(&build_id).u32s([protection, MAP_PRIVATE]).name(path);
    id.record(MMAP2, misc | MISC_MMAP_BUILD_ID | CpuMode::User as u16, fields)
}

pub(super) fn ksymbol(start: u64, length: u32, name: &str) -> Vec<u8> {
    let fields = Fields::default().u64s([start]).u32s([length]).u16s([KSYMBOL_OUT_OF_LINE, 0]);
    SampleId::NONE.record(KSYMBOL, 0, fields.name(name))
}

pub(super) fn lost_samples(count: u64) -> Vec<u8> {
    SampleId::NONE.record(LOST_SAMPLES, 0, Fields::default().u64s([count]))
}

/// Lets perf deliver the records that it has been holding to sort them.
pub(super) fn finished_round() -> Vec<u8> {
    Fields::default().into_record(FINISHED_ROUND, 0)
}

/// An entry of the header's list, which has the form of a record.
pub(super) fn build_id(mode: CpuMode, path: &str, build_id: &[u8]) -> Vec<u8> {
    let (build_id, size) = padded(build_id);
    let fields = Fields::default().u32s([NO_PID]).bytes(&build_id).bytes(&size).name(path);
    fields.into_record(0, MISC_BUILD_ID_SIZE | mode as u16)
}

/// A build ID, and its size with the reserved bytes after that.
fn padded(build_id: &[u8]) -> ([u8; BUILD_ID_SIZE], [u8; 4]) {
    let (mut bytes, size) = ([0; BUILD_ID_SIZE], build_id.len().min(BUILD_ID_SIZE));
    bytes[..size].copy_from_slice(&build_id[..size]);
    (bytes, [size as u8, 0, 0, 0])
}
