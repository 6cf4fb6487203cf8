// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Folded stacks: `process;caller;callee COUNT`.

use std::io::{self, Write};

use crate::call_tree::{CallTree, Label, StackCounts, OFF_CPU_MARKER};
use crate::description::EVENT_MARKER;
use crate::text::push_escaped;
use crate::{Context, Detail, Encoder, FrameKind, Sample};

const KERNEL_SUFFIX: &str = "_[k]";
const INLINED_SUFFIX: &str = "_[i]";

/// The order of lines.
#[derive(Clone, Copy)]
pub(super) enum Order {
    /// As `LC_ALL=C sort` has it, which puts `f.cold` between `f` and `f;g`.
    Bytes,
    /// All lines through one frame are adjacent.
    Frames,
}

/// Adds up the weight of each stack, for a format that is written at the end.
pub(crate) struct Folded {
    pub(crate) counts: StackCounts,
    pub(crate) write: fn(Context, &StackCounts, &mut dyn Write) -> io::Result<()>,
}

impl Encoder for Folded {
    fn add(&mut self, _: Context, sample: &Sample, _: &mut dyn Write) -> io::Result<()> {
        self.counts.add(sample);
        Ok(())
    }

    fn finish(&mut self, context: Context, out: &mut dyn Write) -> io::Result<()> {
        (self.write)(context, &self.counts, out)
    }
}

pub(crate) fn write(context: Context, counts: &StackCounts, out: &mut dyn Write) -> io::Result<()> {
    write_in_order(context, counts, context.metadata.detail.or_inlined(false), Order::Bytes, out)
}

/// Walks the call tree, so that only one line at a time is in memory.
pub(super) fn write_in_order(
    context: Context,
    counts: &StackCounts,
    detail: Detail,
    order: Order,
    out: &mut dyn Write,
) -> io::Result<()> {
    let tree = CallTree::new(context, counts, detail, process_field, |frame, label| {
        let suffix = match frame.kind {
            _ if label.is_inlined => INLINED_SUFFIX,
            FrameKind::Kernel => KERNEL_SUFFIX,
            _ => "",
        };
        Label { name: frame_field(label.name) + suffix, ..Label::default() }
    });

    let mut line = String::new();
    // Text to put at a position of the line, and the node to go on with unless that ends the line.
    let mut pending = vec![(String::new(), 0, Some(CallTree::ROOT))];
    while let Some((text, position, parent)) = pending.pop() {
        line.truncate(position);
        line.push_str(&text);
        let Some(parent) = parent else {
            out.write_all(line.as_bytes())?;
            continue;
        };

        let first = pending.len();
        let mut children = tree.nodes[parent].children.clone();
        children.sort_unstable_by_key(|&child| std::cmp::Reverse(tree.label(child)));
        for child in children {
            let (node, name) = (&tree.nodes[child], &tree.label(child).name);
            if !node.children.is_empty() {
                pending.push((format!("{name};"), line.len(), Some(child)));
            }
            if node.own > 0 {
                pending.push((format!("{name} {}\n", node.own), line.len(), None));
            }
        }
        if let Order::Bytes = order {
            pending[first..].sort_unstable_by(|left, right| right.0.cmp(&left.0));
        }
    }
    Ok(())
}

/// Readers trim a line, and skip it if it starts with `#`.
pub(super) fn process_field(name: String) -> String {
    let mut field = name.replace(';', ":");
    if field.starts_with(|first: char| first == '#' || first.is_whitespace()) {
        escape_at(&mut field, 0);
    }
    field
}

/// Keeps a name from passing for a marker, a kernel frame, an inlined one or a count.
fn frame_field(name: String) -> String {
    let mut field = name.replace(';', ":");
    if field.is_empty() {
        return "[unknown]".to_owned();
    }
    if field.starts_with("[incomplete")
        || field.starts_with(EVENT_MARKER)
        || field == OFF_CPU_MARKER
    {
        escape_at(&mut field, 0);
    }
    if let Some(rest) = field.strip_suffix(KERNEL_SUFFIX).or(field.strip_suffix(INLINED_SUFFIX)) {
        let bracket = rest.len() + 1;
        escape_at(&mut field, bracket);
    }
    // A second number at the end of a line would make it a line of a differential profile.
    let before_number = field.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    if let Some((position, _)) =
        before_number.char_indices().next_back().filter(|(_, last)| last.is_whitespace())
    {
        escape_at(&mut field, position);
    }
    field
}

fn escape_at(field: &mut String, position: usize) {
    let character = field.remove(position);
    let mut escaped = String::new();
    push_escaped(&mut escaped, character.encode_utf8(&mut [0; 4]).as_bytes());
    field.insert_str(position, &escaped);
}
