// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Folded stacks: `process;caller;callee COUNT`.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::io::{self, Write};

use crate::call_paths::{CallPaths, StackCounts};
use crate::description::EVENT_MARKERS;
use crate::labels::{Label, Labeller, Role, INLINED_SUFFIX, KERNEL_SUFFIX};
use crate::spill::{Record, Sorter};
use crate::text::{push_escaped, resembles_omission};
use crate::wait::WAKER_MARKER;
use crate::{Context, Encoder, FrameKind, Sample, State};

/// Adds up the weight of each stack, for a format that is written at the end.
pub(crate) struct Folded {
    pub(crate) counts: StackCounts,
    pub(crate) write: fn(Context, &StackCounts, &mut dyn Write) -> io::Result<()>,
}

impl Encoder for Folded {
    fn add(&mut self, context: Context, sample: &Sample, _: &mut dyn Write) -> io::Result<()> {
        self.counts.add(context.tables, sample)
    }

    fn finish(&mut self, context: Context, out: &mut dyn Write) -> io::Result<()> {
        (self.write)(context, &self.counts, out)
    }
}

/// The lines are in the order of `LC_ALL=C sort`, which puts `f.cold` between `f` and `f;g`.
pub(crate) fn write(context: Context, counts: &StackCounts, out: &mut dyn Write) -> io::Result<()> {
    let Context { tables, metadata } = context;
    let paths = paths(context, counts, &Labeller::new(tables, metadata.detail.or_inlined(false)));
    if metadata.arrangement.order.is_some() {
        return write_heaviest_first(&paths, out);
    }
    // A count can put its line after later ones, as `f 3` follows `f 2nd;g 1`.
    let mut held = BinaryHeap::<Reverse<String>>::new();
    for line in sorted(&paths, ';', " ")? {
        let (stem, weight) = line?;
        while let Some(line) = held.peek_mut().filter(|line| line.0 <= stem) {
            out.write_all(PeekMut::pop(line).0.as_bytes())?;
        }
        held.push(Reverse(stem + &format!("{weight}\n")));
    }
    held.into_sorted_vec().iter().rev().try_for_each(|line| out.write_all(line.0.as_bytes()))
}

fn write_heaviest_first(paths: &CallPaths, out: &mut dyn Write) -> io::Result<()> {
    let mut by_weight = Sorter::new(&paths.counts.scratch);
    for (rank, line) in (0..).zip(sorted(paths, ';', " ")?) {
        let (stem, weight) = line?;
        by_weight.push(Record::of([u64::MAX - weight, rank]).with_bytes(stem.as_bytes()))?;
    }
    by_weight.sorted()?.into_records().try_for_each(|line| {
        let mut line = line?;
        let [lightness, _] = line.numbers();
        writeln!(out, "{}{}", line.text(), u64::MAX - lightness)
    })
}

/// Paths whose labels are fit to be fields of a line.
pub(crate) fn paths<'a>(
    context: Context<'a>,
    counts: &'a StackCounts,
    labeller: &Labeller,
) -> CallPaths<'a> {
    CallPaths::new(context, counts, labeller, process_field, |frame, label| {
        // Without a place, which only a forged recording gives it, a mark's text is all our own.
        if label.role == Role::Omission && frame.place.is_none() {
            return label;
        }
        let suffix = match frame.kind {
            _ if label.is_inlined => INLINED_SUFFIX,
            FrameKind::Kernel => KERNEL_SUFFIX,
            _ => "",
        };
        Label { name: frame_field(label.name) + suffix, role: label.role, ..Label::default() }
    })
}

/// Each distinct path that has any weight, as text, and that weight.
pub(crate) fn sorted(
    paths: &CallPaths,
    separator: char,
    end: &str,
) -> io::Result<impl Iterator<Item = io::Result<(String, u64)>>> {
    // No name has the separator, so texts sort as their fields do. A field's rank takes less room.
    let (mut fields, mut ranks) = (Vec::<String>::new(), vec![[0; 2]; paths.labels.len()]);
    let mut unsorted = Vec::new();
    for (index, label) in paths.labels.iter().enumerate() {
        unsorted.push((format!("{}{separator}", label.name), index, false));
        unsorted.push((label.name.clone() + end, index, true));
    }
    unsorted.sort_unstable();
    for (field, label, is_last) in unsorted {
        if fields.last() != Some(&field) {
            fields.push(field);
        }
        ranks[label][usize::from(is_last)] = fields.len() - 1;
    }

    let mut sorter = Sorter::new(&paths.counts.scratch);
    for path in paths.iter() {
        let (path, weight) = path?;
        let rank = |depth: usize| ranks[path[depth]][usize::from(depth + 1 == path.len())];
        if weight > 0 {
            sorter.push(Record::of([]).with_list((0..path.len()).map(rank)).with([weight]))?;
        }
    }
    let read = |mut record: Record| (record.list(), record.number());
    let mut lines = sorter.sorted()?.into_records().map(move |line| line.map(read)).peekable();
    Ok(std::iter::from_fn(move || {
        Some(lines.next()?.map(|(path, mut weight)| {
            let is_equal = |line: &io::Result<_>| matches!(line, Ok((next, _)) if *next == path);
            while let Some(Ok((_, more))) = lines.next_if(is_equal) {
                weight += more;
            }
            (path.iter().map(|&rank| &*fields[rank]).collect(), weight)
        }))
    }))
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
        || EVENT_MARKERS.iter().chain([&WAKER_MARKER]).any(|marker| field.starts_with(marker))
        || field.starts_with('[') && State::ALL.iter().any(|state| state.marker() == field)
        || resembles_omission(&field)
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
