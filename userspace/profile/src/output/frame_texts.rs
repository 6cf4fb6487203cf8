// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The text of each frame, for formats that repeat it in every sample.

use crate::{Frame, Sample, Tables};

#[derive(Default)]
pub(super) struct FrameTexts {
    /// By frame. Empty until it is needed.
    texts: Vec<String>,
    revisions_seen: usize,
}

impl FrameTexts {
    /// Those of a sample, innermost first. `text` is called once for each frame and revision.
    pub(super) fn of<'a>(
        &'a mut self,
        tables: &'a Tables,
        sample: &Sample,
        text: impl Fn(&Frame) -> String,
    ) -> impl Iterator<Item = &'a str> {
        self.texts.resize(tables.frames.len(), String::new());
        for frame in &tables.revised[self.revisions_seen..] {
            self.texts[frame.0 as usize].clear();
        }
        self.revisions_seen = tables.revised.len();

        let frames = || tables.frame_ids(sample.kernel).chain(tables.frame_ids(sample.user));
        for frame in frames() {
            let known = &mut self.texts[frame.0 as usize];
            if known.is_empty() {
                *known = text(tables.frame(frame));
            }
        }
        frames().map(|frame| self.texts[frame.0 as usize].as_str())
    }
}
