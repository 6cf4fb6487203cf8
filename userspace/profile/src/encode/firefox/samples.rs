// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The samples of all threads, which are gathered as they come and given back thread by thread.

use std::io;
use std::iter::Peekable;

use super::timeline::Moment;
use crate::spill::{Record, Sorter};
use crate::tally::{Entry, Tally};
use crate::text::{self, printable};
use crate::{Context, EventId, FrameId, Sample, Scratch, Site, StackEnd, Tables};

/// The parts of a thread, in the order in which they must be taken.
#[derive(Clone, Copy)]
enum Part {
    Stacks,
    Moments,
    Hits,
}

/// A PID and a TID.
pub(super) type ThreadId = (u32, u32);

/// What each record starts with.
fn heading((pid, tid): ThreadId, part: Part) -> Record {
    Record::of([pid.into(), tid.into(), part as u64])
}

/// A thread can have equal ones under several numbers.
pub(super) struct Stack {
    pub(super) number: u64,
    /// Innermost first.
    pub(super) frames: Vec<FrameId>,
    pub(super) event: EventId,
    pub(super) end: StackEnd,
    pub(super) off_cpu: bool,
}

pub(super) struct Hit {
    pub(super) time: u64,
    pub(super) event: EventId,
    pub(super) site: String,
    pub(super) arguments: String,
}

impl Hit {
    fn record(tables: &Tables, sample: &Sample, Site { function, offset, kind }: Site) -> Record {
        let (function, offset) = (printable(tables.name(function)), text::offset_text(offset));
        let site = format!("{function}{offset}, {}", kind.text());
        let arguments = sample.attributes.iter().map(|argument| text::attribute(tables, argument));
        let record = Record::of([sample.event.0.into()]).with_bytes(site.as_bytes());
        record.with_bytes(Vec::from_iter(arguments).join(" ").as_bytes())
    }

    pub(super) fn read(mut record: Record) -> Self {
        let [time, _arrival, event] = record.numbers();
        Self { time, event: EventId(event as u32), site: record.text(), arguments: record.text() }
    }
}

pub(super) struct Samples {
    stacks: Tally,
    by_thread: Sorter,
    count: u64,
}

impl Samples {
    pub(super) fn new(scratch: &Scratch) -> Self {
        Self { stacks: Tally::new(scratch), by_thread: Sorter::new(scratch), count: 0 }
    }

    pub(super) fn add(&mut self, context: Context, sample: &Sample) -> io::Result<()> {
        let Context { tables, metadata } = context;
        let Sample { pid, tid, time, weight, event, end, off_cpu, .. } = *sample;
        let details = Record::of([pid, tid, event.0, off_cpu.into()].map(u64::from));
        let stack = self.stacks.add(tables, sample, details.with([end.code()]), 0)?;
        let (thread, arrival) = ((pid, tid), self.count);
        self.count += 1;
        let moment = Moment { time, arrival, weight, off_cpu };
        self.by_thread.push(heading(thread, Part::Moments).with([stack]).with(moment.fields()))?;
        let has_spec = (event.0 as usize) < metadata.description.events.len();
        let Some(site) = sample.site.filter(|_| has_spec) else { return Ok(()) };
        let hit = Hit::record(tables, sample, site);
        self.by_thread.push(heading(thread, Part::Hits).with([time, arrival]).with_fields(hit))
    }

    pub(super) fn sort(mut self) -> io::Result<SortedSamples> {
        for (number, entry) in (0..).zip(self.stacks.entries()) {
            let Entry { frames, mut details, .. } = entry?;
            let thread = details.numbers().map(|id| id as u32).into();
            let frames = frames.iter().map(|frame| frame.0 as usize);
            let stack = heading(thread, Part::Stacks).with([number]).with_list(frames);
            self.by_thread.push(stack.with_fields(details))?;
        }
        drop(self.stacks);
        let records: Records = Box::new(self.by_thread.sorted()?.into_records());
        Ok(SortedSamples(records.peekable()))
    }
}

type Records = Box<dyn Iterator<Item = io::Result<Record>>>;

/// Threads must be taken in the order of their ids, and each [`Part`] to its end.
pub(super) struct SortedSamples(Peekable<Records>);

impl SortedSamples {
    /// In the order of their numbers, which is that in which they first came.
    pub(super) fn stacks(&mut self, id: ThreadId) -> impl Iterator<Item = io::Result<Stack>> + '_ {
        self.part(id, Part::Stacks).map(|record| {
            let mut record = record?;
            let (number, frames) = (record.number(), record.list());
            let frames = frames.into_iter().map(|frame| FrameId(frame as u32)).collect();
            let [event, off_cpu, end] = record.numbers();
            let (event, end) = (EventId(event as u32), StackEnd::from_code(end));
            Ok(Stack { number, frames, event, end, off_cpu: off_cpu != 0 })
        })
    }

    /// Each with the number of its stack, and in the order of those.
    pub(super) fn moments(
        &mut self,
        id: ThreadId,
    ) -> impl Iterator<Item = io::Result<(u64, Moment)>> + '_ {
        let read = |mut record: Record| (record.number(), Moment::read(&mut record));
        self.part(id, Part::Moments).map(move |record| record.map(read))
    }

    /// A record for each [`Hit`], by time.
    pub(super) fn hits(&mut self, id: ThreadId) -> impl Iterator<Item = io::Result<Record>> + '_ {
        self.part(id, Part::Hits)
    }

    fn part(&mut self, id: ThreadId, part: Part) -> impl Iterator<Item = io::Result<Record>> + '_ {
        let heading = heading(id, part);
        let is_other = move |record: &Record| !record.as_ref().starts_with(heading.as_ref());
        std::iter::from_fn(move || {
            let mut next = self.0.next_if(|next| !next.as_ref().is_ok_and(&is_other))?;
            if let Ok(record) = &mut next {
                let [_pid, _tid, _part] = record.numbers();
            }
            Some(next)
        })
    }
}
