// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind report`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use runwind_profile::recording::DEFAULT_PATH;
use runwind_profile::{
    is_standard_output, Context, Extract, Format, Metadata, Output, Overview, Scratch,
    STANDARD_STREAM,
};

use crate::destination::{format_parser, Destination};
use crate::output_options::DetailOptions;
use crate::query_options::{Query, QueryOptions};
use crate::source::{Plan, Source};
use crate::terminal::{complain, say, QuietOption};
use crate::WRONG_USAGE;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  runwind report --functions 10
  runwind report -o flame.svg
  runwind report --state off-cpu --ignore epoll_wait --sort total
  runwind report --callers malloc --time 2s..5s
  runwind report old.data -o profile.pprof
  runwind report --format perf.data -o perf.data
  runwind report --format folded | grep malloc")]
pub struct Args {
    /// What `runwind record` or `runwind probe` wrote, or the folder of `runwind agent`. - is the standard input
    #[arg(default_value = DEFAULT_PATH)]
    recording: PathBuf,
    /// Another way to give the recording, as in perf
    #[arg(short, long, value_name = "RECORDING", conflicts_with = "recording")]
    input: Option<PathBuf>,
    /// Write FILE in the format of its extension: .folded, .svg, .jsonl, .pprof, .json (Firefox
    /// Profiler), .perf (perf script) or .data. - is the standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write this format whatever the extension, and without -o to standard output
    #[arg(long, value_parser = format_parser())]
    format: Option<Format>,
    /// How many functions to list
    #[arg(long, value_name = "N", default_value_t = 20, conflicts_with_all = ["output", "format"])]
    functions: usize,
    /// Leave calls with a smaller share of the samples out of the tree
    #[arg(long, value_name = "PERCENT", default_value_t = 1.0, value_parser = percentage)]
    #[arg(conflicts_with_all = ["output", "format"])]
    min_percent: f64,
    #[command(flatten)]
    detail: DetailOptions,
    #[command(flatten)]
    quiet: QuietOption,
    /// As in perf. It changes nothing, since the report is always text
    #[arg(long = "stdio")]
    _stdio: bool,
    /// perf's option, which gets a pointer to ours if it has a value
    #[arg(short = 'g', long, hide = true, num_args = 0..=1)]
    call_graph: Option<Option<String>>,
    #[command(flatten)]
    query: QueryOptions,
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.quiet.apply();
    if let Some(Some(_)) = args.call_graph {
        complain!(
            "runwind: -g takes no value; the call tree is always shown, down to --min-percent"
        );
        return Ok(ExitCode::from(WRONG_USAGE));
    }
    let destination = destination(&args)?;
    let (query, detail) = (Query::from(args.query), args.detail.detail());
    let format = destination.as_ref().map(|to| to.format);
    if query.arrangement.order.is_some() && format.is_some_and(|format| format != Format::Folded) {
        say!("runwind: warning: --sort changes nothing, since this format has an order of its own");
    }
    // A bar would get between the lines of a format that goes to the terminal.
    let is_shown = destination.as_ref().is_some_and(|chosen| is_standard_output(&chosen.path))
        && io::stdout().is_terminal();
    let scratch =
        destination.as_ref().map_or_else(Scratch::default, |to| Scratch::beside(&to.path));
    let plan = Plan {
        query: &query,
        scratch: &scratch,
        detail: format.map_or(detail, |format| format.shown(detail)),
        needs_final_names: format.is_some_and(Format::spells_out_frames),
        shows_progress: !is_shown,
    };
    let mut source = Source::open(args.input.as_ref().unwrap_or(&args.recording), plan)?;
    let output = destination.map(|chosen| open_output(&chosen, &source)).transpose()?;
    Source::prepare(&mut [&mut source])?;
    let arranged = |source: &Source| Metadata {
        detail,
        arrangement: query.arrangement,
        ..source.metadata.clone()
    };

    let summary = if let Some(output) = output {
        let mut output = output.described(source.metadata.description.clone()).with_detail(detail);
        let is_part = format == Some(Format::Recording) && query.changes_samples();
        let mut extract = is_part.then(|| Extract::new(&scratch));
        let summary = source.read(|tables, sample| match &mut extract {
            Some(extract) => {
                let copy = extract.copy(tables, sample);
                Ok(output.write(extract.tables(), &copy)?)
            }
            None => Ok(output.write(tables, sample)?),
        })?;
        *output.metadata() = arranged(&source);
        output.finish(extract.as_ref().map_or(source.tables(), Extract::tables))?;
        summary
    } else {
        let mut overview = Overview::new(&scratch).described(&source.metadata.description);
        let summary = source.read(|tables, sample| Ok(overview.add(tables, sample)?))?;
        let mut out = BufWriter::new(io::stdout().lock());
        let context = Context { tables: source.tables(), metadata: &arranged(&source) };
        overview.write(context, args.functions, args.min_percent, &mut out)?;
        out.flush()?;
        summary
    };
    source.warn_of_flaws();
    say!("{summary}");
    Ok(ExitCode::SUCCESS)
}

/// `None` stands for the overview.
fn destination(args: &Args) -> Result<Option<Destination>> {
    let path = args.output.as_deref().unwrap_or(Path::new(STANDARD_STREAM));
    if args.format.is_none() && path.as_os_str() == STANDARD_STREAM {
        return Ok(None);
    }
    Ok(Some(Destination::choose(path, args.format, None)?))
}

fn open_output(Destination { path, format }: &Destination, source: &Source) -> Result<Output> {
    source.refuse_as_output(path)?;
    Ok(Output::with_format(path, *format)?)
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..=100.0).contains(number));
    number.ok_or("expected a number from 0 to 100")
}
