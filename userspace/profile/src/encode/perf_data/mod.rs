// SPDX-License-Identifier: GPL-2.0 OR MIT

//! perf's own file, `perf.data`.

mod data;
mod fields;
mod header;
mod objects;
mod records;
mod symbols;
mod threads;

use std::io::{self, Write};

use crate::spill::{Record, Sorter};
use crate::tables::{intern, Interner};
use crate::{Context, Encoder, End, FrameId, NameId, Quantity, Sample, Scratch, StackEnd};
use data::Data;
use header::Header;
use records::SampleId;

/// A record has under 64 KiB, and each frame may need a word for its address space besides its own.
const MOST_FRAMES: usize = 4000;

/// What a call chain is made of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Entry {
    Frame(FrameId),
    Incomplete(StackEnd),
    OffCpu,
    NoFrames,
}

/// A sample that no longer needs its stacks in the tables.
struct StoredSample {
    id: SampleId,
    comm: NameId,
    weight: u64,
    /// Innermost first.
    entries: Vec<usize>,
}

impl StoredSample {
    /// Records sort by time, and then by `arrival`.
    fn record(sample: &Sample, arrival: u64, entries: impl Iterator<Item = usize>) -> Record {
        let Sample { time, pid, tid, cpu, process, event, weight, .. } = *sample;
        let numbers = [pid, tid, cpu, process.0, event.0].map(u64::from);
        Record::of([time, arrival, weight]).with(numbers).with_list(entries)
    }

    fn read(mut record: Record) -> Self {
        let [time, _, weight] = record.numbers();
        let [pid, tid, cpu, comm, event] = record.numbers().map(|number| number as u32);
        let id = SampleId { pid, tid, time, cpu, event: event as usize };
        Self { id, comm: NameId(comm), weight, entries: record.list() }
    }
}

pub(crate) struct PerfData {
    /// perf applies names and mappings by time, whereas a wait arrives only once it is over.
    samples: Sorter,
    count: u64,
    entries: Interner<Entry>,
    last_cpu: u32,
    /// Those of the first sample and the last.
    times: Option<(u64, u64)>,
}

impl PerfData {
    pub(crate) fn new(scratch: &Scratch) -> Self {
        let (samples, entries) = (Sorter::new(scratch), Interner::default());
        Self { samples, count: 0, entries, last_cpu: 0, times: None }
    }
}

impl Encoder for PerfData {
    fn add(&mut self, context: Context, sample: &Sample, _: &mut dyn Write) -> io::Result<()> {
        let stacks = &context.tables.stacks;
        let mut frames = stacks.frames(sample.kernel).chain(stacks.frames(sample.user));
        let mut chain = Vec::from_iter(frames.by_ref().take(MOST_FRAMES).map(Entry::Frame));
        let end = if frames.next().is_some() { End::DepthLimit.into() } else { sample.end };
        if end.is_incomplete() {
            chain.push(Entry::Incomplete(end));
        } else if chain.is_empty() {
            chain.push(Entry::NoFrames);
        }
        if sample.off_cpu && context.metadata.description.quantity != Quantity::OffCpuTime {
            chain.insert(0, Entry::OffCpu);
        }

        let (first, last) = self.times.unwrap_or((sample.time, sample.time));
        self.times = Some((first.min(sample.time), last.max(sample.time)));
        self.last_cpu = self.last_cpu.max(sample.cpu);
        self.count += 1;
        let entries = chain.into_iter().map(|entry| intern(&mut self.entries, entry));
        self.samples.push(StoredSample::record(sample, self.count, entries))
    }

    fn finish(&mut self, context: Context, out: &mut dyn Write) -> io::Result<()> {
        let (samples, (first, last)) = (self.samples.sorted()?, self.times.unwrap_or_default());
        let data = Data::new(context, self.entries.iter().copied());
        let description = &context.metadata.description;
        let header =
            Header::new(description, data.objects.build_ids(), self.last_cpu, first..=last);
        // The header has the size of the data, and `out` cannot seek.
        let mut size = ByteCount(0);
        data.write(&samples, header.event_count(), &mut size)?;
        let [before, after] = header.around(size.0);
        out.write_all(&before)?;
        data.write(&samples, header.event_count(), out)?;
        out.write_all(&after)
    }
}

struct ByteCount(u64);

impl Write for ByteCount {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
