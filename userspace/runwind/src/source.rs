// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A recording that a command reads, and the samples of it that a query asks for.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{bail, Context as _, Result};
use runwind_profile::recording::{folder, Reader};
use runwind_profile::selection::{unknown_names, Selector, Survey};
use runwind_profile::text::{self, counted};
use runwind_profile::{
    partial_path, Context, Detail, Grouper, Metadata, Replay, Sample, Scratch, Summary, Tables,
    STANDARD_STREAM,
};

use crate::progress::{Progress, Reading};
use crate::query_options::Query;
use crate::terminal::{complain, say};

/// How a recording is to be read.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub query: &'a Query,
    pub scratch: &'a Scratch,
    /// The frames that the output shows, which are those that the query sees.
    pub detail: Detail,
    /// The output spells out each sample's frames, which may be revised at the very end.
    pub needs_final_names: bool,
    pub shows_progress: bool,
}

impl Plan<'_> {
    fn reads_twice(&self) -> bool {
        self.needs_final_names || self.query.changes_samples()
    }
}

/// The bytes of a recording.
struct Input {
    file: Arc<File>,
    /// Where the file was when it was opened. A pipe has no position.
    start: Option<u64>,
    /// A copy of a pipe that is read twice.
    replay: Option<Replay<Arc<File>>>,
    /// 0 shows no progress.
    size: u64,
}

/// What the first of two readings found. The second stops at the last sample, and learns less.
struct FirstReading {
    samples: u64,
    survey: Survey,
    metadata: Metadata,
    is_followed: bool,
}

pub struct Source<'a> {
    plan: Plan<'a>,
    path: PathBuf,
    input: Input,
    reader: Reader<Reading<Box<dyn Read>>>,
    first: Option<FirstReading>,
    /// The sample that was read to get at the description.
    next: Option<Sample>,
    selector: Option<Selector>,
    /// That of the selected samples. Only the description is whole before they have been read.
    pub metadata: Metadata,
}

impl Input {
    fn open(path: &Path, plan: Plan) -> io::Result<Self> {
        let mut file = Arc::new(if path.as_os_str() == STANDARD_STREAM {
            io::stdin().as_fd().try_clone_to_owned()?.into()
        } else if path.is_dir() {
            folder::join(path, plan.query.time(), plan.scratch).map_err(io::Error::other)?
        } else {
            File::open(path)?
        });
        let (status, start) = (file.metadata()?, file.stream_position().ok());
        let replay = (plan.reads_twice() && !status.is_file())
            .then(|| Replay::new(file.clone(), plan.scratch));
        Ok(Self { file, start, replay, size: if plan.shows_progress { status.len() } else { 0 } })
    }

    fn reading(&self, title: &'static str) -> Reading<Box<dyn Read>> {
        let bytes: Box<dyn Read> = match &self.replay {
            Some(replay) => Box::new(replay.clone()),
            None => Box::new(self.file.clone()),
        };
        Progress::new(title).reading(bytes, self.size)
    }

    fn rewind(&mut self) -> io::Result<()> {
        if self.replay.is_none() {
            self.file.seek(SeekFrom::Start(self.start.unwrap_or(0)))?;
        }
        Ok(())
    }
}

