// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reading a recording.

use std::io::{self, BufReader, Read};

use super::varint::{self, apply};
use super::{
    kind, FRAME_INTERRUPTED, MAGIC, SAMPLE_HANDED_OFF, SAMPLE_OFF_CPU, SAMPLE_WEIGHTED, UNITS,
    VERSION,
};
use crate::{
    Description, End, Frame, FrameId, Method, Moment, NameId, Place, PlaceId, Rate, Sample,
    StackId, Tables,
};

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

/// What the records so far have defined. The lists go from the file's numbers to the tables' ids.
#[derive(Default)]
struct Content {
    version: u32,
    description: Description,
    end: Option<u64>,
    tables: Tables,
    names: Vec<NameId>,
    places: Vec<PlaceId>,
    frames: Vec<FrameId>,
    stacks: Vec<StackId>,
    time: u64,
    lost: u64,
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
        let content = Content { version: version.unwrap_or(VERSION), ..Content::default() };
        Ok(Self { input, position, body: Vec::new(), progress, content })
    }

    /// The next sample, or `None` after the last whole one.
    pub fn next_sample(&mut self) -> Result<Option<Sample>, Error> {
        while self.progress == Progress::Reading {
            let start = self.position;
            let damaged = || Error::Damaged(start);
            let kind = self.next_record()?;
            let fields = Fields(self.body.iter());
            match kind {
                None => self.progress = Progress::Cut,
                Some(kind::END) => {
                    self.content.end(fields);
                    self.progress = Progress::Ended;
                }
                Some(kind::DESCRIPTION) => self.content.description(fields).ok_or_else(damaged)?,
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

/// The numbers in a record. Any that are left over belong to a later version.
struct Fields<'a>(std::slice::Iter<'a, u8>);

impl Fields<'_> {
    fn number(&mut self) -> Option<u64> {
        varint::read(self.0.by_ref().copied())
    }

    /// The entry that a number counted from 1 refers to; `Some(None)` for 0.
    fn entry<T: Copy>(&mut self, defined: &[T]) -> Option<Option<T>> {
        match usize::try_from(self.number()?).ok()?.checked_sub(1) {
            Some(index) => defined.get(index).copied().map(Some),
            None => Some(None),
        }
    }

    fn text(&mut self) -> Option<String> {
        let length = usize::try_from(self.number()?).ok()?;
        let (text, rest) = self.0.as_slice().split_at_checked(length)?;
        self.0 = rest.iter();
        Some(String::from_utf8_lossy(text).into_owned())
    }

    fn stack(&mut self, defined: &[StackId]) -> Option<StackId> {
        Some(self.entry(defined)?.unwrap_or(StackId::EMPTY))
    }
}

impl Content {
    fn name(&mut self, bytes: &[u8]) {
        self.names.push(self.tables.add_name(bytes));
    }

    fn description(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let event = fields.text()?;
        let unit = usize::try_from(fields.number()?).ok().and_then(|number| UNITS.get(number));
        let rate = match (fields.number()?, fields.number()?) {
            (0, 0) => Rate::Unknown,
            (0, period) => Rate::Period(period),
            (frequency, _) => Rate::Frequency(frequency),
        };
        let start = Moment { wall: fields.number()?, monotonic: fields.number()? };
        let start = Some(start).filter(|start| start.wall != 0);
        self.description = Description { event, unit: *unit?, rate, start };
        Some(())
    }

    fn end(&mut self, mut fields: Fields<'_>) {
        self.end = fields.number().filter(|&time| time != 0 && self.version > 1);
    }

    fn place(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let place = Place {
            function: fields.entry(&self.names)?,
            file: fields.entry(&self.names)?,
            line: fields.number()?.try_into().ok()?,
            inlined_at: fields.entry(&self.places)?,
        };
        let fits = self.tables.places_from(place.inlined_at).count() < Place::MOST;
        fits.then(|| self.places.push(self.tables.add_place(place)))
    }

    fn frame(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let function = fields.entry(&self.names)?;
        let object = fields.entry(&self.names)?;
        let offset = fields.number()?;
        self.frames.push(self.tables.add_frame(Frame {
            function,
            object,
            offset,
            function_start: offset.wrapping_sub(fields.number()?),
            method: Method::from_code(fields.number()?),
            interrupted: fields.number()? & FRAME_INTERRUPTED != 0,
            build_id: if self.version > 1 { fields.entry(&self.names)? } else { None },
            place: if self.version > 1 { fields.entry(&self.places)? } else { None },
        }));
        Some(())
    }

    fn revision(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let id = fields.entry(&self.frames)??;
        let function = fields.entry(&self.names)?;
        let function_start = self.tables.frame(id).offset.wrapping_sub(fields.number()?);
        self.tables.revise_frame(id, function, function_start, fields.entry(&self.places)?);
        Some(())
    }

    fn stacks(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let mut stack = fields.stack(&self.stacks)?;
        for _ in 0..fields.number()? {
            stack = self.tables.add_stack(stack, fields.entry(&self.frames)??);
            self.stacks.push(stack);
        }
        Some(())
    }

    fn lost(&mut self, mut fields: Fields<'_>) -> Option<()> {
        self.lost = fields.number()?;
        Some(())
    }

    fn sample(&mut self, mut fields: Fields<'_>) -> Option<Sample> {
        self.time = apply(self.time, fields.number()?);
        let pid = fields.number()?;
        let tid = apply(pid, fields.number()?).try_into().ok()?;
        let cpu = fields.number()?.try_into().ok()?;
        let process = fields.entry(&self.names)??;
        let (kernel, user) = (fields.stack(&self.stacks)?, fields.stack(&self.stacks)?);
        let (end, flags) = (End::from_code(fields.number()?), fields.number()?);
        Some(Sample {
            time: self.time,
            pid: pid.try_into().ok()?,
            tid,
            cpu,
            process,
            kernel,
            user,
            end,
            handed_off: flags & SAMPLE_HANDED_OFF != 0,
            weight: if flags & SAMPLE_WEIGHTED != 0 { fields.number()? } else { 1 },
            off_cpu: flags & SAMPLE_OFF_CPU != 0,
        })
    }
}
