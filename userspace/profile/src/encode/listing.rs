// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Formats that list each sample with all of its frames.

use std::io::{self, Write};

use crate::{Context, Detail, Encoder, Frame, FrameId, Metadata, Sample, Tables};

/// What sets one such format apart.
pub(crate) trait Style {
    /// The text of a frame.
    type Text;

    fn frame(tables: &Tables, frame: &Frame, detail: Detail) -> io::Result<Self::Text>;

    /// `frames` has those of the sample and those of its waker, each from the innermost on.
    fn sample(
        &self,
        context: Context,
        sample: &Sample,
        frames: [Vec<&Self::Text>; 2],
        out: &mut Vec<u8>,
    ) -> io::Result<()>;
}

/// Makes the text of a frame once for each revision, however many samples have it.
pub(crate) struct Listing<S: Style> {
    style: S,
    /// By frame.
    texts: Vec<Option<S::Text>>,
    revisions_seen: usize,
    /// The frames of the sample in hand, so that its stacks are followed only once.
    ids: Vec<FrameId>,
    /// Gathers a sample's many small writes.
    buffer: Vec<u8>,
}

impl<S: Style> Listing<S> {
    pub(crate) fn new(style: S) -> Self {
        Self { style, texts: Vec::new(), revisions_seen: 0, ids: Vec::new(), buffer: Vec::new() }
    }
}

impl<S: Style> Encoder for Listing<S> {
    fn add(&mut self, context: Context, sample: &Sample, out: &mut dyn Write) -> io::Result<()> {
        let Context { tables, metadata } = context;
        self.texts.resize_with(tables.frames.len(), || None);
        for frame in &tables.revised[self.revisions_seen..] {
            self.texts[frame.0 as usize] = None;
        }
        self.revisions_seen = tables.revised.len();

        self.ids.clear();
        for stack in [sample.kernel, sample.user] {
            self.ids.extend(tables.stacks.frames(stack));
        }
        let own_count = self.ids.len();
        for stack in sample.waker().into_iter().flat_map(|waker| [waker.kernel, waker.user]) {
            self.ids.extend(tables.stacks.frames(stack));
        }
        for &id in &self.ids {
            if let text @ None = &mut self.texts[id.0 as usize] {
                *text = Some(S::frame(tables, tables.frame(id), metadata.detail)?);
            }
        }
        let text = |id: &FrameId| self.texts[id.0 as usize].as_ref().expect("it was just made");
        let (own, of_waker) = self.ids.split_at(own_count);
        let frames = [own, of_waker].map(|ids| ids.iter().map(text).collect());
        self.buffer.clear();
        self.style.sample(context, sample, frames, &mut self.buffer)?;
        out.write_all(&self.buffer)
    }

    fn flush(&mut self, _: &Metadata, _: &mut dyn Write) -> io::Result<bool> {
        Ok(true)
    }

    fn finish(&mut self, _: Context, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}
