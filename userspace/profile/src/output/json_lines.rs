// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One JSON object for each sample.

use std::io::{self, Write};

use crate::{json, Sample, Tables};

#[derive(Default)]
pub(super) struct JsonLines {
    /// The text of each frame of the tables, made once.
    frames: Vec<String>,
}

impl JsonLines {
    pub(super) fn sample(
        &mut self,
        tables: &Tables,
        sample: &Sample,
        members: &str,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let new = &tables.frames[self.frames.len()..];
        self.frames.extend(new.iter().map(|frame| json::frame(tables, frame)));

        write!(out, r#"{{{members}{},"frames":["#, json::sample_fields(tables, sample))?;
        let frames = tables.frame_ids(sample.kernel).chain(tables.frame_ids(sample.user));
        for (position, frame) in frames.enumerate() {
            if position > 0 {
                out.write_all(b",")?;
            }
            out.write_all(self.frames[frame.0 as usize].as_bytes())?;
        }
        out.write_all(b"]}\n")
    }
}
