// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How many samples have interpreted frames, and how many a mark.

use std::cmp::Reverse;

use crate::{text, FrameKind, StackId, Tables};

struct Count {
    kind: FrameKind,
    samples: u64,
    /// The number of the last sample that was counted, so that each counts once.
    latest: u64,
}

#[derive(Default)]
pub(crate) struct InterpretedCounts {
    /// So many of the tables' first frames are known not to come from an interpreter.
    native_frames: usize,
    stacks_walked: u64,
    counts: Vec<Count>,
}

impl InterpretedCounts {
    /// The stacks of a profile without interpreted frames are not walked.
    #[inline]
    pub(crate) fn add(&mut self, tables: &Tables, user: StackId) {
        while let Some(frame) = tables.frames.get(self.native_frames) {
            if frame.kind.is_from_interpreter() {
                return self.walk(tables, user);
            }
            self.native_frames += 1;
        }
    }

    #[inline(never)]
    fn walk(&mut self, tables: &Tables, user: StackId) {
        self.stacks_walked += 1;
        let latest = self.stacks_walked;
        let kinds = tables.stack(user).map(|frame| frame.kind);
        for kind in kinds.filter(|kind| kind.is_from_interpreter()) {
            match self.counts.iter_mut().find(|count| count.kind == kind) {
                Some(count) if count.latest == latest => {}
                Some(count) => (count.samples, count.latest) = (count.samples + 1, latest),
                None => self.counts.push(Count { kind, samples: 1, latest }),
            }
        }
    }

    pub(crate) fn forget_tables(&mut self) {
        self.native_frames = 0;
    }

    /// The languages and then the marks, each with the commonest first.
    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        let mut rows = Vec::from_iter(self.counts.iter().filter_map(|count| {
            let (is_mark, what) = match count.kind {
                FrameKind::Interpreted(language) => {
                    (false, format!("{} frames", text::language_name(language)))
                }
                FrameKind::Omission(language, reason) => (true, text::omission(language, reason)),
                _ => return None,
            };
            Some((is_mark, Reverse(count.samples), what))
        }));
        rows.sort();
        rows.into_iter().map(|(_, Reverse(samples), what)| format!("{samples} with {what}"))
    }
}
