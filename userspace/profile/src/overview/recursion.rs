// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A call tree in which each recursion appears once.
//!
//! The whole tree can have a node for every frame of every sample. So a first pass adds up weights
//! by a hash of the node, which never gives too little, and a second builds only what may be shown.

use std::hash::BuildHasher;
use std::io;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Sum, Threshold};
use crate::call_paths::CallPaths;
use crate::labels::Label;
use crate::tables::Interner;

/// The longest cycle of calls that is recognised as recursion.
const LONGEST_CYCLE: usize = 128;
const BUCKETS: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Node {
    pub(super) label: usize,
    pub(super) children: Vec<usize>,
    /// A node of a cycle counts what it called by way of the cycle's first node too.
    pub(super) sum: Sum,
    /// It is part of a cycle that was folded.
    pub(super) is_recursive: bool,
}

/// Each node's parent really called it. Nodes below the threshold may be missing.
pub(super) struct FoldedTree<'a> {
    pub(super) labels: &'a Interner<Label>,
    pub(super) nodes: Vec<Node>,
}

impl FoldedTree<'_> {
    pub(super) const ROOT: usize = 0;

    pub(super) fn label(&self, node: usize) -> &Label {
        &self.labels[self.nodes[node].label]
    }
}

struct Function {
    leads_back: bool,
    may_be_skipped: bool,
    times_on_stack: u32,
}

struct Call {
    label: usize,
    /// Of all labels from the root.
    hash: u64,
    node: Option<usize>,
}

impl Call {
    fn bucket(&self) -> usize {
        self.hash as usize % BUCKETS
    }
}

/// The part of a path so far, without its cycles.
struct FoldedStack {
    /// By label.
    functions: Vec<Function>,
    calls: Vec<Call>,
}

impl FoldedStack {
    /// Where a call of `label` leads back to, if it closes a cycle.
    fn cycle_start(&self, label: usize) -> Option<usize> {
        let Function { leads_back: true, times_on_stack: 1.., .. } = self.functions[label] else {
            return None;
        };
        let callers = self.calls.iter().rev().take(LONGEST_CYCLE);
        let mut skipped = callers.take_while(|call| self.functions[call.label].may_be_skipped);
        Some(self.calls.len() - 1 - skipped.position(|call| call.label == label)?)
    }

    fn push(&mut self, label: usize) -> &mut Call {
        let depth = self.calls.len();
        let hash =
            FxBuildHasher.hash_one((self.calls.last().map_or(1, |caller| caller.hash), label));
        self.functions[label].times_on_stack += 1;
        self.calls.push(Call { label, hash, node: None });
        &mut self.calls[depth]
    }

    fn truncate(&mut self, depth: usize) {
        for call in self.calls.drain(depth..) {
            self.functions[call.label].times_on_stack -= 1;
        }
    }

    /// The node of the innermost call, if the tree has that.
    fn node(&self) -> Option<usize> {
        self.calls.last().map_or(Some(FoldedTree::ROOT), |call| call.node)
    }
}

/// Makes each call of a function that is already on the stack lead back to that function's node.
///
/// A dispatcher is on the stack twice as well, but the function between its frames is there only
/// once, and explains what follows. So no call leads back past such a function, unless that is too
/// small to be shown. `sums` has the sum of each label.
pub(super) fn fold<'a>(
    paths: &'a CallPaths,
    sums: &[Sum],
    threshold: Threshold,
) -> io::Result<FoldedTree<'a>> {
    let functions = std::iter::zip(&paths.labels, sums).map(|(label, sum)| Function {
        // A small helper is often inlined into several functions of one stack.
        leads_back: !label.is_inlined,
        may_be_skipped: label.object.is_some() && (sum.repeats || !threshold.admits(sum.total)),
        times_on_stack: 0,
    });
    let mut stack = FoldedStack { functions: functions.collect(), calls: Vec::new() };
    let bounds = upper_bounds(paths, &mut stack)?;

    let (mut nodes, mut children) = (vec![Node::default()], FxHashMap::default());
    for (index, path) in paths.iter().enumerate() {
        let (path, weight) = path?;
        for label in path {
            if let Some(start) = stack.cycle_start(label) {
                for member in stack.calls[start..].iter().filter_map(|call| call.node) {
                    nodes[member].is_recursive = true;
                }
                stack.truncate(start + 1);
                continue;
            }
            let (caller, call) = (stack.node(), stack.push(label));
            let Some(caller) = caller.filter(|_| threshold.admits(bounds[call.bucket()])) else {
                continue;
            };
            let node = *children.entry((caller, label)).or_insert_with(|| {
                let node = nodes.len();
                nodes.push(Node { label, ..Node::default() });
                nodes[caller].children.push(node);
                node
            });
            nodes[node].sum.visit(index, weight);
            call.node = Some(node);
        }
        if let Some(node) = stack.node().filter(|_| !paths.is_inverted) {
            nodes[node].sum.own += weight;
        }
        stack.truncate(0);
    }
    Ok(FoldedTree { labels: &paths.labels, nodes })
}

/// By bucket: at least the total of each node that falls into it.
fn upper_bounds(paths: &CallPaths, stack: &mut FoldedStack) -> io::Result<Vec<u64>> {
    let mut bounds = vec![0u64; BUCKETS];
    for path in paths.iter() {
        let (path, weight) = path?;
        for label in path {
            match stack.cycle_start(label) {
                Some(start) => stack.truncate(start + 1),
                None => {
                    let bound = &mut bounds[stack.push(label).bucket()];
                    *bound = bound.saturating_add(weight);
                }
            }
        }
        stack.truncate(0);
    }
    Ok(bounds)
}
