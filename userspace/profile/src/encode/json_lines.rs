// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One JSON object for each sample.

use std::io;

use serde_json::value::RawValue;

use super::listing::Style;
use crate::{json, Context, Detail, Frame, Sample, Tables};

pub(crate) struct JsonLines;

impl Style for JsonLines {
    type Text = Box<RawValue>;

    fn frame(tables: &Tables, frame: &Frame, _: Detail) -> io::Result<Self::Text> {
        json::rendered(&json::Frame::new(tables, frame))
    }

    fn sample(
        &self,
        context: Context,
        sample: &Sample,
        [frames, of_waker]: [Vec<&Self::Text>; 2],
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let Context { tables, metadata } = context;
        let object = json::Sample::new(tables, &metadata.description, sample, frames);
        json::write_line(&object.with_waker(tables, sample, of_waker), out)
    }
}
