// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Files that samples are written to.

mod destination;
mod flame_graph;
mod folded;
mod json_lines;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::call_tree::StackCounts;
use crate::{recording, text, Description, Sample, Tables};
pub use destination::partial_path;
use destination::Destination;
use json_lines::JsonLines;

/// What an [`Output`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Everything, for `runwind report`.
    Recording,
    /// A line for each distinct stack.
    Folded,
    /// A flame graph.
    Svg,
    /// A JSON object for each sample.
    JsonLines,
}

impl Format {
    /// Each format, with its file extension.
    pub const ALL: [(&'static str, Self); 4] = [
        ("folded", Self::Folded),
        ("svg", Self::Svg),
        ("jsonl", Self::JsonLines),
        ("data", Self::Recording),
    ];

    /// The format with this extension, in either case.
    pub fn named(extension: &str) -> Option<Self> {
        let known = Self::ALL.iter().find(|(name, _)| name.eq_ignore_ascii_case(extension));
        known.map(|&(_, format)| format)
    }

    /// The format that the path's extension names.
    pub fn of_path(path: &Path) -> Option<Self> {
        Self::named(path.extension()?.to_str()?)
    }
}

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

enum Encoder {
    Recording(recording::Writer),
    JsonLines(JsonLines),
    Folded(StackCounts),
    Svg(StackCounts),
    Text,
}

/// Samples on their way to a file. Every call must be given the same [`Tables`].
///
/// The file gets mode 0600. An existing one stays as it is unless [`finish`](Self::finish) succeeds.
pub struct Output {
    path: PathBuf,
    file: BufWriter<Destination>,
    encoder: Encoder,
    description: Description,
    lost: u64,
    end: Option<u64>,
}

impl Output {
    /// Checks that `path` can be written. Its extension picks the format; any other is a recording.
    pub fn create(path: &Path) -> Result<Self, OutputError> {
        Self::with_format(path, Format::of_path(path).unwrap_or(Format::Recording))
    }

    /// Checks that `path` can be written.
    pub fn with_format(path: &Path, format: Format) -> Result<Self, OutputError> {
        let encoder = match format {
            Format::Recording => Encoder::Recording(recording::Writer::new()),
            Format::JsonLines => Encoder::JsonLines(JsonLines::default()),
            Format::Folded => Encoder::Folded(StackCounts::default()),
            Format::Svg => Encoder::Svg(StackCounts::default()),
        };
        Self::with_encoder(path, encoder)
    }

    /// Checks that `path` can be written, for text of the caller's own making.
    pub fn for_text(path: &Path) -> Result<Self, OutputError> {
        Self::with_encoder(path, Encoder::Text)
    }

    fn with_encoder(path: &Path, encoder: Encoder) -> Result<Self, OutputError> {
        let path = path.to_owned();
        match Destination::prepare(&path) {
            Ok(destination) => {
                let file = BufWriter::with_capacity(64 << 10, destination);
                Ok(Self {
                    path,
                    file,
                    encoder,
                    description: Description::default(),
                    lost: 0,
                    end: None,
                })
            }
            Err(source) => Err(OutputError { path, kept_in: None, source }),
        }
    }

    /// Says what the samples measure. It must come before the first of them.
    pub fn described(mut self, description: Description) -> Self {
        if let Encoder::Recording(writer) = &mut self.encoder {
            writer.describe(&description);
        }
        Self { description, ..self }
    }

    /// What the samples measure.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Adds a sample.
    pub fn write(&mut self, tables: &Tables, sample: &Sample) -> Result<(), OutputError> {
        self.write_noted(tables, sample, "")
    }

    /// Adds a sample, and what the caller has to say of it. For text, `note` is all that is written.
    /// For JSON, it is the object's first members, each followed by a comma. Other formats omit it.
    pub fn write_noted(
        &mut self,
        tables: &Tables,
        sample: &Sample,
        note: &str,
    ) -> Result<(), OutputError> {
        self.attempt(|Self { file, encoder, .. }| match encoder {
            Encoder::Text => file.write_all(note.as_bytes()),
            Encoder::Recording(writer) => writer.sample(tables, sample, file),
            Encoder::JsonLines(lines) => lines.sample(tables, sample, note, file),
            Encoder::Folded(counts) | Encoder::Svg(counts) => {
                counts.add(sample);
                Ok(())
            }
        })
    }

    /// Notes how many samples have been lost since the start.
    pub fn set_lost(&mut self, total: u64) {
        self.lost = total;
    }

    /// Notes when sampling ended, by `CLOCK_MONOTONIC`.
    pub fn set_end(&mut self, time: Option<u64>) {
        self.end = time;
    }

    /// Puts the samples so far in the file, if the format can be appended to. Call it when the
    /// run has begun, and after each batch. From then on they outlast a failure or a kill: in
    /// the [`partial_path`], if an older file has the path itself.
    pub fn flush(&mut self) -> Result<(), OutputError> {
        self.attempt(|Self { file, encoder, lost, .. }| {
            match encoder {
                Encoder::Recording(writer) => writer.lost(*lost, file)?,
                Encoder::JsonLines(_) | Encoder::Text => {}
                Encoder::Folded(_) | Encoder::Svg(_) => return Ok(()),
            }
            file.flush()?;
            file.get_mut().keep()
        })
    }

    /// Completes the file.
    pub fn finish(mut self, tables: &Tables) -> Result<(), OutputError> {
        self.attempt(|Self { file, encoder, description, lost, end, .. }| {
            match encoder {
                Encoder::Recording(writer) => writer.finish(tables, *lost, *end, file)?,
                Encoder::JsonLines(_) | Encoder::Text => {}
                Encoder::Folded(counts) => folded::write(tables, counts, file)?,
                Encoder::Svg(counts) => flame_graph::write(tables, counts, description, file)?,
            }
            file.flush()?;
            file.get_mut().complete()
        })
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
