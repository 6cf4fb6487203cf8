// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The hottest functions and the call tree, for a terminal.

use std::cmp::Reverse;
use std::io::{self, Write};

use crate::call_tree::{CallTree, Label, StackCounts};
use crate::text::{object_name, percent};
use crate::{Description, Detail, Quantity, Sample, Tables};

const NAME_WIDTH: usize = 100;
const OBJECT_WIDTH: usize = 24;
/// Deeper branches are drawn no further to the right.
const INDENT_WIDTH: usize = 60;
/// A long run of calls without a branch shows this many at each end.
const RUN_ENDS: usize = 10;
/// The longest cycle of calls that is recognised as recursion.
const LONGEST_CYCLE: usize = 128;

/// Gathers samples for `runwind report`.
#[derive(Default)]
pub struct Overview {
    /// What the samples measure.
    pub description: Description,
    /// What to show.
    pub detail: Detail,
    counts: StackCounts,
}

impl Overview {
    /// Counts a sample.
    pub fn add(&mut self, sample: &Sample) {
        // Time off the CPU belongs to the function that waited, and not to a marker.
        self.counts.add(&Sample { off_cpu: false, attributes: Vec::new(), ..*sample });
    }

    /// Prints up to `functions` functions, and the calls that have `min_percent` of the weight.
    pub fn write(
        &self,
        tables: &Tables,
        functions: usize,
        min_percent: f64,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let tree = CallTree::new(
            tables,
            &self.counts,
            &self.description,
            self.detail,
            std::convert::identity,
            |frame, label| Label {
                name: label.name + if label.is_inlined { " (inlined)" } else { "" },
                object: Some(object_name(tables, frame).unwrap_or_default()),
                is_inlined: label.is_inlined,
            },
        );
        if tree.nodes[CallTree::ROOT].children.is_empty() {
            return Ok(());
        }
        write_functions(&tree, functions, out)?;
        writeln!(out)?;
        let whole = match self.description.quantity {
            Quantity::Samples | Quantity::CpuTime => "samples",
            Quantity::OffCpuTime | Quantity::WallTime => "time",
            Quantity::Events => "events",
            Quantity::Hits => "hits",
        };
        writeln!(out, "  self   total  calls with at least {min_percent}% of the {whole}")?;
        write_calls(&tree, min_percent, out)
    }
}

/// For each label, the samples that end in it and the samples that hold it at least once.
fn own_and_total(tree: &CallTree, totals: &[u64]) -> Vec<(u64, u64)> {
    let mut counts = vec![(0, 0); tree.labels.len()];
    let mut active = vec![false; tree.labels.len()];
    enum Step {
        Enter(usize),
        Deactivate(usize),
    }
    let mut steps = vec![Step::Enter(CallTree::ROOT)];
    while let Some(step) = steps.pop() {
        match step {
            Step::Deactivate(label) => active[label] = false,
            Step::Enter(index) => {
                let node = &tree.nodes[index];
                counts[node.label].0 += node.own;
                if !std::mem::replace(&mut active[node.label], true) {
                    counts[node.label].1 += totals[index];
                    steps.push(Step::Deactivate(node.label));
                }
                steps.extend(node.children.iter().map(|&child| Step::Enter(child)));
            }
        }
    }
    counts
}

fn write_functions(tree: &CallTree, limit: usize, out: &mut impl Write) -> io::Result<()> {
    let totals = tree.totals();
    let all = totals[CallTree::ROOT];
    let mut rows: Vec<_> = std::iter::zip(own_and_total(tree, &totals), &tree.labels)
        .filter_map(|(counts, label)| Some((Reverse(counts), &label.name, label.object.as_ref()?)))
        .collect();
    rows.sort_unstable();
    rows.truncate(limit);

    let widest = rows.iter().map(|(.., object)| object.chars().count()).max().unwrap_or(0);
    let width = widest.clamp("object".len(), OBJECT_WIDTH);
    writeln!(out, "  self   total  {:width$}  function", "object")?;
    for (Reverse((own, total)), name, object) in rows {
        let (own, total) = (percent(own, all), percent(total, all));
        let (object, name) = (shorten(object, width), shorten(name, NAME_WIDTH));
        writeln!(out, "{own:>6}  {total:>6}  {object:width$}  {name}")?;
    }
    Ok(())
}

/// The tree in which a call of a function that is already on the stack leads back to that
/// function's node, and for each of its nodes whether any call did.
fn fold_recursion(tree: &CallTree) -> (CallTree, Vec<bool>) {
    let mut folded = CallTree::with_labels(tree.labels.clone());
    let mut recursive = vec![false; tree.nodes.len()];
    let mut places = vec![CallTree::ROOT];
    for node in &tree.nodes[1..] {
        let parent = places[node.parent];
        let earlier = std::iter::successors(Some(parent), |&at| Some(folded.nodes[at].parent))
            .take(LONGEST_CYCLE)
            .take_while(|&at| folded.label(at).object.is_some())
            // A small helper is often inlined into several functions of one stack.
            .find(|&at| folded.nodes[at].label == node.label && !folded.label(at).is_inlined);
        let place = earlier.unwrap_or_else(|| folded.child(parent, node.label));
        recursive[place] |= earlier.is_some();
        folded.nodes[place].own += node.own;
        places.push(place);
    }
    (folded, recursive)
}

fn write_calls(tree: &CallTree, min_percent: f64, out: &mut impl Write) -> io::Result<()> {
    let (tree, recursive) = fold_recursion(tree);
    let totals = tree.totals();
    let all = totals[CallTree::ROOT];
    let callees = |node: usize| {
        let mut shown = tree.nodes[node].children.clone();
        shown.retain(|&child| totals[child] as f64 * 100.0 >= min_percent * all as f64);
        shown.sort_by_key(|&child| (Reverse(totals[child]), tree.label(child)));
        shown
    };

    // Each entry starts a run of calls: its node, and what precedes its first and later lines.
    let processes = callees(CallTree::ROOT).into_iter().rev();
    let mut pending: Vec<_> = processes.map(|node| (node, String::new(), String::new())).collect();
    while let Some((first, first_indent, indent)) = pending.pop() {
        let mut run = vec![first];
        let mut branches = callees(first);
        while let [only] = branches[..] {
            run.push(only);
            branches = callees(only);
        }

        if tree.nodes[first].parent == CallTree::ROOT {
            writeln!(out)?;
        }
        let middle = RUN_ENDS..run.len().saturating_sub(RUN_ENDS);
        for (position, &node) in run.iter().enumerate() {
            if middle.len() > RUN_ENDS && middle.contains(&position) {
                if position == middle.start {
                    writeln!(out, "{:16}{indent}... {} more calls", "", middle.len())?;
                }
                continue;
            }
            let own = match tree.nodes[node].own {
                0 => String::new(),
                own => percent(own, all),
            };
            let total = percent(totals[node], all);
            let indent = if position == 0 { &first_indent } else { &indent };
            let name = shorten(&tree.label(node).name, NAME_WIDTH);
            let note = if recursive[node] { " (recursive)" } else { "" };
            writeln!(out, "{own:>6}  {total:>6}  {indent}{name}{note}")?;
        }

        let indent = &indent[..indent.len().min(INDENT_WIDTH)];
        for (from_last, &branch) in branches.iter().rev().enumerate() {
            let (corner, below) = if from_last == 0 { ("`- ", "   ") } else { ("|- ", "|  ") };
            pending.push((branch, format!("{indent}{corner}"), format!("{indent}{below}")));
        }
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
