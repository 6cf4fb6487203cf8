// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Files that samples are written to.

mod destination;
mod draft;
mod firefox;
mod flame_graph;
mod folded;
mod format;
mod frame_texts;
mod json_lines;
mod numbering;
mod perf_script;
mod plain_text;
mod pprof;
mod replacement;
mod rotation;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::call_tree::StackCounts;
use crate::recording::{self, Flaws};
use crate::{text, Description, Detail, Losses, Moment, Sample, Tables};
pub use destination::{is_standard_output, STANDARD_STREAM};
use destination::{Content, Destination};
pub use draft::partial_path;
use firefox::Firefox;
pub use format::{Extension, Format};
use json_lines::JsonLines;
use perf_script::PerfScript;
use plain_text::PlainText;
use pprof::Pprof;
use rotation::Rotation;

/// A file could not be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {}{}", text::path(path), kept_in.as_deref().map(remark).unwrap_or_default())]
pub struct OutputError {
    path: PathBuf,
    kept_in: Option<PathBuf>,
    source: io::Error,
}

fn remark(kept_in: &Path) -> String {
    format!(" (the samples so far are in {})", text::path(kept_in))
}

/// Writes a file that is no secret, with the care that an [`Output`] takes of what was there.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<(), OutputError> {
    let failure = |kept_in, source| OutputError { path: path.to_owned(), kept_in, source };
    let mut file =
        Destination::open(path, Content::Public).map_err(|error| failure(None, error))?;
    let written = file.write_all(bytes).and_then(|()| file.complete());
    written.map_err(|error| failure(file.kept_in().map(Path::to_owned), error))
}

enum Encoder {
    Recording(recording::Writer),
    JsonLines(JsonLines),
    Folded(StackCounts),
    Svg(StackCounts),
    Pprof(Pprof),
    Firefox(Firefox),
    PerfScript(PerfScript),
    Text(PlainText),
}

/// Samples on their way to a file. Every call must be given the same [`Tables`].
///
/// The file gets mode 0600. An existing one stays as it is unless [`finish`](Self::finish) succeeds,
/// and a recording is then kept as `NAME.old`. The path [`STANDARD_STREAM`] is the standard output.
pub struct Output {
    path: PathBuf,
    file: BufWriter<Destination>,
    encoder: Encoder,
    format: Format,
    description: Description,
    detail: Detail,
    rotation: Option<Rotation>,
    losses: Losses,
    /// Before this interval of a rotation.
    earlier_losses: Losses,
    flaws: Flaws,
    end: Option<u64>,
}

impl Output {
    /// Opens a file for `path`. Its extension picks the format; any other is a recording.
    pub fn create(path: &Path) -> Result<Self, OutputError> {
        Self::with_format(path, Format::of_path(path).unwrap_or(Format::Recording))
    }

    /// Opens a file for `path`, which has no name until there is something to keep.
    pub fn with_format(path: &Path, format: Format) -> Result<Self, OutputError> {
        let encoder = match format {
            Format::Recording => Encoder::Recording(recording::Writer::default()),
            Format::JsonLines => Encoder::JsonLines(JsonLines::default()),
            Format::Folded => Encoder::Folded(StackCounts::default()),
            Format::Svg => Encoder::Svg(StackCounts::default()),
            Format::Pprof => Encoder::Pprof(Pprof::default()),
            Format::Firefox => Encoder::Firefox(Firefox::default()),
            Format::PerfScript => Encoder::PerfScript(PerfScript::default()),
            Format::Text => Encoder::Text(PlainText::default()),
        };
        let path = path.to_owned();
        let content =
            if format == Format::Recording { Content::Recording } else { Content::Private };
        match Destination::open(&path, content) {
            Ok(destination) => Ok(Self {
                path,
                file: BufWriter::with_capacity(64 << 10, destination),
                encoder,
                format,
                description: Description::default(),
                detail: Detail::default(),
                rotation: None,
                losses: Losses::default(),
                earlier_losses: Losses::default(),
                flaws: Flaws::default(),
                end: None,
            }),
            Err(source) => Err(OutputError { path, kept_in: None, source }),
        }
    }

    /// For a pprof file in each `interval`. `a.pprof` stands for `a.SECONDS.pprof`, with the Unix
    /// time at which the interval began. See [`rotate`](Self::rotate).
    pub fn rotating(path: &Path, interval: Duration) -> Result<Self, OutputError> {
        let now = Moment::now();
        let mut rotation = Rotation::new(path, interval, now);
        let first = Self::with_format(&rotation.begin(now), Format::Pprof)?;
        Ok(Self { rotation: Some(rotation), ..first })
    }

    /// Says what the samples measure. It must come before the first of them.
    pub fn described(mut self, description: Description) -> Self {
        match &mut self.encoder {
            Encoder::Recording(writer) => writer.describe(&description),
            Encoder::PerfScript(text) => text.describe(&description),
            _ => {}
        }
        Self { description, ..self }
    }

