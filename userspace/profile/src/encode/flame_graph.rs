// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The flame graph.

use std::io::{self, Write};

use inferno::flamegraph::color::{MultiPalette, Palette};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::folded::{self, Order};
use crate::call_tree::StackCounts;
use crate::text::printable;
use crate::{Context, Quantity};

/// inferno fails without samples.
const NO_SAMPLES: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="60">
<rect width="100%" height="100%" fill="white"/>
<text x="50%" y="35" text-anchor="middle" font-family="monospace" font-size="17">No samples</text>
</svg>
"#;

pub(crate) fn write(context: Context, counts: &StackCounts, out: &mut dyn Write) -> io::Result<()> {
    let (description, detail) = (&context.metadata.description, context.metadata.detail);
    let mut lines = Vec::new();
    folded::write_in_order(context, counts, detail, Order::Frames, &mut lines)?;
    if lines.is_empty() {
        return out.write_all(NO_SAMPLES.as_bytes());
    }

    let mut options = Options::default();
    let name = printable(description.name.as_bytes());
    let unit = match description.quantity {
        Quantity::Samples | Quantity::CpuTime => None,
        Quantity::OffCpuTime | Quantity::WallTime => Some("ns"),
        Quantity::Events => Some(&*name),
        Quantity::Hits => Some("hits"),
    };
    if let Some(unit) = unit {
        options.title = format!("Flame Graph: {name}");
        options.count_name = unit.to_owned();
    }
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    // This palette tells kernel, inlined, C++ and other frames apart.
    options.colors = Palette::Multi(MultiPalette::Java);
    // inferno's own sorting can draw one function as two boxes. For a chart it only reverses.
    options.flame_chart = true;
    flamegraph::from_lines(&mut options, String::from_utf8_lossy(&lines).lines().rev(), out)
}
