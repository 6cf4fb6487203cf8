// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The change of each stack: differential folded stacks, and their flame graph.

use std::cmp::Ordering;
use std::io::{self, Write};

use super::Diff;
use crate::encode::flame_graph::{self, Line, SEPARATOR};
use crate::encode::folded;

impl Diff<'_> {
    /// Writes `STACK BEFORE AFTER` for each stack, as the tools for flame graphs read it.
    pub fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        self.lines()?.try_for_each(|line| writeln!(out, "{}", line?.differential_text()))
    }

    /// Draws the second profile, with each box coloured by the change of its own weight.
    pub fn write_flame_graph(&self, out: &mut dyn Write) -> io::Result<()> {
        let after = &self.sides[1];
        let description = &after.context.metadata.description;
        let mut options = flame_graph::options(description);
        options.title = format!("Differential {}", options.title);
        let legend = format!("red grew, blue shrank; {}", self.scale_note());
        let notes = Vec::from_iter([legend].into_iter().chain(options.subtitle.take()));
        options.subtitle = Some(notes.join("; "));
        flame_graph::draw(self.lines()?, after.counts.total, Line::differential_text, options, out)
    }

    /// Joins the sorted stacks of both sides, so that neither is held in memory.
    fn lines(&self) -> io::Result<impl Iterator<Item = io::Result<Line>>> {
        let [before, after] = self.paths(folded::paths);
        let mut before = folded::sorted(&before, SEPARATOR, "")?.peekable();
        let mut after = folded::sorted(&after, SEPARATOR, "")?.peekable();
        let mut scaled = Rounding { factor: self.scaling.factor, sum: 0 };
        let mut next = move || {
            let order = match (before.peek(), after.peek()) {
                (Some(Ok((first, _))), Some(Ok((second, _)))) => first.cmp(second),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                _ => Ordering::Equal,
            };
            let old = before.next_if(|_| order.is_le()).transpose()?;
            let new = after.next_if(|_| order.is_ge()).transpose()?;
            let [old_weight, weight] =
                [&old, &new].map(|line| line.as_ref().map_or(0, |line| line.1));
            let change = weight as i64 - scaled.next(old_weight);
            Ok(new.or(old).map(|(stack, _)| Line { stack, weight, change }))
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }
}

/// Scales weights to whole numbers. Each carries its remainder to the next, since many small stacks
/// would otherwise all be rounded the same way.
struct Rounding {
    factor: f64,
    /// Of the weights so far, before scaling.
    sum: u64,
}

impl Rounding {
    fn next(&mut self, weight: u64) -> i64 {
        let earlier = self.sum;
        self.sum += weight;
        let scaled = |sum: u64| (sum as f64 * self.factor).round() as i64;
        scaled(self.sum) - scaled(earlier)
    }
}
