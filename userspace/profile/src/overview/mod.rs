// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The hottest functions and the call tree, for a terminal.

mod calls;
mod recursion;
mod totals;

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::call_paths::{CallPaths, StackCounts};
use crate::labels::{Label, Labeller, INLINED_NOTE};
use crate::sums::{sum_by_label, Sum};
use crate::text::{origin_name, percent};
use crate::{Arrangement, Context, Grouping, Order, Sample, Scratch, Tables};

pub use totals::{Interval, Subject, Totals, Weights};

pub(crate) const NAME_WIDTH: usize = 100;
const OBJECT_WIDTH: usize = 24;
/// A function with this share is named even if none of its calls is large enough for the tree.
const SPREAD_PERCENT: f64 = 5.0;

/// Gathers samples for `runwind report`.
pub struct Overview(StackCounts);

impl Overview {
    /// It keeps the stacks in `scratch`.
    pub fn new(scratch: &Scratch) -> Self {
        Self(StackCounts::new(scratch))
    }

    /// Counts a sample.
    pub fn add(&mut self, tables: &Tables, sample: &Sample) -> io::Result<()> {
        // Time off the CPU belongs to the function that waited, and not to a marker.
        self.0.add(tables, &Sample { off_cpu: false, attributes: Vec::new(), ..*sample })
    }

    /// Prints up to `functions` functions, and the calls that have `min_percent` of the weight.
    pub fn write(
        &self,
        context: Context,
        functions: usize,
        min_percent: f64,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let metadata = context.metadata;
        let Arrangement { order, grouping, shows_callers } = metadata.arrangement;
        let mut paths = paths(context, &self.0);
        paths.is_inverted = shows_callers;
        if self.0.is_empty() {
            return Ok(());
        }
        if let Some(note) = metadata.description.query_note() {
            writeln!(out, "{note}\n")?;
        }
        let (sums, all) = (sum_by_label(&paths)?, self.0.total);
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
