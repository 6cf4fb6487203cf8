// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A folder with a recording for each interval, as `runwind agent` keeps it.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{Error, Reader, Writer, DEFAULT_PATH};
use crate::description::SECOND;
use crate::selection::{Moment, TimeRange};
use crate::{text, Context, Encoder, Extract, Metadata, Sample, Scratch, Timestamp};

/// How far a sample may lie outside its file's interval, since it is written when its stack is whole.
const LATENESS: u64 = 10 * SECOND;

/// Why the recordings of a folder cannot be read as one.
#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    /// No file has the name of an interval's recording.
    #[error("the folder has no recordings of `runwind agent`")]
    NoRecordings,
    /// None of the recordings has a sample in the range.
    #[error("the folder has no samples of that time; its first recording begins at {0}, and its last at {1}")]
    NoSamples(Moment, Moment),
    /// The weights before and after this moment cannot be added up.
    #[error("the agent's frequency or --waits changed at {0}; give a --time before or after that")]
    Changed(Moment),
    /// One of the files cannot be read.
    #[error("{}", text::path(.0))]
    File(PathBuf, #[source] Error),
    /// The folder cannot be listed, or the temporary file written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The recordings that a [`Rotation`](crate::Rotation) of [`DEFAULT_PATH`] has left in `folder`,
/// oldest first. Each comes with the Unix second in which it began.
pub fn list(folder: &Path) -> io::Result<Vec<(u64, PathBuf)>> {
    let (stem, extension) = DEFAULT_PATH.split_once('.').unwrap_or_default();
    let mut recordings = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        match Vec::from_iter(name.to_str().unwrap_or_default().split('.'))[..] {
            [first, second, last] if (first, last) == (stem, extension) => {
                recordings.extend(second.parse().ok().map(|second| (second, folder.join(&name))));
            }
            _ => {}
        }
    }
    recordings.sort();
    Ok(recordings)
}

/// One recording, in a file without a name, of all those in `folder` that have samples in `time`.
///
/// Its clock is Unix time, since `CLOCK_MONOTONIC` starts again at each boot.
pub fn join(
    folder: &Path,
    time: Option<TimeRange>,
    scratch: &Scratch,
) -> Result<File, FolderError> {
    let recordings = list(folder)?;
    let (Some(&(first, _)), Some(&(last, _))) = (recordings.first(), recordings.last()) else {
        return Err(FolderError::NoRecordings);
    };
    let [first, last] = [first, last].map(|second| second.saturating_mul(SECOND));
    let origin = Timestamp { wall: first, monotonic: first };
    let wanted = time.map_or(0..u64::MAX, |time| time.on_clock(first, Some(origin)));
    let mut joined = Joined {
        out: BufWriter::new(scratch.new_file()?),
        extract: Extract::new(scratch),
        writer: None,
        origin,
        metadata: Metadata::default(),
    };
    for (index, (second, path)) in recordings.iter().enumerate() {
        let next = recordings.get(index + 1).map(|&(next, _)| next);
        let [start, end] = [*second, next.unwrap_or(u64::MAX)].map(|at| at.saturating_mul(SECOND));
        if start.saturating_sub(LATENESS) >= wanted.end
            || end.saturating_add(LATENESS) <= wanted.start
        {
            continue;
        }
        match Interval::survey(path, &wanted, scratch) {
            Ok(Some(interval)) => joined.add(interval, next.is_none())?,
            Ok(None) => {}
            // The agent has just removed it.
            Err(Error::Io(error)) if error.kind() == ErrorKind::NotFound => {}
            // That is what a loss of power can leave.
            Err(Error::Empty | Error::NotARecording) => joined.metadata.flaws.is_damaged = true,
            Err(error) => return Err(FolderError::File(path.clone(), error)),
        }
    }
    joined.finish()?.ok_or(FolderError::NoSamples(Moment::Wall(first), Moment::Wall(last)))
}

