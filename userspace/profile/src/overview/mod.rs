// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The hottest functions and the call tree, for a terminal.

mod calls;
mod recursion;
mod totals;

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::call_paths::{CallPaths, StackCounts};
use crate::labels::{Label, Labeller, INLINED_NOTE};
use crate::latency::Latencies;
use crate::sums::{sum_by_label, Sum};
use crate::text::{origin_name, percent, printable};
use crate::{
    Arrangement, Context, Description, EventId, Grouping, Order, Quantity, Sample, Scratch, Tables,
    Waker,
};

pub use totals::{Interval, Subject, Totals, Weights};

pub(crate) const NAME_WIDTH: usize = 100;
const OBJECT_WIDTH: usize = 24;
/// A function with this share is named even if none of its calls is large enough for the tree.
const SPREAD_PERCENT: f64 = 5.0;

/// Among the wakers, this event keeps interrupts apart from the threads beneath them.
const BY_INTERRUPT: EventId = EventId(1);

/// Gathers samples for `runwind report`.
pub struct Overview {
    counts: StackCounts,
    /// The sleeps, by the stacks that ended them.
    wakers: StackCounts,
    /// For a profile of timed calls.
    latencies: Option<Latencies>,
}

impl Overview {
    /// It keeps the stacks in `scratch`.
    pub fn new(scratch: &Scratch) -> Self {
        Self {
            counts: StackCounts::new(scratch),
            wakers: StackCounts::new(scratch),
            latencies: None,
        }
    }

    /// Adds what only samples of this kind call for.
    pub fn described(self, description: &Description) -> Self {
        Self {
            latencies: (description.quantity == Quantity::Latency).then(Latencies::default),
            ..self
        }
    }

    /// Counts a sample.
    pub fn add(&mut self, tables: &Tables, sample: &Sample) -> io::Result<()> {
        // Time off the CPU belongs to the function that waited, and not to a marker.
        let plain = Sample { off_cpu: false, wait: None, attributes: Vec::new(), ..*sample };
        self.counts.add(tables, &plain)?;
        if let Some(latencies) = &mut self.latencies {
            latencies.count(tables, sample);
        }
        let sleep = sample.parts().find(|(state, _)| state.is_sleep());
        let Some((&waker, (_, weight))) = sample.waker().zip(sleep) else { return Ok(()) };
        let Waker { process, kernel, user, end, .. } = waker;
        let event = if waker.is_interrupt { BY_INTERRUPT } else { EventId::default() };
        self.wakers.add(tables, &Sample { process, kernel, user, end, weight, event, ..plain })
    }

    /// Prints up to `functions` functions, and the calls that have `min_percent` of the weight.
    pub fn write(
        &self,
        context: Context,
        functions: usize,
        min_percent: f64,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let description = &context.metadata.description;
        if self.counts.is_empty() {
            return Ok(());
        }
        if let Some(note) = description.query_note() {
            writeln!(out, "{note}\n")?;
        }
        if let Some(latencies) = &self.latencies {
            latencies.write(context, out)?;
        }
        if !description.has_separate_events() {
            Self::write_paths(context, paths(context, &self.counts), functions, min_percent, out)?;
            return self.write_wakers(context, min_percent, out);
        }
        for (index, (&event, &total)) in self.counts.event_totals.iter().enumerate() {
            let (gap, mut paths) =
                (if index == 0 { "" } else { "\n" }, paths(context, &self.counts));
            let (name, whole) =
                (printable(description.event_name(event).as_bytes()), description.quantity.whole());
            writeln!(out, "{gap}{name}: {total} {whole}\n")?;
            paths.keep_only(event);
            Self::write_paths(context, paths, functions, min_percent, out)?;
        }
        Ok(())
    }

    fn write_wakers(
        &self,
        context: Context,
        min_percent: f64,
        out: &mut impl Write,
    ) -> io::Result<()> {
        if self.wakers.is_empty() {
            return Ok(());
        }
        let mut paths = paths(context, &self.wakers);
        paths.rename_processes_if(|event| event == BY_INTERRUPT, "[interrupts]");
        writeln!(
            out,
            "\n{:>6}   total  wakers that ended at least {min_percent}% of the time",
            "self"
        )?;
        let (sums, threshold) =
            (sum_by_label(&paths)?, Threshold { all: self.counts.total, percent: min_percent });
        calls::write(&recursion::fold(&paths, &sums, threshold)?, threshold, out).map(drop)
    }

