// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What changed from one profile to another.
//!
//! Two builds of a program often have different file names. So functions are matched by name alone,
//! and the names of threads count only if the comparison is grouped by them.

mod scale;
mod stacks;
mod table;

pub use scale::{Incomparable, Scale};

use crate::call_paths::{CallPaths, StackCounts};
use crate::labels::Labeller;
use crate::{Context, Grouping};
use scale::Scaling;

/// The root of every stack, unless threads are kept apart.
const ALL_THREADS: &str = "[all threads]";

/// One of the two profiles.
pub struct Side<'a> {
    /// What to call it. It is safe to print.
    pub name: String,
    /// Its samples.
    pub counts: &'a StackCounts,
    /// What they refer to. Both sides have the same detail and arrangement.
    pub context: Context<'a>,
    /// For how many nanoseconds it was recorded, if that is known.
    pub duration: Option<u64>,
}

/// A comparison, in which the first profile is scaled to the second.
pub struct Diff<'a> {
    /// Before, and after.
    sides: [Side<'a>; 2],
    scaling: Scaling,
}

impl<'a> Diff<'a> {
    /// Without a `scale`, it goes by duration if both sides know theirs, and else by total.
    pub fn new(sides: [Side<'a>; 2], scale: Option<Scale>) -> Result<Self, Incomparable> {
        Ok(Self { scaling: Scaling::new(&sides, scale)?, sides })
    }

    /// The paths of both sides, which `make` gives labels that agree.
    fn paths(
        &self,
        make: impl Fn(Context<'a>, &'a StackCounts, &Labeller) -> CallPaths<'a>,
    ) -> [CallPaths<'a>; 2] {
        let metadata = self.sides[1].context.metadata;
        let tables = self.sides.each_ref().map(|side| side.context.tables);
        let labellers = Labeller::agreeing(tables, metadata.detail);
        let mut both = [0, 1].map(|index| {
            make(self.sides[index].context, self.sides[index].counts, &labellers[index])
        });
        let marks_waits = both.iter().any(|paths| paths.marks_waits);
        for paths in &mut both {
            paths.marks_waits = marks_waits;
            if metadata.arrangement.grouping != Some(Grouping::Thread) {
                paths.rename_processes_if(|_| true, ALL_THREADS);
            }
        }
        both
    }

    /// The line that says how the first side was scaled.
    fn scale_note(&self) -> String {
        let [before, after] = self.sides.each_ref().map(|side| &side.name);
        match self.scaling.scale {
            Scale::None => format!("{before} against {after}, not scaled"),
            scale => {
                let (ratio, measure) = (self.scaling.ratio, scale.name());
                format!("{before} is scaled by {ratio:.3}, to the {measure} of {after}")
            }
        }
    }
}
