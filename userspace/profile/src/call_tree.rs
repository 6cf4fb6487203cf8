// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Samples merged by the names of their frames.

use rustc_hash::FxHashMap;

use crate::tables::{intern, Interner};
use crate::text::{incomplete_marker, place_name, printable, source_line};
use crate::{Context, Detail, EventId, Frame, NameId, Sample, StackEnd, StackId, Tables};

/// The last frame of a sample that was off the CPU, among others that were on it.
pub(crate) const OFF_CPU_MARKER: &str = "[off CPU]";

/// The weight of each distinct stack.
#[derive(Default)]
pub(crate) struct StackCounts {
    weights: FxHashMap<(NameId, EventId, StackEnd, StackId, StackId, bool), u64>,
    total: u64,
    any_on_cpu: bool,
}

impl StackCounts {
    pub(crate) fn add(&mut self, sample: &Sample) {
        let Sample { process, event, end, user, kernel, off_cpu, .. } = *sample;
        // With the total in range, so is every other sum.
        let weight = sample.weight.min(i64::MAX as u64 - self.total);
        self.total += weight;
        self.any_on_cpu |= !off_cpu;
        *self.weights.entry((process, event, end, user, kernel, off_cpu)).or_default() += weight;
    }
}

/// What a node shows. Siblings with equal labels are one node.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Label {
    pub(crate) name: String,
    /// Set where frames of different objects are kept apart.
    pub(crate) object: Option<String>,
    pub(crate) is_inlined: bool,
}

pub(crate) fn process_name(tables: &Tables, process: NameId) -> String {
    match tables.name(process) {
        [] => "[unnamed]".to_owned(),
        name => printable(name),
    }
}

#[derive(Default)]
pub(crate) struct Node {
    pub(crate) parent: usize,
    /// An index into [`CallTree::labels`].
    pub(crate) label: usize,
    /// The weight of the samples whose stack ends here.
    pub(crate) own: u64,
    pub(crate) children: Vec<usize>,
}

/// The samples of a group of nodes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sum {
    /// The weight of those that end in the group.
    pub(crate) own: u64,
    /// The weight of those that pass through the group, however often.
    pub(crate) total: u64,
    /// Some stack passes through the group more than once.
    pub(crate) repeats: bool,
}

/// Under the root are the processes, then any markers of the event and of an incomplete stack, then
/// the frames.
pub(crate) struct CallTree {
    pub(crate) labels: Interner<Label>,
    /// A parent comes before its children.
    pub(crate) nodes: Vec<Node>,
    node_ids: FxHashMap<(usize, usize), usize>,
}

impl CallTree {
    pub(crate) const ROOT: usize = 0;

    /// A tree that has only a root, whose label is `labels[0]`.
    pub(crate) fn with_labels(labels: Interner<Label>) -> Self {
        let nodes = vec![Node::default()];
        Self { labels, nodes, node_ids: FxHashMap::default() }
    }

    pub(crate) fn new(
        Context { tables, metadata }: Context,
        counts: &StackCounts,
        detail: Detail,
        adapt_root: impl Fn(String) -> String,
        adapt_label: impl Fn(&Frame, Label) -> Label,
    ) -> Self {
        let mut tree = Self::with_labels(Interner::from_iter([Label::default()]));
        let labels_of = |frame: &Frame| {
            let shown = tables.places(frame).filter(|place| detail.shows(place));
            let labels = shown.map(|place| {
                let mut name = place_name(tables, frame, &place);
                if let Some(line) = source_line(tables, &place).filter(|_| detail.lines) {
                    name += &format!(" ({line})");
                }
                adapt_label(frame, Label { name, object: None, is_inlined: place.is_inlined() })
            });
            labels.collect::<Vec<_>>()
        };
        let mut frame_labels = vec![None::<Vec<usize>>; tables.frames.len()];
        let event_markers = metadata.description.event_markers();
        let mut tops = FxHashMap::default();
        // Where each stack ends when it starts at a given node, so that shared frames cost once.
        let mut placed = FxHashMap::<(usize, StackId), usize>::default();
        let mut unplaced = Vec::new();

        for (&(process, event, end, user, kernel, off_cpu), &count) in &counts.weights {
            let mut node = *tops.entry((process, event, end)).or_insert_with(|| {
                let process = Some(process_name(tables, process));
                let event = event_markers.get(event.0 as usize).cloned();
                let names = [process, event, incomplete_marker(end)].into_iter().flatten();
                names.fold(Self::ROOT, |parent, name| tree.named_child(parent, adapt_root(name)))
            });
            if (user, kernel) == (StackId::EMPTY, StackId::EMPTY) && !end.is_incomplete() {
                node = tree.named_child(node, "[no frames]".to_owned());
            }
            for mut stack in [user, kernel] {
                let base = node;
                while let Some(top) = tables.node(stack) {
                    if let Some(&known) = placed.get(&(base, stack)) {
                        node = known;
                        break;
                    }
                    unplaced.push((stack, top.frame));
                    stack = top.callers;
                }
                while let Some((stack, frame)) = unplaced.pop() {
                    let labels = frame_labels[frame.0 as usize].get_or_insert_with(|| {
                        labels_of(tables.frame(frame))
                            .into_iter()
                            .map(|label| intern(&mut tree.labels, label))
                            .collect()
                    });
                    node = labels.iter().rfold(node, |parent, &label| tree.child(parent, label));
                    placed.insert((base, stack), node);
                }
            }
            if off_cpu && counts.any_on_cpu {
                node = tree.named_child(node, OFF_CPU_MARKER.to_owned());
            }
            tree.nodes[node].own += count;
        }
        tree
    }

    /// The child with this label, which is added if need be.
    pub(crate) fn child(&mut self, parent: usize, label: usize) -> usize {
        *self.node_ids.entry((parent, label)).or_insert_with(|| {
            let child = self.nodes.len();
            self.nodes.push(Node { parent, label, ..Node::default() });
            self.nodes[parent].children.push(child);
            child
        })
    }

    pub(crate) fn label(&self, node: usize) -> &Label {
        &self.labels[self.nodes[node].label]
    }

    /// The sum of each group, where `group_of` gives every node a number below `groups`.
    pub(crate) fn sums(&self, groups: usize, group_of: impl Fn(usize) -> usize) -> Vec<Sum> {
        enum Step {
            Enter(usize),
            LeaveGroup(usize),
        }
        let totals = self.totals();
        let mut sums = vec![Sum::default(); groups];
        let mut is_on_stack = vec![false; groups];
        let mut steps = vec![Step::Enter(Self::ROOT)];
        while let Some(step) = steps.pop() {
            match step {
                Step::LeaveGroup(group) => is_on_stack[group] = false,
                Step::Enter(node) => {
                    let group = group_of(node);
                    sums[group].own += self.nodes[node].own;
                    if std::mem::replace(&mut is_on_stack[group], true) {
                        sums[group].repeats = true;
                    } else {
                        sums[group].total += totals[node];
                        steps.push(Step::LeaveGroup(group));
                    }
                    steps.extend(self.nodes[node].children.iter().map(|&child| Step::Enter(child)));
                }
            }
        }
        sums
    }

    /// For each node, the samples that end at it or under it.
    fn totals(&self) -> Vec<u64> {
        let mut totals: Vec<_> = self.nodes.iter().map(|node| node.own).collect();
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            totals[node.parent] += totals[index];
        }
        totals
    }

    fn named_child(&mut self, parent: usize, name: String) -> usize {
        let label = intern(&mut self.labels, Label { name, ..Label::default() });
        self.child(parent, label)
    }
}