impl<'a> Source<'a> {
    /// Checks that the file is a recording.
    pub fn open(path: &Path, plan: Plan<'a>) -> Result<Self> {
        let input = match Input::open(path, plan) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                bail!("{} does not exist; make a recording with `runwind record`", text::path(path))
            }
            other => other.with_context(|| cannot_read(path))?,
        };
        let reader = Reader::new(input.reading("reading")).with_context(|| cannot_read(path))?;
        let (path, reader) = (path.to_owned(), reader.with_scratch(plan.scratch));
        let (first, next, selector, metadata) = Default::default();
        Ok(Self { plan, path, input, reader, first, next, selector, metadata })
    }

    /// Fails if an output at `path` would overwrite the recording.
    pub fn refuse_as_output(&self, path: &Path) -> Result<()> {
        let input = self.input.file.metadata()?;
        let named =
            if path.as_os_str() == STANDARD_STREAM { Path::new("/dev/stdout") } else { path };
        let is_input =
            |status: fs::Metadata| (status.dev(), status.ino()) == (input.dev(), input.ino());
        if input.is_file() && fs::metadata(named).is_ok_and(is_input) {
            bail!("{} is the recording being read; name another file with -o", text::path(named));
        }
        Ok(())
    }

    /// Reads as much as must come before any output. Fails if the query names something that none
    /// of the `sources` has. They share one plan.
    pub fn prepare(sources: &mut [&mut Self]) -> Result<()> {
        for source in sources.iter_mut() {
            source.look_ahead().with_context(|| cannot_read(&source.path))?;
        }
        let Plan { query, detail, .. } = sources[0].plan;
        let surveys = Vec::from_iter(sources.iter().filter_map(|source| {
            let FirstReading { survey, metadata, .. } = source.first.as_ref()?;
            Some((survey, Context { tables: source.reader.tables(), metadata }))
        }));
        for unknown in unknown_names(&query.criteria, &surveys, detail) {
            if !unknown.is_harmless {
                return Err(unknown.into());
            }
            say!("runwind: warning: {unknown}");
        }
        sources.iter_mut().for_each(|source| source.apply_query());
        Ok(())
    }

    fn look_ahead(&mut self) -> Result<()> {
        if self.plan.reads_twice() {
            let (mut samples, mut survey) = (0, Survey::default());
            let is_surveyed = self.plan.query.changes_samples();
            while let Some(sample) = self.reader.next_sample()? {
                samples += 1;
                if is_surveyed {
                    survey.add(&sample);
                }
            }
            self.metadata = self.reader.metadata().clone();
            let (metadata, is_followed) = (self.metadata.clone(), self.reader.is_followed());
            self.first = Some(FirstReading { samples, survey, metadata, is_followed });
        } else {
            self.next = self.reader.next_sample()?;
            self.metadata = self.reader.metadata().clone();
        }
        Ok(())
    }

    fn apply_query(&mut self) {
        let Plan { query, detail, .. } = self.plan;
        if let Some(first) = self.first.as_ref().filter(|_| !query.criteria.is_empty()) {
            let tables = self.reader.tables_mut();
            let selector =
                Selector::new(&query.criteria, &first.survey, tables, &first.metadata, detail);
            selector.narrow(&mut self.metadata);
            self.selector = Some(selector);
        }
        self.metadata.description.add_query(&query.text());
    }

    /// Gives `take` each sample that the query asks for, and returns their summary.
    pub fn read(
        &mut self,
        mut take: impl FnMut(&Tables, &Sample) -> Result<()>,
    ) -> Result<Summary> {
        let Plan { query, detail, .. } = self.plan;
        let cannot_read = || cannot_read(&self.path);
        // The file may have grown since a first reading.
        let most = self.first.as_ref().map_or(u64::MAX, |first| first.samples);
        if self.first.is_some() {
            self.input.rewind().with_context(cannot_read)?;
            self.reader.rewind(self.input.reading("writing")).with_context(cannot_read)?;
        }
        let mut grouper = query
            .arrangement
            .grouping
            .zip(self.first.as_ref())
            .map(|(by, first)| Grouper::new(by, detail, &first.survey));
        let mut summary = Summary::default();
        for _ in 0..most {
            // A sample is large, so it is used where the reader put it.
            let mut next =
                if self.next.is_some() { Ok(self.next.take()) } else { self.reader.next_sample() };
            let Ok(Some(sample)) = &mut next else {
                next.with_context(cannot_read)?;
                break;
            };
            let tables = self.reader.tables_mut();
            if self.selector.as_mut().is_none_or(|selector| selector.admits(tables, sample)) {
                summary.add(tables, sample);
                if let Some(grouper) = &mut grouper {
                    grouper.apply(tables, sample);
                }
                take(tables, sample)?;
            }
        }
        if self.first.is_none() {
            self.metadata = self.reader.metadata().clone();
        }
        let Metadata { description, losses, end, .. } = self.metadata.clone();
        (summary.description, summary.losses, summary.end) = (description, losses, end);
        summary.left_out = self.selector.as_ref().map(Selector::left_out).unwrap_or_default();
        Ok(summary)
    }

    /// What the samples refer to.
    pub fn tables(&self) -> &Tables {
        self.reader.tables()
    }

    /// `--quiet` does not hide flaws, since the output would pass for that of the whole file.
    pub fn warn_of_flaws(&self) {
        let (name, flaws) = (text::path(&self.path), self.metadata.flaws);
        if flaws.is_damaged {
            let dropped = counted(flaws.dropped_samples, self.metadata.description.quantity.noun());
            let cost =
                if flaws.dropped_samples > 0 { format!(", with {dropped}") } else { String::new() };
            complain!("runwind: warning: {name} is damaged; the damaged parts are left out{cost}");
        }
        if flaws.is_cut {
            complain!("runwind: warning: {name} is cut short; read as far as it is whole");
        }
        if self.first.as_ref().map_or(self.reader.is_followed(), |first| first.is_followed) {
            complain!(
                "runwind: warning: {name} holds more than one recording, or other data after one; \
                 only the first is read"
            );
        }
        let partial = partial_path(&self.path);
        if partial.exists() {
            let partial = text::path(&partial);
            say!("runwind: warning: a run that has not ended well is in {partial}");
        }
    }
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", text::path(path))
}
