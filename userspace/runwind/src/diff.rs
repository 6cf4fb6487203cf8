// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind diff`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, Result};
use runwind_profile::diff::{Diff, Scale, Side};
use runwind_profile::{
    is_standard_output, text, write_profile, Context, Format, Grouping, Metadata, Scratch,
    StackCounts, STANDARD_STREAM,
};

use crate::choice::one_of;
use crate::destination::Destination;
use crate::output_options::DetailOptions;
use crate::query_options::{Query, QueryOptions};
use crate::source::{Plan, Source};
use crate::terminal::{say, QuietOption};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  runwind diff runwind.data.old runwind.data
  runwind diff before.data after.data -o diff.svg
  runwind diff before.data after.data --scale none --sort total
  runwind diff before.data after.data --comm worker --callers malloc")]
pub struct Args {
    /// The recording to compare with
    before: PathBuf,
    /// The recording whose changes are shown
    after: PathBuf,
    /// Also write FILE: a differential flame graph as .svg, or its stacks as .folded
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write this format whatever the extension, and without -o in place of the table
    #[arg(long, value_parser = ["svg", "folded"])]
    format: Option<String>,
    /// Scale BEFORE to AFTER's duration, to its total, or not at all [default: duration]
    #[arg(long, value_name = "TO", value_parser = one_of(Scale::ALL, Scale::name))]
    scale: Option<Scale>,
    /// How many functions to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    functions: usize,
    #[command(flatten)]
    detail: DetailOptions,
    #[command(flatten)]
    quiet: QuietOption,
    #[command(flatten)]
    query: QueryOptions,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.quiet.apply();
    let destination = destination(&args)?;
    let detail = args.detail.detail();
    let detail = destination.as_ref().map_or(detail, |to| to.format.shown(detail));
    let mut query = Query::from(args.query);
    let arrangement = query.arrangement;
    // The threads of two runs share their names, and not their IDs.
    query.arrangement.grouping.take_if(|by| *by == Grouping::Thread);
    let scratch =
        destination.as_ref().map_or_else(Scratch::default, |to| Scratch::beside(&to.path));
    let plan = Plan {
        query: &query,
        scratch: &scratch,
        detail,
        needs_final_names: false,
        shows_progress: true,
    };

    let paths = [&args.before, &args.after];
    let mut sources = [Source::open(paths[0], plan)?, Source::open(paths[1], plan)?];
    if let Some(to) = &destination {
        sources.iter().try_for_each(|source| source.refuse_as_output(&to.path))?;
    }
    Source::prepare(&mut sources.each_mut())?;
    let mut read = Vec::new();
    for source in &mut sources {
        let mut counts = StackCounts::new(&scratch);
        let summary = source.read(|tables, sample| Ok(counts.add(tables, sample)?))?;
        read.push((counts, Metadata { detail, arrangement, ..source.metadata.clone() }, summary));
    }
    let sides = [0, 1].map(|index| {
        let (counts, metadata, summary) = &read[index];
        let context = Context { tables: sources[index].tables(), metadata };
        Side { name: text::path(paths[index]), counts, context, duration: summary.duration() }
    });
    let diff = Diff::new(sides, args.scale)?;

    if let Some(Destination { path, format }) = &destination {
        write_profile(path, |out| match format {
            Format::Svg => diff.write_flame_graph(out),
            _ => diff.write_folded(out),
        })?;
    }
    if !destination.is_some_and(|to| is_standard_output(&to.path)) {
        let mut out = BufWriter::new(io::stdout().lock());
        diff.write_table(args.functions, &mut out)?;
        out.flush()?;
    }
    for ((source, path), (.., summary)) in sources.iter().zip(paths).zip(&read) {
        source.warn_of_flaws();
        say!("{}: {summary}", text::path(path));
    }
    Ok(ExitCode::SUCCESS)
}

/// `None` stands for the table alone.
fn destination(args: &Args) -> Result<Option<Destination>> {
    let path = args.output.as_deref().unwrap_or(Path::new(STANDARD_STREAM));
    match args.format.as_deref().and_then(Format::named).or_else(|| Format::of_path(path)) {
        Some(format @ (Format::Svg | Format::Folded)) => {
            Ok(Some(Destination { path: path.to_owned(), format }))
        }
        None if path.as_os_str() == STANDARD_STREAM => Ok(None),
        _ => bail!(
            "diff cannot write {}; end it in .svg or .folded, or give --format",
            text::path(path)
        ),
    }
}