/// A recording that has been read once, so that its frames have their final names.
struct Interval {
    path: PathBuf,
    file: File,
    reader: Reader<File>,
    metadata: Metadata,
    start: Timestamp,
    /// The file may grow before it is read again.
    samples: u64,
}

impl Interval {
    /// `None` if it has no sample in the `wanted` nanoseconds of Unix time.
    fn survey(path: &Path, wanted: &Range<u64>, scratch: &Scratch) -> Result<Option<Self>, Error> {
        let file = File::open(path)?;
        let mut reader = Reader::new(file.try_clone()?)?.with_scratch(scratch);
        let (mut samples, mut is_wanted, mut latest) = (0, false, 0);
        while let Some(Sample { time, off_cpu, weight, .. }) = reader.next_sample()? {
            let start = reader.metadata().description.start.ok_or(Error::NotARecording)?;
            let over = time.saturating_add(if off_cpu { weight } else { 1 });
            is_wanted |= start.wall_at(time) < wanted.end && start.wall_at(over) > wanted.start;
            (samples, latest) = (samples + 1, latest.max(over));
        }
        let mut metadata = reader.metadata().clone();
        metadata.end = metadata.end.or(Some(latest));
        let start = metadata.description.start.filter(|_| is_wanted);
        Ok(start.map(|start| Self { path: path.into(), file, reader, metadata, start, samples }))
    }
}

struct Joined {
    out: BufWriter<File>,
    extract: Extract,
    /// It is made from the description of the first interval.
    writer: Option<Writer>,
    /// The start of the folder's first recording, from which `--time 5s..` counts.
    origin: Timestamp,
    metadata: Metadata,
}

impl Joined {
    fn add(&mut self, interval: Interval, is_newest: bool) -> Result<(), FolderError> {
        let Interval { path, mut file, mut reader, metadata: own, start, samples } = interval;
        let Self { out, extract, writer, origin, metadata } = self;
        let writer = writer.get_or_insert_with(|| {
            metadata.description = own.description.clone();
            metadata.description.start = Some(*origin);
            Writer::new(&metadata.description)
        });
        let (all, this) = (&metadata.description, &own.description);
        if (&all.name, all.quantity, all.rate) != (&this.name, this.quantity, this.rate) {
            return Err(FolderError::Changed(Moment::Wall(start.wall)));
        }
        metadata.end = metadata.end.max(own.end.map(|end| start.wall_at(end)));
        metadata.losses = metadata.losses.plus(own.losses);
        let flaws = &mut metadata.flaws;
        // The newest has no end while the agent writes it.
        flaws.is_cut |= own.flaws.is_cut && !is_newest;
        flaws.is_damaged |= own.flaws.is_damaged;
        flaws.dropped_samples = flaws.dropped_samples.saturating_add(own.flaws.dropped_samples);

        let unreadable = |error| FolderError::File(path.clone(), error);
        file.rewind()?;
        reader.rewind(file).map_err(unreadable)?;
        extract.forget_source();
        for _ in 0..samples {
            let Some(sample) = reader.next_sample().map_err(unreadable)? else { break };
            let mut copy = extract.copy(reader.tables(), &sample);
            copy.time = start.wall_at(sample.time);
            if let Some(wait) = &mut copy.wait {
                wait.runnable_from = start.wall_at(wait.runnable_from);
            }
            writer.add(Context { tables: extract.tables(), metadata }, &copy, out)?;
        }
        Ok(())
    }

    /// `None` if nothing was added.
    fn finish(self) -> io::Result<Option<File>> {
        let Self { mut out, extract, writer, metadata, .. } = self;
        let Some(mut writer) = writer else { return Ok(None) };
        writer.finish(Context { tables: extract.tables(), metadata: &metadata }, &mut out)?;
        let mut file = out.into_inner()?;
        file.rewind()?;
        Ok(Some(file))
    }
}
