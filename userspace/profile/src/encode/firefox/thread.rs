// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The samples, stacks and markers of one thread.

use std::io::{self, Write};
use std::iter::repeat_n;

use serde_json::{json, Value};

use super::code::{Category, Code};
use super::timeline::{self, Moment};
use super::{number, write_table, Shared, MILLISECOND};
use crate::call_paths::{process_name, OFF_CPU_MARKER};
use crate::json::Object;
use crate::sorting::sorted_by_key;
use crate::tables::{intern, Interner};
use crate::text::{self, incomplete_marker, printable};
use crate::{EventId, NameId, Sample, Site, StackEnd, StackId, Tables};

const INSTANT_PHASE: u8 = 0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stack {
    event: EventId,
    end: StackEnd,
    user: StackId,
    kernel: StackId,
    off_cpu: bool,
}

/// The rows that one of a thread's stacks adds to the stack table. Each calls the next.
struct Branch {
    stack: u32,
    /// The row of the first one's callers, and how many frames those are.
    callers: Option<u32>,
    depth: u32,
    length: u32,
}

#[derive(Default)]
pub(super) struct Thread {
    pub(super) moments: Vec<Moment>,
    stacks: Interner<Stack>,
    hits: Vec<Sample>,
    /// The time of the latest sample, and its `comm`.
    latest: Option<(u64, NameId)>,
}

impl Thread {
    pub(super) fn add(&mut self, sample: &Sample) {
        let Sample { time, weight, event, end, user, kernel, off_cpu, .. } = *sample;
        let stack = intern(&mut self.stacks, Stack { event, end, user, kernel, off_cpu }) as u32;
        self.moments.push(Moment { time, weight, stack, off_cpu });
        if sample.site.is_some() {
            self.hits.push(sample.clone());
        }
        if self.latest.is_none_or(|(latest, _)| latest <= time) {
            self.latest = Some((time, sample.process));
        }
    }

    pub(super) fn sort(&mut self) {
        self.moments.sort_by_key(|moment| moment.time);
        self.hits.sort_by_key(|hit| hit.time);
    }

    pub(super) fn name(&self, tables: &Tables) -> Option<String> {
        self.latest.map(|(_, process)| process_name(tables, process))
    }

    /// It has been [sorted](Self::sort).
    pub(super) fn write_tables(
        &self,
        shared: &mut Shared,
        thread: &mut Object<impl Write>,
    ) -> io::Result<()> {
        let mut code = Code::default();
        let rows = self.write_stacks(shared, &mut code, thread)?;
        self.write_samples(shared, &rows, thread)?;
        self.write_markers(shared, &mut code, thread)?;
        code.write_tables(shared, thread)
    }

    /// Returns the row of each stack. In sorted order, a stack shares with the one before it all
    /// that it shares with any, so the table is never in memory.
    fn write_stacks(
        &self,
        shared: &mut Shared,
        code: &mut Code,
        thread: &mut Object<impl Write>,
    ) -> io::Result<Vec<u32>> {
        let (mut branches, mut rows, mut count) = (Vec::new(), vec![0; self.stacks.len()], 0);
        let (mut previous, mut previous_rows) = (Vec::new(), Vec::new());
        for (frames, stack) in
            sorted_by_key(rows.len(), |stack| frames(shared, code, self.stacks[stack]))
        {
            let depth =
                std::iter::zip(&previous, &frames).take_while(|(old, new)| old == new).count();
            previous_rows.truncate(depth);
            let (callers, length) = (previous_rows.last().copied(), (frames.len() - depth) as u32);
            branches.push(Branch { stack: stack as u32, callers, depth: depth as u32, length });
            previous_rows.extend(count..count + length);
            rows[stack] = previous_rows[frames.len() - 1];
            (previous, count) = (frames, count + length);
        }

        let mut next_row = 0;
        let callers = branches.iter().flat_map(|branch| {
            let first = next_row;
            next_row += branch.length;
            (first..next_row)
                .map(move |row| if row == first { branch.callers } else { Some(row - 1) })
        });
        let mut new_frames = |code: &mut Code, branch: &Branch| {
            frames(shared, code, self.stacks[branch.stack as usize])
                .split_off(branch.depth as usize)
        };
        write_table(thread, "stackTable", count as usize, |table| {
            table.array("prefix", callers)?;
            table.array("frame", branches.iter().flat_map(|branch| new_frames(code, branch)))?;
            let categories = branches.iter().flat_map(|branch| {
                Vec::from_iter(
                    new_frames(code, branch).into_iter().map(|frame| code.category(frame)),
                )
            });
            table.array("category", categories)?;
            table.array("subcategory", repeat_n(0, count as usize))
        })?;
        Ok(rows)
    }