    fn write_paths(
        Context { metadata, .. }: Context,
        mut paths: CallPaths,
        functions: usize,
        min_percent: f64,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let Arrangement { order, grouping, shows_callers } = metadata.arrangement;
        paths.is_inverted = shows_callers;
        let (sums, all) = (sum_by_label(&paths)?, paths.total());
        let row = |&label: &usize| (&paths.labels[label], sums[label]);
        if grouping == Some(Grouping::Thread) {
            let threads = largest_first(paths.processes(), &paths, &sums, Order::Total);
            write_threads(&Vec::from_iter(threads.iter().map(row)), functions, all, out)?;
        }
        let listed = (0..sums.len()).filter(|&label| sums[label].is_row(&paths.labels[label]));
        let mut rows = largest_first(listed, &paths, &sums, order.unwrap_or_default());
        let table = Table {
            all,
            own_title: metadata.arrangement.own_title(),
            has_functions: grouping != Some(Grouping::Object),
        };
        let subject =
            if table.has_functions { metadata.arrangement.function_title() } else { "object" };
        table.write(&Vec::from_iter(rows.iter().take(functions).map(row)), subject, out)?;
        writeln!(out)?;
        let whole = metadata.description.quantity.whole();
        let (own, calls) = if shows_callers { ("", "callers") } else { ("self", "calls") };
        writeln!(out, "{own:>6}   total  {calls} with at least {min_percent}% of the {whole}")?;
        let threshold = Threshold { all, percent: min_percent };
        let is_shown = calls::write(&recursion::fold(&paths, &sums, threshold)?, threshold, out)?;

        let threshold = Threshold { all, percent: min_percent.max(SPREAD_PERCENT) };
        rows.retain(|&label| !is_shown[label] && threshold.admits(sums[label].total));
        if !rows.is_empty() {
            writeln!(out)?;
            let title = format!("{subject} that is spread over smaller calls");
            table.write(&Vec::from_iter(rows.iter().map(row)), &title, out)?;
        }
        Ok(())
    }
}

/// Paths whose functions each have an object, and whose markers have none.
fn paths<'a>(context: Context<'a>, counts: &'a StackCounts) -> CallPaths<'a> {
    let Context { tables, metadata } = context;
    let labeller = Labeller::new(tables, metadata.detail);
    CallPaths::new(context, counts, &labeller, std::convert::identity, |frame, label| Label {
        name: label.name + if label.is_inlined { INLINED_NOTE } else { "" },
        object: Some(origin_name(tables, frame).unwrap_or_default()),
        ..label
    })
}

/// Each of `labels` once.
fn largest_first(
    labels: impl Iterator<Item = usize>,
    paths: &CallPaths,
    sums: &[Sum],
    order: Order,
) -> Vec<usize> {
    let mut labels = Vec::from_iter(labels);
    labels.sort_unstable_by_key(|&label| {
        (Reverse(order.key(sums[label].own, sums[label].total)), &paths.labels[label])
    });
    labels.dedup();
    labels
}

/// The least share that is worth a line.
#[derive(Clone, Copy)]
struct Threshold {
    /// The weight of the whole profile.
    all: u64,
    percent: f64,
}

impl Threshold {
    fn admits(self, weight: u64) -> bool {
        weight as f64 * 100.0 >= self.percent * self.all as f64
    }
}

/// A list of functions or objects, with their shares.
struct Table {
    /// The weight of the whole profile.
    all: u64,
    own_title: &'static str,
    /// A function has its object beside it. An object needs no such column.
    has_functions: bool,
}

impl Table {
    fn write(&self, rows: &[(&Label, Sum)], title: &str, out: &mut impl Write) -> io::Result<()> {
        let objects = rows.iter().filter_map(|(label, _)| label.object.as_ref());
        let widest = objects.map(|object| object.chars().count()).max().unwrap_or(0);
        let width = widest.clamp("object".len(), OBJECT_WIDTH);
        let column = |object: &str| {
            if self.has_functions {
                format!("{:width$}  ", shorten(object, width))
            } else {
                String::new()
            }
        };
        writeln!(out, "{:>6}   total  {}{title}", self.own_title, column("object"))?;
        for (label, sum) in rows {
            let (own, total) = (percent(sum.own, self.all), percent(sum.total, self.all));
            let object = column(label.object.as_deref().unwrap_or_default());
            writeln!(out, "{own:>6}  {total:>6}  {object}{}", shorten(&label.name, NAME_WIDTH))?;
        }
        Ok(())
    }
}

fn write_threads(
    rows: &[(&Label, Sum)],
    most: usize,
    all: u64,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "{:8} total  thread", "")?;
    let (listed, others) = rows.split_at(most.min(rows.len()));
    for (label, sum) in listed {
        writeln!(out, "{:>14}  {}", percent(sum.total, all), shorten(&label.name, NAME_WIDTH))?;
    }
    if !others.is_empty() {
        let share = percent(others.iter().map(|(_, sum)| sum.total).sum(), all);
        writeln!(out, "{share:>14}  ... and {} more", others.len())?;
    }
    writeln!(out)
}

/// Cuts out the middle, as both ends of a long C++ or Rust name matter.
pub(crate) fn shorten(name: &str, width: usize) -> String {
    let length = name.chars().count();
    if length <= width {
        return name.to_owned();
    }
    let half = (width - "...".len()) / 2;
    name.chars().take(half).chain("...".chars()).chain(name.chars().skip(length - half)).collect()
}
