// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What surrounds the data section: the file's header and events before it, and the features after.

use std::ops::RangeInclusive;

use super::fields::{Fields, WORD};
use super::records::{identifier, SAMPLE_TYPE};
use crate::text::printable;
use crate::{Description, Quantity, Rate};

const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
const HEADER_SIZE: usize = 104;
/// That of version 5 of `perf_event_attr`, which every perf since Linux 4.1 knows.
const ATTR_SIZE: usize = 112;
/// An offset and a size.
const SECTION_SIZE: usize = 2 * WORD;

// The features, by their bits.
const BUILD_ID: u32 = 2;
const HOSTNAME: u32 = 3;
const NRCPUS: u32 = 7;
const CMDLINE: u32 = 11;
const EVENT_DESC: u32 = 12;
const SAMPLE_TIME: u32 = 21;
const CLOCK_DATA: u32 = 29;

const TYPE_SOFTWARE: u32 = 1;
const CPU_CLOCK: u64 = 0;
/// No kernel has software events from this number on, so readers go by the event's name.
const FIRST_UNASSIGNED: u64 = 1 << 16;
/// Without it, `perf report` warns that the kernel's image is not mapped. It filters nothing by it.
const FLAG_EXCLUDE_KERNEL: u64 = 1 << 5;
const FLAG_FREQ: u64 = 1 << 10;
const FLAG_SAMPLE_ID_ALL: u64 = 1 << 18;
const FLAG_USE_CLOCKID: u64 = 1 << 25;
const CLOCK_MONOTONIC: u32 = 1;
/// perf refuses a file that claims more.
const MOST_CPUS: u32 = 1 << 20;

pub(super) struct Header<'a> {
    description: &'a Description,
    event_count: usize,
    /// In the order of their bits.
    features: Vec<(u32, Fields)>,
}

impl<'a> Header<'a> {
    pub(super) fn new(
        description: &'a Description,
        build_ids: Vec<u8>,
        last_cpu: u32,
        times: RangeInclusive<u64>,
    ) -> Self {
        let mut names = description.event_labels();
        if names.is_empty() {
            names.push(printable(description.name.as_bytes()));
        }
        let mut events = Fields::default().u32s([names.len() as u32, ATTR_SIZE as u32]);
        for (event, name) in names.iter().enumerate() {
            events = events.bytes(&attr(description, event));
            events = events.u32s([1]).string(name).u64s([identifier(event)]);
        }
        let cpus = last_cpu.saturating_add(1).min(MOST_CPUS);
        let target = printable(description.target.as_bytes());
        let mut features = vec![
            (BUILD_ID, Fields(build_ids)),
            // A recording has no host name, but perf of the other byte order looks for this bit.
            (HOSTNAME, Fields::default().string("")),
            (NRCPUS, Fields::default().u32s([cpus, cpus])),
            (CMDLINE, Fields::default().u32s([2]).string("runwind").string(&target)),
            (EVENT_DESC, events),
            (SAMPLE_TIME, Fields::default().u64s([*times.start(), *times.end()])),
        ];
        features.extend(description.start.map(|start| {
            let version_and_clock = Fields::default().u32s([1, CLOCK_MONOTONIC]);
            (CLOCK_DATA, version_and_clock.u64s([start.wall, start.monotonic]))
        }));
        Self { description, event_count: names.len(), features }
    }

    pub(super) fn event_count(&self) -> usize {
        self.event_count
    }

    /// The bytes before a data section of this size, and those after it.
    pub(super) fn around(&self, data_size: u64) -> [Vec<u8>; 2] {
        let (count, entry_size) = (self.event_count, ATTR_SIZE + SECTION_SIZE);
        let attrs_offset = HEADER_SIZE + count * WORD;
        let data_offset = attrs_offset + count * entry_size;
        let bits = self.features.iter().map(|(bit, _)| 1 << bit).sum();

        let sizes = [HEADER_SIZE, entry_size, attrs_offset, count * entry_size, data_offset];
        let mut before = Fields::default().u64s([MAGIC]).u64s(sizes.map(|size| size as u64));
        before = before.u64s([data_size, 0, 0, bits, 0, 0, 0]).u64s((0..count).map(identifier));
        for event in 0..count {
            let identifiers = [HEADER_SIZE + event * WORD, WORD].map(|size| size as u64);
            before = before.bytes(&attr(self.description, event)).u64s(identifiers);
        }

        let mut offset = data_size + (data_offset + self.features.len() * SECTION_SIZE) as u64;
        let (mut sections, mut contents) = (Fields::default(), Vec::new());
        for (_, Fields(content)) in &self.features {
            sections = sections.u64s([offset, content.len() as u64]);
            contents.extend_from_slice(content);
            offset += content.len() as u64;
        }
        [before.0, sections.bytes(&contents).0]
    }
}

/// The `perf_event_attr` of an event.
fn attr(description: &Description, event: usize) -> Vec<u8> {
    let config = match description.quantity {
        Quantity::CpuTime => CPU_CLOCK,
        _ => FIRST_UNASSIGNED + event as u64,
    };
    let (rate, flags) = match description.rate {
        Some(Rate::Frequency(frequency)) => (frequency.into(), FLAG_FREQ),
        Some(Rate::Period(period)) => (period, 0),
        None => (1, 0),
    };
    let flags = flags | FLAG_EXCLUDE_KERNEL | FLAG_SAMPLE_ID_ALL | FLAG_USE_CLOCKID;
    // The flags are bit fields, which a big-endian compiler lays out from the top.
    let flags = if cfg!(target_endian = "big") { flags.reverse_bits() } else { flags };
    let fields = Fields::default().u32s([TYPE_SOFTWARE, ATTR_SIZE as u32]);
    let fields = fields.u64s([config, rate, SAMPLE_TYPE, 0, flags]).u64s([0; 5]);
    fields.u32s([0, CLOCK_MONOTONIC]).u64s([0; 2]).0
}
