// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind report`.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{anyhow, bail, Context, Result};
use clap::builder::PossibleValuesParser;
use runwind_profile::recording::{Reader, DEFAULT_PATH};
use runwind_profile::{partial_path, text, Format, Output, Overview, Summary};

use crate::progress::Progress;
use crate::sink::DetailOptions;
use crate::terminal::say;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  runwind report --functions 10
  runwind report -o flame.svg
  runwind report old.data -o profile.pprof
  runwind report --format folded | grep malloc")]
pub struct Args {
    /// What `runwind record` or `runwind probe` wrote
    #[arg(default_value = DEFAULT_PATH)]
    recording: PathBuf,
    /// Write FILE in the format of its extension: .folded, .svg, .jsonl, .pprof, .json (Firefox
    /// Profiler), .perf (perf script) or .data
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write this format whatever the extension, and without -o to standard output
    #[arg(long, value_parser = PossibleValuesParser::new(Format::ALL.map(|(name, _)| name)))]
    format: Option<String>,
    /// How many functions to list
    #[arg(long, value_name = "N", default_value_t = 20, conflicts_with_all = ["output", "format"])]
    functions: usize,
    /// Leave calls with a smaller share of the samples out of the tree
    #[arg(long, value_name = "PERCENT", default_value_t = 1.0, value_parser = percentage)]
    #[arg(conflicts_with_all = ["output", "format"])]
    min_percent: f64,
    #[command(flatten)]
    detail: DetailOptions,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let name = text::path(&args.recording);
    let cannot_read = || format!("cannot read {name}");
    let input = match File::open(&args.recording) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            bail!("{name} does not exist; make a recording with `runwind record`")
        }
        other => other.with_context(cannot_read)?,
    };
    // A bar would get between the lines of a format that goes to the terminal.
    let is_shown = args.format.is_some() && args.output.is_none() && io::stdout().is_terminal();
    let size = if is_shown { 0 } else { input.metadata()?.len() };
    let pass = |title| Reader::new(Progress::new(title).reading(&input, size));
    let mut reader = pass("reading").with_context(cannot_read)?;
    let output = open_output(&args, &input)?;
    let mut next = reader.next_sample().with_context(cannot_read)?;
    let mut output = output.map(|output| {
        output.described(reader.description().clone()).with_detail(args.detail.detail())
    });

    let mut overview = Overview::default();
    let mut summary = Summary::default();
    overview.detail = args.detail.detail();
    overview.description = reader.description().clone();
    summary.description = reader.description().clone();
    // Frames may be revised at the very end, so some formats must wait for that.
    let waits = output.as_ref().is_some_and(|output| output.format().spells_out_frames());
    let reads_twice = waits && input.metadata()?.is_file();
    let mut held = Vec::new();
    while let Some(sample) = next {
        summary.add(reader.tables(), &sample);
        match &mut output {
            Some(_) if waits => held.extend((!reads_twice).then_some(sample)),
            Some(output) => output.write(reader.tables(), &sample)?,
            None => overview.add(&sample),
        }
        next = reader.next_sample().with_context(cannot_read)?;
    }
    summary.lost = reader.lost();

    if let Some(mut output) = output {
        held.iter().try_for_each(|sample| output.write(reader.tables(), sample))?;
        if reads_twice {
            (&input).rewind().with_context(cannot_read)?;
            let mut again = pass("writing").with_context(cannot_read)?;
            for _ in 0..summary.samples {
                let Some(sample) = again.next_sample().with_context(cannot_read)? else { break };
                output.write(reader.tables(), &sample)?;
            }
        }
        output.set_lost(reader.lost());
        output.set_end(reader.end());
        output.finish(reader.tables())?;
    } else {
        let mut out = BufWriter::new(io::stdout().lock());
        overview.write(reader.tables(), args.functions, args.min_percent, &mut out)?;
        out.flush()?;
    }
    if reader.is_cut() {
        say!("runwind: warning: {name} is cut short; read up to its last whole record");
    }
    let partial = partial_path(&args.recording);
    if partial.exists() {
        let partial = text::path(&partial);
        say!("runwind: warning: a run that has not ended well is in {partial}");
    }
    say!("{summary}");
    Ok(ExitCode::SUCCESS)
}

/// `None` stands for the overview.
fn open_output(args: &Args, input: &File) -> Result<Option<Output>> {
    let (path, format) =
        match (args.output.as_deref(), args.format.as_deref().and_then(Format::named)) {
            (None, None) => return Ok(None),
            (None, Some(Format::Recording | Format::Pprof)) if io::stdout().is_terminal() => {
                bail!("that format is binary; name a file for it with -o")
            }
            (path, Some(format)) => (path.unwrap_or(Path::new("/dev/stdout")), format),
            (Some(path), None) => (path, Format::of_path(path).ok_or_else(|| no_format(path))?),
        };
    let input = input.metadata()?;
    if fs::metadata(path).is_ok_and(|it| (it.dev(), it.ino()) == (input.dev(), input.ino())) {
        bail!("{} is the recording being read; name another file with -o", text::path(path));
    }
    Ok(Some(Output::with_format(path, format)?))
}

fn no_format(path: &Path) -> anyhow::Error {
    let known = Format::ALL.iter().filter(|(_, format)| format.has_extension());
    let known = Vec::from_iter(known.map(|(extension, _)| format!(".{extension}"))).join(", ");
    anyhow!(
        "cannot tell the format of {}; end it in one of {known}, or give --format",
        text::path(path)
    )
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..=100.0).contains(number));
    number.ok_or("expected a number from 0 to 100")
}
