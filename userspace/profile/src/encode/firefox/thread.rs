// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The samples, stacks and markers of one thread.

use std::io::{self, Write};
use std::iter::repeat_n;

use serde_json::{json, Value};

use super::code::{Category, Code};
use super::samples::{Hit, SortedSamples, Stack, ThreadId};
use super::timeline::{self, Moment, Point};
use super::{number, write_table, Shared, MILLISECOND};
use crate::call_paths::{NO_FRAMES_MARKER, OFF_CPU_MARKER};
use crate::json::Object;
use crate::spill::{Record, Sorter, Spool};
use crate::tables::intern;
use crate::text::incomplete_marker;

const INSTANT_PHASE: u8 = 0;

/// The rows that one of a thread's stacks adds to the stack table. Each calls the next.
struct Branch {
    first: u64,
    /// The row of the first one's callers.
    callers: Option<u64>,
    /// Rows of the frame table.
    frames: Vec<usize>,
}

impl Branch {
    fn record(self) -> Record {
        Record::of([self.first, self.callers.map_or(0, |row| row + 1)]).with_list(self.frames)
    }

    fn read(mut record: Record) -> Self {
        let [first, callers] = record.numbers();
        Self { first, callers: callers.checked_sub(1), frames: record.list() }
    }

    fn prefixes(self) -> impl Iterator<Item = Option<u64>> {
        let Self { first, callers, frames } = self;
        std::iter::once(callers).chain((first..).map(Some)).take(frames.len())
    }
}

pub(super) fn write_tables(
    shared: &mut Shared,
    samples: &mut SortedSamples,
    id: ThreadId,
    thread: &mut Object<impl Write>,
) -> io::Result<()> {
    let mut code = Code::default();
    let rows = write_stacks(shared, &mut code, samples.stacks(id), thread)?;
    write_samples(shared, samples.moments(id), rows, thread)?;
    write_markers(shared, &mut code, samples.hits(id), thread)?;
    code.write_tables(shared, thread)
}

/// Returns the number and the row of each stack, by number. In sorted order, a stack shares with
/// the one before it all that it shares with any, so the table is never in memory.
fn write_stacks(
    shared: &mut Shared,
    code: &mut Code,
    stacks: impl Iterator<Item = io::Result<Stack>>,
    thread: &mut Object<impl Write>,
) -> io::Result<Spool> {
    let mut sorter = Sorter::new(shared.scratch);
    for stack in stacks {
        let stack = stack?;
        sorter.push(Record::of([]).with_list(frames(shared, code, &stack)).with([stack.number]))?;
    }

    let (mut branches, mut count) = (Spool::new(shared.scratch), 0);
    let (mut previous, mut previous_rows) = (Vec::new(), Vec::new());
    for record in sorter.sorted()?.records() {
        let mut record = record?;
        let (frames, stack) = (record.list(), record.number());
        let depth = std::iter::zip(&previous, &frames).take_while(|(old, new)| old == new).count();
        previous_rows.truncate(depth);
        let (callers, new) = (previous_rows.last().copied(), frames[depth..].to_vec());
        let end = count + new.len() as u64;
        branches.push(Branch { first: count, callers, frames: new }.record())?;
        previous_rows.extend(count..end);
        sorter.push(Record::of([stack, previous_rows[frames.len() - 1]]))?;
        (previous, count) = (frames, end);
    }

    let branches = || branches.records().map(|record| record.map(Branch::read));
    write_table(thread, "stackTable", count as usize, |table| {
        let categories = |branch: Branch| branch.frames.into_iter().map(|row| code.category(row));
        table.try_array("prefix", branches().map(|branch| branch.map(Branch::prefixes)))?;
        table.try_array("frame", branches().map(|branch| Ok(branch?.frames)))?;
        table.try_array("category", branches().map(|branch| branch.map(categories)))?;
        table.array("subcategory", repeat_n(0, count as usize))
    })?;
    sorter.sorted()
}

/// `moments` and `rows` are both in the order of the stacks' numbers.
fn write_samples(
    shared: &Shared,
    moments: impl Iterator<Item = io::Result<(u64, Moment)>>,
    rows: Spool,
    thread: &mut Object<impl Write>,
) -> io::Result<()> {
    let Shared { description, zero, scratch, .. } = *shared;
    let (weight_type, unit) = if description.quantity.is_nanoseconds() {
        ("tracing-ms", MILLISECOND)
    } else {
        ("samples", 1.0)
    };
    let (mut rows, mut current) = (rows.into_records(), None::<[u64; 2]>);
    let samples = moments.map(move |moment| {
        let (stack, moment) = moment?;
        loop {
            match current {
                Some([number, row]) if number == stack => return Ok((moment, row)),
                _ => current = Some(rows.next().expect("each stack has a row")?.numbers()),
            }
        }
    });
    let (points, count) = timeline::points(samples, description, scratch)?;
    write_table(thread, "samples", count, |table| {
        let mut column = |name, cell: &dyn Fn(Point) -> Value| {
            table.try_array(name, points.records().map(|point| Ok([cell(Point::read(point?))])))
        };
        column("stack", &|point| point.stack.into())?;
        column("time", &|point| since(zero, point.time))?;
        column("weight", &|point| number(point.weight as f64 / unit))?;
        column("threadCPUDelta", &|point| number(point.cpu_time as f64 / 1e3))?;
        table.member("weightType", weight_type)
    })
}

fn write_markers(
    shared: &Shared,
    code: &mut Code,
    records: impl Iterator<Item = io::Result<Record>>,
    thread: &mut Object<impl Write>,
) -> io::Result<()> {
    let Shared { zero, ref event_labels, scratch, .. } = *shared;
    let (mut kept, mut count) = (Spool::new(scratch), 0);
    for record in records {
        kept.push(record?)?;
        count += 1;
    }
    let hits = || kept.records().map(|record| record.map(Hit::read));
    write_table(thread, "markers", count, |table| {
        let mut name =
            |hit: Hit| intern(&mut code.strings, event_labels[hit.event.0 as usize].clone());
        let data = |hit: Hit| json!({"type": "hit", "site": hit.site, "args": hit.arguments});
        table.try_array("name", hits().map(|hit| Ok([name(hit?)])))?;
        table.try_array("startTime", hits().map(|hit| Ok([since(zero, hit?.time)])))?;
        table.array("category", repeat_n(Category::Other as u8, count))?;
        table.array("phase", repeat_n(INSTANT_PHASE, count))?;
        table.array("endTime", repeat_n((), count))?;
        table.try_array("data", hits().map(|hit| Ok([data(hit?)])))
    })
}

/// The stack's rows of the frame table, outermost first. There is at least one.
fn frames(shared: &mut Shared, code: &mut Code, stack: &Stack) -> Vec<usize> {
    let mut rows = Vec::new();
    if stack.off_cpu {
        rows.push(code.marker(OFF_CPU_MARKER.to_owned(), Category::OffCpu));
    }
    for &frame in &stack.frames {
        code.rows(shared, frame, |own| rows.extend(own.iter().rev()));
    }
    let event = shared.event_markers.get(stack.event.0 as usize).cloned();
    for name in incomplete_marker(stack.end).into_iter().chain(event) {
        rows.push(code.marker(name, Category::Other));
    }
    if rows.is_empty() {
        rows.push(code.marker(NO_FRAMES_MARKER.to_owned(), Category::Other));
    }
    rows.reverse();
    rows
}

/// The milliseconds from `zero` to `time`. A sample can precede `zero`.
fn since(zero: u64, time: u64) -> Value {
    number(time.wrapping_sub(zero) as i64 as f64 / MILLISECOND)
}
