// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reading a recording.

use std::io::{self, BufReader, Read};

use super::content::{Content, Fields};
use super::{kind, varint, MAGIC, VERSION};
use crate::{Description, Sample, Tables};

/// Why a recording cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file has no bytes.
    #[error("the file is empty")]
    Empty,
    /// The file starts with something else.
    #[error("not a recording made by `runwind record`")]
    NotARecording,
    /// The format is one that this version does not know.
    #[error("the recording has format version {0}, and this runwind reads up to {VERSION}; use a newer runwind")]
    NewerVersion(u32),
    /// The record at this file offset makes no sense.
    #[error("the recording is damaged at byte {0}")]
    Damaged(u64),
    /// Reading failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Gives the samples of a recording one by one, keeping only the tables in memory.
///
/// Later records may revise the frames of earlier samples, so the tables are best used at the end.
pub struct Reader<R> {
    input: BufReader<R>,
    position: u64,
    body: Vec<u8>,
    progress: Progress,
    content: Content,
}

#[derive(PartialEq)]
enum Progress {
    Reading,
    Ended,
    Cut,
}

impl<R: Read> Reader<R> {
    /// Checks the header.
    pub fn new(input: R) -> Result<Self, Error> {
        let mut input = BufReader::with_capacity(64 << 10, input);
        let mut header = Vec::new();
        let position = input.by_ref().take(MAGIC.len() as u64 + 4).read_to_end(&mut header)? as u64;
        let (magic, version) = header.split_at(header.len().min(MAGIC.len()));
        let version = version.try_into().map(u32::from_le_bytes);
        let progress = match version {
            _ if magic.is_empty() => return Err(Error::Empty),
            _ if !MAGIC.starts_with(magic) => return Err(Error::NotARecording),
            Ok(0) => return Err(Error::NotARecording),
            Ok(version) if version > VERSION => return Err(Error::NewerVersion(version)),
            Ok(_) => Progress::Reading,
            Err(_) => Progress::Cut,
        };
        let content = Content::of_version(version.unwrap_or(VERSION));
        Ok(Self { input, position, body: Vec::new(), progress, content })
    }

    /// The next sample, or `None` after the last whole one.
    pub fn next_sample(&mut self) -> Result<Option<Sample>, Error> {
        while self.progress == Progress::Reading {
            let start = self.position;
            let damaged = || Error::Damaged(start);
            let kind = self.next_record()?;
            let fields = Fields(&self.body);
            match kind {
                None => self.progress = Progress::Cut,
                Some(kind::END) => {
                    self.content.end(fields);
                    self.progress = Progress::Ended;
                }
                Some(kind::DESCRIPTION) => self.content.description(fields).ok_or_else(damaged)?,
                Some(kind::EVENT) => self.content.event(fields).ok_or_else(damaged)?,
                Some(kind::LAYOUT) => self.content.layout(fields).ok_or_else(damaged)?,
                Some(kind::PLACE) => self.content.place(fields).ok_or_else(damaged)?,
                Some(kind::REVISION) => self.content.revision(fields).ok_or_else(damaged)?,
                Some(kind::NAME) => self.content.name(&self.body),
                Some(kind::FRAME) => self.content.frame(fields).ok_or_else(damaged)?,
                Some(kind::STACKS) => self.content.stacks(fields).ok_or_else(damaged)?,
                Some(kind::LOST) => self.content.lost(fields).ok_or_else(damaged)?,
                Some(kind::SAMPLE) => {
                    return self.content.sample(fields).ok_or_else(damaged).map(Some)
                }
                Some(_) => {}
            }
        }
        Ok(None)
    }

    /// What the samples so far refer to.
    pub fn tables(&self) -> &Tables {
        &self.content.tables
    }

    /// What the samples measure. It is known once the first has been asked for.
    pub fn description(&self) -> &Description {
        &self.content.description
    }

    /// When sampling ended, by `CLOCK_MONOTONIC`. It is known after the last sample, if at all.
    pub fn end(&self) -> Option<u64> {
        self.content.end
    }

    /// How many samples were lost up to here.
    pub fn lost(&self) -> u64 {
        self.content.lost
    }

    /// Whether the file turned out to stop before its end record.
    pub fn is_cut(&self) -> bool {
        self.progress == Progress::Cut
    }

    /// Fills `self.body` and gives the kind, unless the file stops first.
    fn next_record(&mut self) -> Result<Option<u64>, Error> {
        let start = self.position;
        let Some(kind) = self.number(start)?.filter(|&kind| kind != kind::UNWRITTEN) else {
            return Ok(None);
        };
        let Some(length) = self.number(start)? else { return Ok(None) };
        self.body.clear();
        // The buffer grows with the bytes that are there, whatever the length claims.
        let read = self.input.by_ref().take(length).read_to_end(&mut self.body)? as u64;
        self.position += read;
        Ok((read == length).then_some(kind))
    }

    fn number(&mut self, record_start: u64) -> Result<Option<u64>, Error> {
        let mut status = Ok(());
        let value = varint::read(std::iter::from_fn(|| {
            let mut byte = [0];
            status = self.input.read_exact(&mut byte);
            self.position += 1;
            status.is_ok().then_some(byte[0])
        }));
        match status {
            Ok(()) => value.ok_or(Error::Damaged(record_start)).map(Some),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}