    fn write_samples(
        &self,
        shared: &Shared,
        rows: &[u32],
        thread: &mut Object<impl Write>,
    ) -> io::Result<()> {
        let Shared { description, zero, .. } = *shared;
        let (weight_type, unit) = if description.quantity.is_nanoseconds() {
            ("tracing-ms", MILLISECOND)
        } else {
            ("samples", 1.0)
        };
        let points = timeline::points(&self.moments, description);
        write_table(thread, "samples", points.len(), |table| {
            table.array("stack", points.iter().map(|point| rows[point.sample.stack as usize]))?;
            table.array("time", points.iter().map(|point| since(zero, point.time)))?;
            table.array("weight", points.iter().map(|point| number(point.weight as f64 / unit)))?;
            table.array(
                "threadCPUDelta",
                points.iter().map(|point| number(point.cpu_time as f64 / 1e3)),
            )?;
            table.member("weightType", weight_type)
        })
    }

    fn write_markers(
        &self,
        shared: &Shared,
        code: &mut Code,
        thread: &mut Object<impl Write>,
    ) -> io::Result<()> {
        let Shared { tables, zero, ref event_labels, .. } = *shared;
        let hits = Vec::from_iter(self.hits.iter().filter_map(|sample| {
            Some((sample, sample.site?, event_labels.get(sample.event.0 as usize)?))
        }));
        write_table(thread, "markers", hits.len(), |table| {
            table.array(
                "name",
                hits.iter().map(|&(.., label)| intern(&mut code.strings, label.clone())),
            )?;
            table.array("startTime", hits.iter().map(|(sample, ..)| since(zero, sample.time)))?;
            table.array("category", repeat_n(Category::Other as u8, hits.len()))?;
            table.array("phase", repeat_n(INSTANT_PHASE, hits.len()))?;
            table.array("endTime", repeat_n((), hits.len()))?;
            table
                .array("data", hits.iter().map(|&(sample, site, _)| hit_data(tables, sample, site)))
        })
    }
}

/// The stack's rows of the frame table, outermost first. There is at least one.
fn frames(shared: &mut Shared, code: &mut Code, stack: Stack) -> Vec<usize> {
    let (mut rows, stacks) = (Vec::new(), &shared.tables.stacks);
    if stack.off_cpu {
        rows.push(code.marker(OFF_CPU_MARKER.to_owned(), Category::OffCpu));
    }
    for frame in stacks.frames(stack.kernel).chain(stacks.frames(stack.user)) {
        code.rows(shared, frame, |own| rows.extend(own.iter().rev()));
    }
    let event = shared.event_markers.get(stack.event.0 as usize).cloned();
    for name in incomplete_marker(stack.end).into_iter().chain(event) {
        rows.push(code.marker(name, Category::Other));
    }
    if rows.is_empty() {
        rows.push(code.marker("[no frames]".to_owned(), Category::Other));
    }
    rows.reverse();
    rows
}

fn hit_data(tables: &Tables, sample: &Sample, Site { function, offset, kind }: Site) -> Value {
    let (function, offset) = (printable(tables.name(function)), text::offset_text(offset));
    let arguments = sample.attributes.iter().map(|attribute| text::attribute(tables, attribute));
    let site = format!("{function}{offset}, {}", kind.text());
    json!({"type": "hit", "site": site, "args": Vec::from_iter(arguments).join(" ")})
}

/// The milliseconds from `zero` to `time`. A sample can precede `zero`.
fn since(zero: u64, time: u64) -> Value {
    number(time.wrapping_sub(zero) as i64 as f64 / MILLISECOND)
}
