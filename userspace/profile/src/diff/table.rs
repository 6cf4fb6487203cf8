// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions that changed most, for a terminal.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::scale::nanoseconds_per_weight;
use super::Diff;
use crate::call_paths::CallPaths;
use crate::labels::{Label, INLINED_NOTE, KERNEL_SUFFIX};
use crate::overview::{shorten, NAME_WIDTH};
use crate::sums::sum_by_label;
use crate::text::seconds;
use crate::{FrameKind, Grouping};

const MILLISECOND: f64 = 1e6;
const COLUMNS: [&str; 3] = ["before", "after", "change"];

/// Amounts in the table's unit, each before and after.
#[derive(Clone, Copy, Default)]
struct Row {
    own: [f64; 2],
    total: [f64; 2],
}

impl Row {
    /// The sizes of its two changes, in the tenths that the table shows.
    fn changes(&self) -> [u64; 2] {
        [self.own, self.total].map(|[before, after]| tenths(after - before).unsigned_abs())
    }

    fn cells(&self) -> Vec<String> {
        let cells = |[before, after]: [f64; 2]| {
            let change = match tenths(after - before) {
                0 => "0.0".to_owned(),
                change => format!("{:+.1}", change as f64 / 10.0),
            };
            [format!("{before:.1}"), format!("{after:.1}"), change]
        };
        [cells(self.own), cells(self.total)].concat()
    }
}

fn tenths(amount: f64) -> i64 {
    (amount * 10.0).round() as i64
}

impl Diff<'_> {
    /// Prints the whole, and up to `most` rows with the largest change first.
    pub fn write_table(&self, most: usize, out: &mut impl Write) -> io::Result<()> {
        let metadata = self.sides[1].context.metadata;
        let (description, arrangement) = (&metadata.description, metadata.arrangement);
        for (title, side) in COLUMNS.iter().zip(&self.sides) {
            let duration = side.duration.map(|time| format!(", {} recorded", seconds(time)));
            writeln!(out, "{title}: {}{}", side.name, duration.unwrap_or_default())?;
        }
        for note in description.query_note().into_iter().chain([self.scale_note()]) {
            writeln!(out, "{note}")?;
        }

        let (unit, per_weight) = match nanoseconds_per_weight(description) {
            Some(nanoseconds) => ("ms", nanoseconds / MILLISECOND),
            None => (description.quantity.whole(), 1.0),
        };
        let factors = [self.scaling.factor * per_weight, per_weight];
        let whole = [0, 1].map(|index| self.sides[index].counts.total as f64 * factors[index]);
        let mut rows = Vec::from_iter(self.rows(factors)?);
        rows.sort_by_key(|(_, row)| {
            let [own, total] = row.changes();
            std::cmp::Reverse(arrangement.order.unwrap_or_default().key(own, total))
        });
        rows.truncate(most);
        rows.insert(0, ("[all]".to_owned(), Row { own: whole, total: whole }));

        let cells = Vec::from_iter(rows.iter().map(|(_, row)| row.cells()));
        let widest = cells.iter().flatten().map(String::len).max().unwrap_or(0);
        let width = widest.max(COLUMNS[0].len()) + 2;
        let line = |cells: &[String]| {
            String::from_iter(cells.iter().map(|cell| format!("{cell:>width$}")))
        };
        let [own, total] =
            [arrangement.own_title(), "total"].map(|sum| format!("{sum}, in {unit}"));
        writeln!(out, "\n{own:>half$}{total:>half$}", half = COLUMNS.len() * width)?;
        let subject = arrangement.grouping.map_or(arrangement.function_title(), Grouping::name);
        writeln!(out, "{}  {subject}", line(&COLUMNS.map(String::from)).repeat(2))?;
        for ((name, _), cells) in rows.iter().zip(&cells) {
            writeln!(out, "{}  {}", line(cells), shorten(name, NAME_WIDTH))?;
        }
        Ok(())
    }

    /// By name. `factors` turn each side's weights into amounts.
    fn rows(&self, factors: [f64; 2]) -> io::Result<BTreeMap<String, Row>> {
        let arrangement = self.sides[1].context.metadata.arrangement;
        let both = self.paths(|context, counts, labeller| {
            CallPaths::new(context, counts, labeller, std::convert::identity, |frame, label| {
                let mark = match frame.kind {
                    _ if label.is_inlined => INLINED_NOTE,
                    FrameKind::Kernel if arrangement.grouping != Some(Grouping::Object) => {
                        KERNEL_SUFFIX
                    }
                    _ => "",
                };
                Label { name: label.name + mark, object: Some(String::new()), ..Label::default() }
            })
        });
        let mut rows = BTreeMap::<String, Row>::new();
        for (index, mut paths) in both.into_iter().enumerate() {
            // Time off the CPU belongs to the function that waited, and not to a marker.
            (paths.marks_waits, paths.is_inverted) = (false, arrangement.shows_callers);
            let sums = sum_by_label(&paths)?;
            let mut set = |label: usize, own: u64| {
                let row = rows.entry(paths.labels[label].name.clone()).or_default();
                row.own[index] = own as f64 * factors[index];
                row.total[index] = sums[label].total as f64 * factors[index];
            };
            if arrangement.grouping == Some(Grouping::Thread) {
                paths.processes().for_each(|label| set(label, sums[label].total));
            } else {
                let listed =
                    (0..sums.len()).filter(|&label| sums[label].is_row(&paths.labels[label]));
                listed.for_each(|label| set(label, sums[label].own));
            }
        }
        Ok(rows)
    }
}
