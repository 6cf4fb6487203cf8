// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind report`.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, Context, Result};
use runwind_profile::recording::{Reader, DEFAULT_PATH};
use runwind_profile::text::{self, counted};
use runwind_profile::{
    is_standard_output, partial_path, Format, Metadata, Output, Overview, Replay, Scratch, Summary,
    STANDARD_STREAM,
};

use crate::destination::{format_parser, Destination};
use crate::output_options::DetailOptions;
use crate::progress::Progress;
use crate::terminal::{complain, say, QuietOption};
use crate::WRONG_USAGE;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  runwind report --functions 10
  runwind report -o flame.svg
  runwind report old.data -o profile.pprof
  runwind report --format perf.data -o perf.data
  runwind report --format folded | grep malloc")]
pub struct Args {
    /// What `runwind record` or `runwind probe` wrote. - is the standard input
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
    let path = args.input.as_ref().unwrap_or(&args.recording);
    let name = text::path(path);
    let cannot_read = || format!("cannot read {name}");
    let input = open_input(path)?;
    // A pipe has none.
    let start = (&input).stream_position().ok();
    // A bar would get between the lines of a format that goes to the terminal.
    let is_shown = destination.as_ref().is_some_and(|chosen| is_standard_output(&chosen.path))
        && io::stdout().is_terminal();
    let size = if is_shown { 0 } else { input.metadata()?.len() };
    let scratch =
        destination.as_ref().map_or_else(Scratch::default, |to| Scratch::beside(&to.path));
    // Frames may be revised at the very end, so some formats must wait for that.
    let reads_twice = destination.as_ref().is_some_and(|to| to.format.spells_out_frames());
    let replay =
        (reads_twice && !input.metadata()?.is_file()).then(|| Replay::new(&input, &scratch));
    let pass = |title| {
        let source: Box<dyn Read> = match &replay {
            Some(replay) => Box::new(replay.clone()),
            None => Box::new(&input),
        };
        Progress::new(title).reading(source, size)
    };
    let mut reader = Reader::new(pass("reading")).with_context(cannot_read)?.with_scratch(&scratch);
    let output = destination.map(|chosen| open_output(&chosen, &input)).transpose()?;
    let mut next = reader.next_sample().with_context(cannot_read)?;
    let (description, detail) = (reader.metadata().description.clone(), args.detail.detail());
    let mut output = output.map(|output| output.described(description.clone()).with_detail(detail));

    let (mut overview, mut summary) = (Overview::new(&scratch), Summary::default());
    while let Some(sample) = next {
        summary.add(reader.tables(), &sample);
        match &mut output {
            Some(_) if reads_twice => {}
            Some(output) => output.write(reader.tables(), &sample)?,
            None => overview.add(reader.tables(), &sample)?,
        }
        next = reader.next_sample().with_context(cannot_read)?;
    }
    let is_followed = reader.is_followed();
    let metadata = Metadata { detail, ..reader.metadata().clone() };
    (summary.description, summary.losses, summary.end) =
        (description, metadata.losses, metadata.end);

    if let Some(mut output) = output {
        if reads_twice {
            if replay.is_none() {
                (&input).seek(SeekFrom::Start(start.unwrap_or(0))).with_context(cannot_read)?;
            }
            reader.rewind(pass("writing")).with_context(cannot_read)?;
            for _ in 0..summary.samples {
                let Some(sample) = reader.next_sample().with_context(cannot_read)? else { break };
                output.write(reader.tables(), &sample)?;
            }
        }
        *output.metadata() = metadata.clone();
        output.finish(reader.tables())?;
    } else {
        let mut out = BufWriter::new(io::stdout().lock());
        let context = runwind_profile::Context { tables: reader.tables(), metadata: &metadata };
        overview.write(context, args.functions, args.min_percent, &mut out)?;
        out.flush()?;
    }
    warn_of_flaws(&name, &metadata, is_followed);
    let partial = partial_path(path);
    if partial.exists() {
        let partial = text::path(&partial);
        say!("runwind: warning: a run that has not ended well is in {partial}");
    }
    say!("{summary}");
    Ok(ExitCode::SUCCESS)
}

/// `--quiet` does not hide these, since the output would pass for that of the whole file.
pub fn warn_of_flaws(name: &str, metadata: &Metadata, is_followed: bool) {
    let flaws = metadata.flaws;
    if flaws.is_damaged {
        let dropped = counted(flaws.dropped_samples, metadata.description.quantity.noun());
        let cost =
            if flaws.dropped_samples > 0 { format!(", with {dropped}") } else { String::new() };
        complain!("runwind: warning: {name} is damaged; the damaged parts are left out{cost}");
    }
    if flaws.is_cut {
        complain!("runwind: warning: {name} is cut short; read as far as it is whole");
    }
    if is_followed {
        complain!(
            "runwind: warning: {name} holds more than one recording, or other data after one; \
             only the first is read"
        );
    }
}

pub fn open_input(path: &Path) -> Result<File> {
    if path.as_os_str() == STANDARD_STREAM {
        return Ok(io::stdin().as_fd().try_clone_to_owned()?.into());
    }
    let name = text::path(path);
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            bail!("{name} does not exist; make a recording with `runwind record`")
        }
        other => other.with_context(|| format!("cannot read {name}")),
    }
}

/// `None` stands for the overview.
fn destination(args: &Args) -> Result<Option<Destination>> {
    let path = args.output.as_deref().unwrap_or(Path::new(STANDARD_STREAM));
    if args.format.is_none() && path.as_os_str() == STANDARD_STREAM {
        return Ok(None);
    }
    Ok(Some(Destination::choose(path, args.format, None)?))
}

fn open_output(Destination { path, format }: &Destination, input: &File) -> Result<Output> {
    let input = input.metadata()?;
    let named = if path.as_os_str() == STANDARD_STREAM { Path::new("/dev/stdout") } else { path };
    let is_input =
        |status: fs::Metadata| (status.dev(), status.ino()) == (input.dev(), input.ino());
    if input.is_file() && fs::metadata(named).is_ok_and(is_input) {
        bail!("{} is the recording being read; name another file with -o", text::path(named));
    }
    Ok(Output::with_format(path, *format)?)
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.0..=100.0).contains(number));
    number.ok_or("expected a number from 0 to 100")
}
