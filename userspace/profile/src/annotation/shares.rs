// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The weight of a function's samples, by line and by instruction.

use std::collections::BTreeMap;

use crate::text::percent;

/// The headings of the columns that [`Share::columns`] fills.
pub(super) const HEADINGS: &str = "  self   total";

#[derive(Clone, Copy, Default)]
pub(super) struct Share {
    /// The weight of the samples that were taken there.
    pub(super) own: u64,
    /// The weight of those that have it anywhere on their stack, however often.
    pub(super) total: u64,
    last_stack: Option<usize>,
}

impl Share {
    /// The stack with this number passes through it. Its frames must come innermost first.
    pub(super) fn visit(&mut self, stack: usize, weight: u64, is_innermost: bool) {
        if self.last_stack.replace(stack) != Some(stack) {
            self.total = self.total.saturating_add(weight);
            self.own = self.own.saturating_add(if is_innermost { weight } else { 0 });
        }
    }

    /// Its shares of `whole`. No weight is a blank, so that the rest stands out.
    pub(super) fn columns(self, whole: u64) -> String {
        let [own, total] = [self.own, self.total].map(|weight| {
            if weight == 0 {
                String::new()
            } else {
                percent(weight, whole)
            }
        });
        format!("{own:>6}  {total:>6}")
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SourceLine {
    pub(super) file: Vec<u8>,
    pub(super) number: u32,
}

impl SourceLine {
    /// `None` unless both the file and the line are known.
    pub(super) fn new(file: Option<&[u8]>, number: u32) -> Option<Self> {
        Some(Self { file: file.filter(|_| number != 0)?.to_vec(), number })
    }
}

#[derive(Default)]
pub(super) struct Shares {
    pub(super) function: Share,
    /// `None` has the samples whose line is not known.
    pub(super) lines: BTreeMap<Option<SourceLine>, Share>,
    /// By the offset that frames have.
    pub(super) instructions: BTreeMap<u64, Share>,
}
