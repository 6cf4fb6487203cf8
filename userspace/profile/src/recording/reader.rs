// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reading a recording.

use std::io::Read;

use super::archive::Archive;
use super::content::{Content, Fields, Placement};
use super::records::{Next, Records};
use super::{kind, Error, FIRST_WITH_BLOCKS};
use crate::{Metadata, Sample, Scratch, Tables};

/// Gives the samples of a recording one by one, keeping only the tables in memory.
///
/// Later records may revise the frames of earlier samples, so the tables are best used at the end.
/// What is damaged is skipped, and shows in [`Metadata::flaws`].
pub struct Reader<R> {
    records: Records<R>,
    content: Content,
    is_over: bool,
    is_followed: bool,
}

impl<R: Read> Reader<R> {
    /// Checks the header.
    pub fn new(input: R) -> Result<Self, Error> {
        let records = Records::open(input)?;
        let content = Content::of_version(records.version);
        Ok(Self { records, content, is_over: false, is_followed: false })
    }

    /// Bounds the memory of stacks, by keeping them in `scratch`. The stacks of a sample then last
    /// only until the next is asked for. It must come before the first sample.
    pub fn with_scratch(mut self, scratch: &Scratch) -> Self {
        self.content.archive = Some(Archive::new(scratch));
        self
    }

    /// Starts again, with the same file as `input`. Frames keep the revisions that have been read, so
    /// the samples that were given before come with their final names.
    pub fn rewind(&mut self, input: R) -> Result<(), Error> {
        self.records = Records::open(input)?;
        self.content.rewind();
        (self.is_over, self.is_followed) = (false, false);
        Ok(())
    }

    /// The next sample, or `None` after the last whole one.
    pub fn next_sample(&mut self) -> Result<Option<Sample>, Error> {
        let has_blocks = self.records.version >= FIRST_WITH_BLOCKS;
        while !self.is_over {
            let content = &mut self.content;
            content.limit_stacks();
            let (kind, body) = match self.records.next()? {
                Next::Record(kind, body) => (kind, body),
                Next::Damage => {
                    content.metadata.flaws.is_damaged = true;
                    continue;
                }
                Next::End => {
                    (content.metadata.flaws.is_cut, self.is_over) = (true, true);
                    break;
                }
            };
            let fields = Fields(body);
            let understood = match kind {
                kind::SAMPLE => match content.sample(fields) {
                    Some(sample) => return Ok(Some(sample)),
                    None => None,
                },
                kind::POSITION if has_blocks => match content.position(fields) {
                    Some(Placement::Here) => Some(()),
                    Some(Placement::OtherRecording) => {
                        self.is_followed = true;
                        None
                    }
                    Some(Placement::NewRecording) => {
                        content.metadata.flaws.is_cut = true;
                        (self.is_over, self.is_followed) = (true, true);
                        break;
                    }
                    None => None,
                },
                kind::END => {
                    content.end(fields);
                    self.is_over = true;
                    self.is_followed |= self.records.has_more_bytes()?;
                    Some(())
                }
                kind::NAME => {
                    content.name(body);
                    Some(())
                }
                kind::DESCRIPTION | kind::EVENT if content.is_described => Some(()),
                kind::DESCRIPTION | kind::EVENT if content.has_samples => None,
                kind::DESCRIPTION => content.description(fields),
                kind::EVENT => content.event(fields),
                kind::LAYOUT => content.layout(fields),
                kind::PLACE => content.place(fields),
                kind::REVISION => content.revision(fields),
                kind::FRAME => content.frame(fields),
                kind::STACKS => content.stacks(fields),
                kind::LOST => content.losses(fields),
                kind::FLAWS => content.earlier_flaws(fields),
                _ => Some(()),
            };
            if understood.is_none() {
                if let Some(error) = self.content.failure.take() {
                    return Err(error.into());
                }
                self.content.metadata.flaws.is_damaged = true;
                self.records.abandon_block();
            }
        }
        Ok(None)
    }

    /// What the samples so far refer to.
    pub fn tables(&self) -> &Tables {
        &self.content.tables
    }

    /// For the names, frames and stacks that a caller gives a sample.
    #[inline]
    pub fn tables_mut(&mut self) -> &mut Tables {
        &mut self.content.tables
    }

    /// The [`tables`](Self::tables), for samples that outlive the reader.
    pub fn into_tables(self) -> Tables {
        self.content.tables
    }

    /// What is known so far. The description is whole once the first sample has been asked for.
    pub fn metadata(&self) -> &Metadata {
        &self.content.metadata
    }

    /// Whether the file has turned out to hold more than this recording. The rest is not read.
    pub fn is_followed(&self) -> bool {
        self.is_followed
    }
}
