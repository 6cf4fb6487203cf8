// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One JSON object for each sample.

use std::io::{self, Write};

use super::frame_texts::FrameTexts;
use crate::{json, Description, Sample, Tables};

#[derive(Default)]
pub(super) struct JsonLines {
    frames: FrameTexts,
}

impl JsonLines {
    pub(super) fn sample(
        &mut self,
        tables: &Tables,
        description: &Description,
        sample: &Sample,
        out: &mut impl Write,
    ) -> io::Result<()> {
        write!(out, r#"{{{},"frames":["#, json::sample_fields(tables, description, sample))?;
        let frames = self.frames.of(tables, sample, |frame| json::frame(tables, frame));
        for (position, frame) in frames.enumerate() {
            if position > 0 {
                out.write_all(b",")?;
            }
            out.write_all(frame.as_bytes())?;
        }
        out.write_all(b"]}\n")
    }
}
