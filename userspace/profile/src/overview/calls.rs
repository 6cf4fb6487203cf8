// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Draws the call tree. It indents only where it branches.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::io::{self, Write};

use super::recursion::FoldedTree;
use super::{shorten, Threshold, NAME_WIDTH};
use crate::text::percent;

/// Branches that would be drawn further to the right are continued at the left margin.
const INDENT_WIDTH: usize = 60;
/// A longer chain of calls, with neither a branch nor samples of its own, shows only its ends.
const LONGEST_CHAIN: usize = 200;
const CHAIN_ENDS: usize = 10;

/// A node and its only callees, down to the next branch.
struct Run {
    first: usize,
    /// What precedes the name on the first line, and on the others.
    first_indent: String,
    indent: String,
}

struct Drawing<'a> {
    folded: &'a FoldedTree<'a>,
    threshold: Threshold,
    /// By label.
    is_shown: Vec<bool>,
    continuations: usize,
}

/// Returns, for each label, whether the tree has it.
pub(super) fn write(
    folded: &FoldedTree,
    threshold: Threshold,
    out: &mut impl Write,
) -> io::Result<Vec<bool>> {
    let is_shown = vec![false; folded.labels.len()];
    let mut drawing = Drawing { folded, threshold, is_shown, continuations: 0 };
    for first in drawing.callees(FoldedTree::ROOT) {
        let process = Run { first, first_indent: String::new(), indent: String::new() };
        let mut blocks = VecDeque::from([process]);
        while let Some(top) = blocks.pop_front() {
            writeln!(out)?;
            blocks.extend(drawing.write_block(top, out)?);
        }
    }
    Ok(drawing.is_shown)
}

impl Drawing<'_> {
    /// The callees that are large enough to show, largest first.
    fn callees(&self, node: usize) -> Vec<usize> {
        let tree = self.folded;
        let mut shown = tree.nodes[node].children.clone();
        shown.retain(|&child| self.threshold.admits(tree.nodes[child].sum.total));
        shown.sort_by_key(|&child| (Reverse(tree.nodes[child].sum.total), tree.label(child)));
        shown
    }

    /// Draws what fits of the tree under `top`, and returns where it is to be continued.
    fn write_block(&mut self, top: Run, out: &mut impl Write) -> io::Result<Vec<Run>> {
        let (mut pending, mut too_deep) = (vec![top], Vec::new());
        while let Some(run) = pending.pop() {
            let mut nodes = vec![run.first];
            let mut branches = self.callees(run.first);
            while let [only] = branches[..] {
                nodes.push(only);
                branches = self.callees(only);
            }
            for &node in &nodes {
                self.is_shown[self.folded.nodes[node].label] = true;
            }
            self.write_run(&run, &nodes, out)?;

            let indent = run.indent;
            if indent.len() >= INDENT_WIDTH && !branches.is_empty() {
                self.continuations += 1;
                let reference = format!("[{}]", self.continuations);
                writeln!(out, "{:16}{indent}... continued at {reference}", "")?;
                let (first, first_indent) = (nodes[nodes.len() - 1], reference + " ");
                too_deep.push(Run { first, first_indent, indent: String::new() });
                continue;
            }
            for (from_last, &first) in branches.iter().rev().enumerate() {
                let (corner, below) = if from_last == 0 { ("`- ", "   ") } else { ("|- ", "|  ") };
                let (first_indent, indent) = (indent.clone() + corner, indent.clone() + below);
                pending.push(Run { first, first_indent, indent });
            }
        }
        Ok(too_deep)
    }

    fn write_run(&self, run: &Run, nodes: &[usize], out: &mut impl Write) -> io::Result<()> {
        let ends_chain = |&node: &usize| {
            let own = self.folded.nodes[node].sum.own;
            own > 0 && self.threshold.admits(own)
        };
        for chain in nodes.split_inclusive(ends_chain) {
            let hidden = if chain.len() > LONGEST_CHAIN {
                CHAIN_ENDS..chain.len() - CHAIN_ENDS
            } else {
                0..0
            };
            for (position, &node) in chain.iter().enumerate() {
                if !hidden.contains(&position) {
                    let indent = if node == run.first { &run.first_indent } else { &run.indent };
                    self.write_line(node, indent, out)?;
                } else if position == hidden.start {
                    writeln!(out, "{:16}{}... {} more calls", "", run.indent, hidden.len())?;
                }
            }
        }
        Ok(())
    }

    fn write_line(&self, node: usize, indent: &str, out: &mut impl Write) -> io::Result<()> {
        let (sum, all) = (self.folded.nodes[node].sum, self.threshold.all);
        let own = if sum.own == 0 { String::new() } else { percent(sum.own, all) };
        let total = percent(sum.total, all);
        let name = shorten(&self.folded.label(node).name, NAME_WIDTH);
        let note = if self.folded.nodes[node].is_recursive { " (recursive)" } else { "" };
        writeln!(out, "{own:>6}  {total:>6}  {indent}{name}{note}")
    }
}
