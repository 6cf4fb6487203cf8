// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Files that samples are written to.

mod destination;
mod draft;
mod replacement;
mod rotation;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::{
    text, Context, Description, Detail, Encoder, Format, Losses, Metadata, Sample, Scratch, Tables,
    Timestamp,
};
pub(crate) use destination::folder_of;
use destination::Destination;
pub use destination::{is_standard_output, STANDARD_STREAM};
pub use draft::partial_path;
use replacement::Content;
pub use rotation::Rotation;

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
    write_whole(path, Content::Public, |out| out.write_all(bytes))
}

/// Writes a profile that is not made from a stream of samples, to a file like an [`Output`]'s.
pub fn write_profile(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), OutputError> {
    write_whole(path, Content::Private, write)
}

fn write_whole(
    path: &Path,
    content: Content,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), OutputError> {
    let failure = |kept_in, source| OutputError { path: path.to_owned(), kept_in, source };
    let mut file =
        BufWriter::new(Destination::open(path, content).map_err(|error| failure(None, error))?);
    let written =
        write(&mut file).and_then(|()| file.flush()).and_then(|()| file.get_mut().complete());
    written.map_err(|error| failure(file.get_ref().kept_in().map(Path::to_owned), error))
}

fn content_of(format: Format) -> Content {
    if format == Format::Recording {
        Content::Recording
    } else {
        Content::Private
    }
}

/// Samples on their way to a file. Every call must be given the same [`Tables`].
///
/// The file gets mode 0600. An existing one stays as it is unless [`finish`](Self::finish) succeeds,
/// and a recording is then kept as `NAME.old`. The path [`STANDARD_STREAM`] is the standard output.
pub struct Output {
    path: PathBuf,
    file: BufWriter<Destination>,
    format: Format,
    encoder: Box<dyn Encoder + Send>,
    scratch: Scratch,
    metadata: Metadata,
    total_losses: Losses,
    /// The part of those that belongs to earlier files of the run.
    earlier_losses: Losses,
}

impl Output {
    /// Opens a file for `path`, which has no name until there is something to keep.
    pub fn with_format(path: &Path, format: Format) -> Result<Self, OutputError> {
        let (path, metadata) = (path.to_owned(), Metadata::default());
        let file = match Destination::open(&path, content_of(format)) {
            Ok(destination) => BufWriter::with_capacity(64 << 10, destination),
            Err(source) => return Err(OutputError { path, kept_in: None, source }),
        };
        let scratch = Scratch::beside(&path);
        if !format.is_streamed() {
            scratch.open_early();
        }
        let encoder = format.encoder(&metadata.description, &scratch);
        let (total_losses, earlier_losses) = Default::default();
        Ok(Self { path, file, format, encoder, scratch, metadata, total_losses, earlier_losses })
    }

    /// Says what the samples measure. It must come before the first of them.
    pub fn described(mut self, description: Description) -> Self {
        self.encoder = self.format.encoder(&description, &self.scratch);
        self.metadata.description = description;
        self
    }

    /// Says how much to show. It must come before the first sample.
    pub fn with_detail(mut self, detail: Detail) -> Self {
        self.metadata.detail = detail;
        self
    }

    /// Says where a format that is written at the end keeps its samples, which is otherwise
    /// [beside the file](Scratch::beside). It must come before the first sample.
    pub fn with_scratch(mut self, scratch: &Scratch) -> Self {
        self.encoder = self.format.encoder(&self.metadata.description, scratch);
        self.scratch = scratch.clone();
        self
    }

    /// Where it writes now, which a [`Rotation`] changes.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What it writes.
    #[inline]
    pub fn format(&self) -> Format {
        self.format
    }

    /// What the file will hold besides its samples.
    pub fn metadata(&mut self) -> &mut Metadata {
        &mut self.metadata
    }

    /// Adds a sample. Its stacks may be dropped from `tables` after that.
    #[inline]
    pub fn write(&mut self, tables: &Tables, sample: &Sample) -> Result<(), OutputError> {
        let context = Context { tables, metadata: &self.metadata };
        self.encoder.add(context, sample, &mut self.file).map_err(|source| self.error(source))
    }

    /// Notes what has not been sampled since the start. Each file of a rotation gets its own share.
    pub fn set_losses(&mut self, totals: Losses) {
        self.metadata.losses = totals.since(self.earlier_losses);
        self.total_losses = totals;
    }

    /// Puts the samples so far in the file, if the format can be appended to. Call it when the
    /// run has begun, and after each batch. From then on they outlast a failure or a kill: in
    /// the [`partial_path`], if an older file has the path itself.
    pub fn flush(&mut self) -> Result<(), OutputError> {
        self.keep().map_err(|source| self.error(source))
    }

    /// Completes the file.
    pub fn finish(mut self, tables: &Tables) -> Result<(), OutputError> {
        self.complete(tables).map_err(|source| self.error(source))
    }

    /// Completes the file, and begins one at `path` for the samples from `now` on.
    fn continue_in(
        &mut self,
        path: PathBuf,
        tables: &Tables,
        now: Timestamp,
    ) -> Result<(), OutputError> {
        self.metadata.end = Some(now.monotonic);
        self.complete(tables).map_err(|source| self.error(source))?;
        let Metadata { description, losses, end, .. } = &mut self.metadata;
        (description.start, *losses, *end) = (Some(now), Losses::default(), None);
        self.encoder = self.format.encoder(description, &self.scratch);
        (self.path, self.earlier_losses) = (path, self.total_losses);
        let reopened = self.file.get_mut().reopen(&self.path, content_of(self.format));
        reopened.map_err(|source| self.error(source))
    }

    fn keep(&mut self) -> io::Result<()> {
        if self.encoder.flush(&self.metadata, &mut self.file)? {
            self.file.flush()?;
            self.file.get_mut().keep()?;
        }
        Ok(())
    }

    fn complete(&mut self, tables: &Tables) -> io::Result<()> {
        self.encoder.finish(Context { tables, metadata: &self.metadata }, &mut self.file)?;
        self.file.flush()?;
        self.file.get_mut().complete()
    }

    fn error(&self, source: io::Error) -> OutputError {
        let kept_in = self.file.get_ref().kept_in().map(Path::to_owned);
        OutputError { path: self.path.clone(), kept_in, source }
    }
}
