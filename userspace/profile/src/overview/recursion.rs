// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A call tree in which each recursion appears once.

use super::Threshold;
use crate::call_tree::{CallTree, Sum};

/// The longest cycle of calls that is recognised as recursion.
const LONGEST_CYCLE: usize = 128;

/// Each node's parent really called it.
pub(super) struct FoldedTree {
    pub(super) tree: CallTree,
    /// By node. A node of a cycle counts what it called by way of the cycle's first node too.
    pub(super) sums: Vec<Sum>,
    /// By node: whether it is part of a cycle that was folded.
    pub(super) is_recursive: Vec<bool>,
}

/// Makes each call of a function that is already on the stack lead back to that function's node.
///
/// A dispatcher is on the stack twice as well, but the function between its frames is there only
/// once, and explains what follows. So no call leads back past such a function, unless that is too
/// small to be shown. `functions` has the sum of each label.
pub(super) fn fold(tree: &CallTree, functions: &[Sum], threshold: Threshold) -> FoldedTree {
    let mut folded = CallTree::with_labels(tree.labels.clone());
    let mut is_recursive = vec![false; tree.nodes.len()];
    let may_be_skipped = |label: usize| {
        let function = functions[label];
        tree.labels[label].object.is_some()
            && (function.repeats || !threshold.admits(function.total))
    };
    // For each node of `tree`, its node in `folded`.
    let mut places = vec![CallTree::ROOT];
    let mut cycle = Vec::new();
    for node in &tree.nodes[1..] {
        let caller = places[node.parent];
        cycle.clear();
        // A small helper is often inlined into several functions of one stack.
        if functions[node.label].repeats && !tree.labels[node.label].is_inlined {
            let callers = std::iter::successors(Some(caller), |&at| Some(folded.nodes[at].parent));
            cycle.extend(
                callers
                    .take(LONGEST_CYCLE)
                    .take_while(|&at| may_be_skipped(folded.nodes[at].label)),
            );
            let start = cycle.iter().position(|&at| folded.nodes[at].label == node.label);
            cycle.truncate(start.map_or(0, |start| start + 1));
        }
        for &member in &cycle {
            is_recursive[member] = true;
        }
        places.push(cycle.last().copied().unwrap_or_else(|| folded.child(caller, node.label)));
    }
    let sums = tree.sums(folded.nodes.len(), |node| places[node]);
    FoldedTree { tree: folded, sums, is_recursive }
}
