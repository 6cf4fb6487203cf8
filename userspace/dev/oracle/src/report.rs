// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a check has found.

use std::collections::BTreeMap;
use std::fmt;

const MISTAKES_SHOWN: usize = 8;

/// An answer with a frame that is not true, or one that claims to be complete and is not.
#[derive(Clone, Debug)]
pub struct Mistake {
    /// The true frames, innermost first.
    pub expected: Vec<String>,
    /// The unwinder's, and its reason for stopping.
    pub found: Vec<String>,
}

/// The verdicts on an unwinder's answers. Each instruction is complete, incomplete or wrong.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The instructions at which the unwinder was asked.
    pub instructions: u64,
    /// The answers that were complete and true.
    pub complete: u64,
    /// Of those, the ones that showed where a longjmp or the like was about to arrive.
    pub in_transit: u64,
    /// The answers that gave a reason for stopping, by that reason.
    pub incomplete: BTreeMap<String, u64>,
    /// The instructions that those were at, with their reason, and how often.
    pub incomplete_at: BTreeMap<String, u64>,
    /// The answers that the core's walk left to the hand-off.
    pub handed_off: u64,
    /// The answers that were a [`Mistake`].
    pub wrong: u64,
    /// The first of those at each instruction.
    pub mistakes: BTreeMap<String, Mistake>,
}

impl Report {
    /// Adds the verdicts of `other`.
    pub fn add(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.complete += other.complete;
        self.in_transit += other.in_transit;
        self.handed_off += other.handed_off;
        self.wrong += other.wrong;
        self.mistakes.extend(other.mistakes);
        let sums = [
            (&mut self.incomplete, other.incomplete),
            (&mut self.incomplete_at, other.incomplete_at),
        ];
        for (sum, counts) in sums {
            counts.into_iter().for_each(|(key, count)| *sum.entry(key).or_default() += count);
        }
    }

    /// Counts an answer whose `last` frame is true, and that stopped there for `reason`.
    pub(crate) fn add_incomplete(&mut self, last: &str, reason: String) {
        *self.incomplete_at.entry(format!("{last}: {reason}")).or_default() += 1;
        *self.incomplete.entry(reason).or_default() += 1;
    }

    /// How many answers gave a reason for stopping.
    pub fn incomplete_count(&self) -> u64 {
        self.incomplete.values().sum()
    }
}

/// One line of counts, then the first mistakes. The alternate form adds where stacks were incomplete.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} instructions, {} complete", self.instructions, self.complete)?;
        if self.in_transit != 0 {
            write!(f, " ({} in transit)", self.in_transit)?;
        }
        write!(f, ", {} incomplete", self.incomplete_count())?;
        if !self.incomplete.is_empty() {
            let reasons =
                self.incomplete.iter().map(|(reason, count)| format!("{reason}: {count}"));
            write!(f, " ({})", reasons.collect::<Vec<_>>().join(", "))?;
        }
        write!(f, ", {} handed off, {} wrong", self.handed_off, self.wrong)?;
        for (place, Mistake { expected, found }) in self.mistakes.iter().take(MISTAKES_SHOWN) {
            write!(f, "\n  wrong at {place}")?;
            write!(f, "\n    truth:  {}\n    answer: {}", expected.join(" "), found.join(" "))?;
        }
        if f.alternate() {
            for (place, count) in &self.incomplete_at {
                write!(f, "\n  {count} incomplete at {place}")?;
            }
        }
        Ok(())
    }
}
