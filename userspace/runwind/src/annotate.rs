// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind annotate`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::builder::NonEmptyStringValueParser;
use indexmap::IndexSet;
use runwind_profile::recording::DEFAULT_PATH;
use runwind_profile::selection::Criterion;
use runwind_profile::{
    text, Annotation, AnnotationError, AnnotationRequest, Context, Detail, EventId, Scratch,
};

use crate::query_options::Query;
use crate::shown;
use crate::source::{Plan, Source};
use crate::terminal::complain;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  runwind annotate parse_line
  runwind annotate Store.save old.data
  runwind annotate main --binary build/server --source-dir src")]
pub struct Args {
    /// A name as `runwind report` shows it. Its namespace, class and template arguments may be left out
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    function: String,
    /// What `runwind record` or `runwind probe` wrote. - is the standard input
    #[arg(default_value = DEFAULT_PATH)]
    recording: PathBuf,
    /// Another way to give the recording, as in perf
    #[arg(short, long, value_name = "RECORDING", conflicts_with = "recording")]
    input: Option<PathBuf>,
    /// Which of several functions with that name to show, by its number in their list
    #[arg(long, value_name = "N")]
    pick: Option<usize>,
    /// The program or library that has the function, if that has moved. Its build ID must match
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Look for source files in this folder first
    #[arg(long, value_name = "FOLDER")]
    source_dir: Option<PathBuf>,
    /// How many lines or instructions to show before and after each that has samples
    #[arg(long, value_name = "N", default_value_t = 5)]
    context: usize,
    /// Count only this event or probe [default: all probes, or else the first event]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    /// Show the whole function
    #[arg(long, conflicts_with = "context")]
    all: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Args { function, recording, input, pick, binary, source_dir, context, event, all } = args;
    if let Some(folder) = &source_dir {
        folder.read_dir().with_context(|| format!("cannot read {}", text::path(folder)))?;
    }
    let context = if all { usize::MAX } else { context };
    let request = AnnotationRequest { function, pick, binary, source_folder: source_dir, context };

    let criteria = Vec::from_iter(event.map(|name| Criterion::Event(vec![name])));
    let (query, scratch) = (Query { criteria, ..Query::default() }, Scratch::default());
    let plan = Plan {
        query: &query,
        scratch: &scratch,
        detail: Detail::default(),
        needs_final_names: false,
        shows_progress: true,
    };
    let mut source = Source::open(&input.unwrap_or(recording), plan)?;
    Source::prepare(&mut [&mut source])?;
    let mut annotation = Annotation::new(&scratch);
    let description = &source.metadata.description;
    let takes_first = description.has_separate_events() && query.criteria.is_empty();
    if takes_first {
        complain!("runwind: this counts {}; --event picks another", shown(&description.events[0]));
    }
    source.read(|tables, sample| {
        if !takes_first || sample.event == EventId::default() {
            annotation.add(tables, sample)?;
        }
        Ok(())
    })?;
    source.warn_of_flaws();

    let (mut out, mut warnings) = (BufWriter::new(io::stdout().lock()), Vec::new());
    let context = Context { tables: source.tables(), metadata: &source.metadata };
    let written = annotation.write(context, &request, &mut warnings, &mut out);
    let written = written.and_then(|()| Ok(out.flush()?));
    for warning in IndexSet::<String>::from_iter(warnings) {
        complain!("runwind: warning: {}", shown(warning));
    }
    match written {
        Ok(()) => Ok(ExitCode::SUCCESS),
        // `main` would escape the ends of the list's lines.
        Err(error @ AnnotationError::Ambiguous { .. }) => {
            complain!("runwind: {error}");
            Ok(ExitCode::FAILURE)
        }
        // `main` knows a closed pipe by this type.
        Err(AnnotationError::Io(error)) => Err(error.into()),
        Err(error) => Err(error.into()),
    }
}