    /// Says how much to show. It must come before the first sample.
    pub fn with_detail(self, detail: Detail) -> Self {
        Self { detail, ..self }
    }

    /// What it writes.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether it was made by [`rotating`](Self::rotating).
    pub fn rotates(&self) -> bool {
        self.rotation.is_some()
    }

    /// Whether the interval of a rotation is over.
    pub fn is_due(&self, now: Moment) -> bool {
        self.rotation.as_ref().is_some_and(|rotation| rotation.is_due(now))
    }

    /// Completes the interval's file, and begins the next. That may be given other [`Tables`], and
    /// needs new ones if memory is to stay bounded. Without a rotation, nothing happens.
    pub fn rotate(&mut self, tables: &Tables, now: Moment) -> Result<(), OutputError> {
        let Some(path) = self.rotation.as_mut().map(|rotation| rotation.begin(now)) else {
            return Ok(());
        };
        self.end = Some(now.monotonic);
        self.complete(tables)?;
        (self.path, self.encoder) = (path, Encoder::Pprof(Pprof::default()));
        (self.description.start, self.end, self.earlier_losses) = (Some(now), None, self.losses);
        self.attempt(|Self { file, path, .. }| file.get_mut().reopen(path, Content::Private))
    }

    /// What the samples measure.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Adds a sample.
    pub fn write(&mut self, tables: &Tables, sample: &Sample) -> Result<(), OutputError> {
        self.attempt(|Self { file, encoder, description, detail, .. }| match encoder {
            Encoder::Text(text) => text.sample(tables, description, sample, file),
            Encoder::Recording(writer) => writer.sample(tables, sample, file),
            Encoder::JsonLines(lines) => lines.sample(tables, description, sample, file),
            Encoder::PerfScript(text) => text.sample(tables, description, *detail, sample, file),
            Encoder::Pprof(profile) => {
                profile.add(sample);
                Ok(())
            }
            Encoder::Firefox(profile) => {
                profile.add(sample);
                Ok(())
            }
            Encoder::Folded(counts) | Encoder::Svg(counts) => {
                counts.add(sample);
                Ok(())
            }
        })
    }

    /// Notes what has not been sampled since the start. Each file of a rotation gets its own share.
    pub fn set_losses(&mut self, totals: Losses) {
        self.losses = totals;
    }

    /// Notes what was wrong with the recording that the samples come from.
    pub fn set_flaws(&mut self, flaws: Flaws) {
        self.flaws = flaws;
    }

    /// Notes when sampling ended, by `CLOCK_MONOTONIC`.
    pub fn set_end(&mut self, time: Option<u64>) {
        self.end = time;
    }

    /// Puts the samples so far in the file, if the format can be appended to. Call it when the
    /// run has begun, and after each batch. From then on they outlast a failure or a kill: in
    /// the [`partial_path`], if an older file has the path itself.
    pub fn flush(&mut self) -> Result<(), OutputError> {
        self.attempt(|Self { file, encoder, losses, .. }| {
            match encoder {
                Encoder::Recording(writer) => writer.flush(*losses, file)?,
                Encoder::JsonLines(_) | Encoder::PerfScript(_) | Encoder::Text(_) => {}
                Encoder::Folded(_) | Encoder::Svg(_) | Encoder::Pprof(_) | Encoder::Firefox(_) => {
                    return Ok(())
                }
            }
            file.flush()?;
            file.get_mut().keep()
        })
    }

    /// Completes the file.
    pub fn finish(mut self, tables: &Tables) -> Result<(), OutputError> {
        self.complete(tables)
    }

    fn complete(&mut self, tables: &Tables) -> Result<(), OutputError> {
        self.attempt(
            |Self {
                 file,
                 encoder,
                 description,
                 detail,
                 losses,
                 earlier_losses,
                 flaws,
                 end,
                 ..
             }| {
                match encoder {
                    Encoder::Recording(writer) => {
                        writer.finish(tables, *losses, *flaws, *end, file)?
                    }
                    Encoder::JsonLines(_) | Encoder::PerfScript(_) | Encoder::Text(_) => {}
                    Encoder::Folded(counts) => {
                        folded::write(tables, counts, description, *detail, file)?
                    }
                    Encoder::Pprof(profile) => profile.write(
                        tables,
                        description,
                        losses.since(*earlier_losses),
                        *end,
                        file,
                    )?,
                    Encoder::Firefox(profile) => profile.write(tables, description, file)?,
                    Encoder::Svg(counts) => {
                        flame_graph::write(tables, counts, description, *detail, file)?
                    }
                }
                file.flush()?;
                file.get_mut().complete()
            },
        )
    }

    fn attempt(
        &mut self,
        work: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> Result<(), OutputError> {
        work(self).map_err(|source| {
            let kept_in = self.file.get_ref().kept_in().map(Path::to_owned);
            OutputError { path: self.path.clone(), kept_in, source }
        })
    }
}
