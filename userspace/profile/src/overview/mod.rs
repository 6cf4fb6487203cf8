// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The hottest functions and the call tree, for a terminal.

mod calls;
mod recursion;

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::call_paths::{CallPaths, Label, StackCounts};
use crate::text::{origin_name, percent};
use crate::{Context, Quantity, Sample, Scratch, Tables};

const NAME_WIDTH: usize = 100;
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
        let Context { tables, metadata } = context;
        let paths = CallPaths::new(
            context,
            &self.0,
            metadata.detail,
            std::convert::identity,
            |frame, label| Label {
                name: label.name + if label.is_inlined { " (inlined)" } else { "" },
                object: Some(origin_name(tables, frame).unwrap_or_default()),
                ..label
            },
        );
        if self.0.is_empty() {
            return Ok(());
        }
        let (sums, all) = (sum_by_label(&paths)?, self.0.total);
        let is_listed = |&label: &usize| {
            paths.labels[label].object.is_some() && sums[label].last_path.is_some()
        };
        let mut rows: Vec<_> = (0..sums.len()).filter(is_listed).collect();
        rows.sort_unstable_by_key(|&label| {
            (Reverse((sums[label].own, sums[label].total)), &paths.labels[label])
        });
        let row = |&label: &usize| (&paths.labels[label], sums[label]);
        write_functions(
            &Vec::from_iter(rows.iter().take(functions).map(row)),
            all,
            "function",
            out,
        )?;
        writeln!(out)?;
        let whole = match metadata.description.quantity {
            Quantity::Samples | Quantity::CpuTime => "samples",
            Quantity::OffCpuTime | Quantity::WallTime => "time",
            Quantity::Events => "events",
            Quantity::Hits => "hits",
        };
        writeln!(out, "  self   total  calls with at least {min_percent}% of the {whole}")?;
        let threshold = Threshold { all, percent: min_percent };
        let is_shown = calls::write(&recursion::fold(&paths, &sums, threshold)?, threshold, out)?;

        let threshold = Threshold { all, percent: min_percent.max(SPREAD_PERCENT) };
        rows.retain(|&label| !is_shown[label] && threshold.admits(sums[label].total));
        if !rows.is_empty() {
            writeln!(out)?;
            let title = "function that is spread over smaller calls";
            write_functions(&Vec::from_iter(rows.iter().map(row)), all, title, out)?;
        }
        Ok(())
    }
}

/// The samples of a function, or of a node of the tree.
#[derive(Clone, Copy, Default)]
struct Sum {
    /// The weight of those that end in it.
    own: u64,
    /// The weight of those that pass through it, however often.
    total: u64,
    /// Some stack passes through it more than once.
    repeats: bool,
    last_path: Option<usize>,
}

impl Sum {
    /// The path with this index passes through it.
    fn visit(&mut self, path: usize, weight: u64) {
        if self.last_path.replace(path) == Some(path) {
            self.repeats = true;
        } else {
            self.total += weight;
        }
    }
}

fn sum_by_label(paths: &CallPaths) -> io::Result<Vec<Sum>> {
    let mut sums = vec![Sum::default(); paths.labels.len()];
    for (index, path) in paths.iter().enumerate() {
        let (path, weight) = path?;
        path.iter().for_each(|&label| sums[label].visit(index, weight));
        sums[path[path.len() - 1]].own += weight;
    }
    Ok(sums)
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

fn write_functions(
    rows: &[(&Label, Sum)],
    all: u64,
    title: &str,
    out: &mut impl Write,
) -> io::Result<()> {
    let objects = rows.iter().filter_map(|(label, _)| label.object.as_ref());
    let widest = objects.map(|object| object.chars().count()).max().unwrap_or(0);
    let width = widest.clamp("object".len(), OBJECT_WIDTH);
    writeln!(out, "  self   total  {:width$}  {title}", "object")?;
    for (label, sum) in rows {
        let (own, total) = (percent(sum.own, all), percent(sum.total, all));
        let object = shorten(label.object.as_deref().unwrap_or_default(), width);
        writeln!(
            out,
            "{own:>6}  {total:>6}  {object:width$}  {}",
            shorten(&label.name, NAME_WIDTH)
        )?;
    }
    Ok(())
}

/// Cuts out the middle, as both ends of a long C++ or Rust name matter.
fn shorten(name: &str, width: usize) -> String {
    let length = name.chars().count();
    if length <= width {
        return name.to_owned();
    }
    let half = (width - "...".len()) / 2;
    name.chars().take(half).chain("...".chars()).chain(name.chars().skip(length - half)).collect()
}
