// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The flame graph.

use std::hash::BuildHasher;
use std::io::{self, Write};

use inferno::flamegraph::color::{Color, MultiPalette, Palette, PaletteMap};
use inferno::flamegraph::{self, Options, TextTruncateDirection};
use rustc_hash::FxBuildHasher;

use super::folded;
use crate::call_paths::{CallPaths, StackCounts};
use crate::labels::{Labeller, Role};
use crate::text::printable;
use crate::{Context, Description, EventId, Metadata, Quantity};

/// It sorts before all that a name can have, so the stacks through one frame are adjacent.
pub(crate) const SEPARATOR: char = '\0';
/// inferno draws a box that has one part in 10,000 of the weight.
const NARROW_PARTS: u64 = 10_001;

/// inferno fails without samples.
const NO_SAMPLES: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="60">
<rect width="100%" height="100%" fill="white"/>
<text x="50%" y="35" text-anchor="middle" font-family="monospace" font-size="17">No samples</text>
</svg>
"#;

/// A stack, with [`SEPARATOR`] between its frames.
#[derive(Clone, Default)]
pub(crate) struct Line {
    pub(crate) stack: String,
    pub(crate) weight: u64,
    /// How much more weight it has than in the profile that it is compared with.
    pub(crate) change: i64,
}

impl Line {
    fn text(self) -> String {
        format!("{} {}", self.stack.replace(SEPARATOR, ";"), self.weight)
    }

    pub(crate) fn differential_text(self) -> String {
        let before = i128::from(self.weight) - i128::from(self.change);
        format!("{} {before} {}", self.stack.replace(SEPARATOR, ";"), self.weight)
    }
}

pub(crate) fn write(context: Context, counts: &StackCounts, out: &mut dyn Write) -> io::Result<()> {
    let Metadata { description, detail, .. } = context.metadata;
    let mut paths = folded::paths(context, counts, &Labeller::new(context.tables, *detail));
    let mut options = options(description);
    // Widths of different units would mean nothing side by side.
    if let Some(&event) =
        counts.event_totals.keys().next().filter(|_| description.has_separate_events())
    {
        paths.keep_only(event);
        options = options_of_event(description, event, counts.event_totals.len() > 1);
    }
    let lines = folded::sorted(&paths, SEPARATOR, "")?
        .map(|line| line.map(|(stack, weight)| Line { stack, weight, change: 0 }));
    let mut colours = interpreted_colours(&paths);
    options.palette_map = Some(&mut colours);
    draw(lines, paths.total(), Line::text, options, out)
}

/// Draws sorted lines, whose weights add up to `total`. inferno reads them as `text` spells them.
pub(crate) fn draw(
    sorted: impl Iterator<Item = io::Result<Line>>,
    total: u64,
    text: fn(Line) -> String,
    mut options: Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    if total == 0 {
        return out.write_all(NO_SAMPLES.as_bytes());
    }
    let lines = without_narrow_frames(sorted, (total / NARROW_PARTS).max(1))?;
    let lines = Vec::from_iter(lines.into_iter().map(text));
    flamegraph::from_lines(&mut options, lines.iter().rev().map(String::as_str), out)
}

fn options_of_event<'a>(
    description: &Description,
    event: EventId,
    has_others: bool,
) -> Options<'a> {
    let name = description.event_name(event).to_owned();
    let mut options = options(&Description { name, events: Vec::new(), ..description.clone() });
    if has_others {
        let notes =
            options.subtitle.into_iter().chain(["report --event picks another event".to_owned()]);
        options.subtitle = Some(Vec::from_iter(notes).join("; "));
    }
    options
}

pub(crate) fn options<'a>(description: &Description) -> Options<'a> {
    let mut options = Options::default();
    options.title = title(description);
    options.subtitle = description.query_note();
    let name = printable(description.name.as_bytes());
    let unit = match description.quantity {
        Quantity::Samples | Quantity::CpuTime => None,
        Quantity::OffCpuTime | Quantity::WallTime | Quantity::Latency => Some("ns"),
        Quantity::Bytes => Some("bytes"),
        Quantity::Events | Quantity::Argument => Some(&*name),
        Quantity::Hits => Some("hits"),
    };
    if let Some(unit) = unit {
        options.count_name = unit.to_owned();
    }
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    // This palette tells kernel, inlined, C++ and other frames apart.
    options.colors = Palette::Multi(MultiPalette::Java);
    // inferno's own sorting can draw one function as two boxes. For a chart it only reverses.
    options.flame_chart = true;
    options
}

/// `Flame Graph: cpu-clock of python3 app.py`, or as much of that as is known.
fn title(description: &Description) -> String {
    let Description { name, events, target, .. } = description;
    let event = match &events[..] {
        [] if *name == Description::default().name && target.is_empty() => {
            return "Flame Graph".to_owned()
        }
        [] => name.clone(),
        [only] => format!("{name} {only}"),
        [first, others @ ..] => format!("{name} {first} and {} more", others.len()),
    };
    let of = if target.is_empty() { "" } else { " of " };
    printable(format!("Flame Graph: {event}{of}{target}").as_bytes())
}

/// Violet for calls and grey for marks, neither of which the palette has.
fn interpreted_colours(paths: &CallPaths) -> PaletteMap {
    let mut colours = PaletteMap::default();
    for label in &paths.labels {
        // Neighbours differ in shade, since boxes have no border.
        let shade = (FxBuildHasher.hash_one(&label.name) % 48) as u8;
        let colour = match label.role {
            Role::Interpreted => Color::new(160 + shade, 135 + shade, 250),
            Role::Omission => Color::new(190, 190, 190),
            Role::Other => continue,
        };
        colours.insert(&label.name, colour);
    }
    colours
}

/// Cuts sorted stacks at the first frame that has less than `least` in all. inferno would not draw
/// it, but would hold it in memory. The weight stays in its place, so the other boxes do too.
fn without_narrow_frames(
    sorted: impl Iterator<Item = io::Result<Line>>,
    least: u64,
) -> io::Result<Vec<Line>> {
    let (mut kept, mut passed) = (Vec::<Line>::new(), 0);
    // For each frame of the previous stack: the stacks and the weight before its box.
    let (mut previous, mut boxes) = (String::new(), Vec::<(usize, u64)>::new());
    for line in sorted.chain([Ok(Line::default())]) {
        let line = line?;
        let Line { stack, weight, change } = &line;
        let pairs = std::iter::zip(previous.split(SEPARATOR), stack.split(SEPARATOR));
        let shared = pairs.take_while(|(earlier, frame)| earlier == frame).count();
        // The name of a process cannot end a line, as it may end in a number.
        let mut ended = boxes.iter().enumerate().skip(shared.max(2));
        if let Some((depth, &(first, start))) = ended.find(|(_, (_, start))| passed - start < least)
        {
            let length: usize =
                previous.split(SEPARATOR).take(depth).map(|frame| frame.len() + 1).sum();
            let callers = &previous[..length - 1];
            kept.truncate(first);
            match kept.last_mut() {
                Some(last) if last.stack == callers => last.weight += passed - start,
                _ => {
                    kept.push(Line { stack: callers.to_owned(), weight: passed - start, change: 0 })
                }
            }
        }
        boxes.truncate(shared);
        boxes.resize(stack.split(SEPARATOR).count(), (kept.len(), passed));
        if *weight > 0 || *change != 0 {
            kept.push(line.clone());
        }
        (previous, passed) = (line.stack, passed + line.weight);
    }
    Ok(kept)
}
