// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The flags that shape an output.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{ensure, Result};
use runwind_profile::recording::DEFAULT_PATH;
use runwind_profile::{Detail, Format, Output, Rotation, STANDARD_STREAM};

use crate::destination::{format_parser, Destination};

#[derive(clap::Args)]
pub struct DetailOptions {
    /// Show inlined functions as frames, in folded stacks too
    #[arg(long, overrides_with = "no_inline")]
    inline: bool,
    /// Show only functions that have a frame of their own
    #[arg(long)]
    no_inline: bool,
    /// Show each frame's source file and line
    #[arg(long)]
    lines: bool,
    #[command(flatten)]
    native: NativeOption,
}

#[derive(clap::Args)]
pub struct NativeOption {
    /// Show an interpreter's own native frames beside the Python, Ruby, PHP, JavaScript or Java functions that it runs
    #[arg(long)]
    native: bool,
}

impl NativeOption {
    pub fn detail(&self) -> Detail {
        Detail { native: self.native, ..Detail::default() }
    }
}

impl DetailOptions {
    pub fn detail(&self) -> Detail {
        Detail {
            inlined: (self.inline || self.no_inline).then_some(self.inline),
            lines: self.lines,
            ..self.native.detail()
        }
    }
}

#[derive(clap::Args)]
pub struct OutputOptions {
    /// Write FILE in the format of its extension: .data (a recording, as without one), .folded, .svg,
    /// .jsonl, .pprof, .json (Firefox Profiler) or .perf (perf script). - is the standard output
    /// [default: runwind.data]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write this format whatever the extension. Without -o, all but data go to standard output
    #[arg(long, value_parser = format_parser())]
    format: Option<Format>,
    /// Write a pprof file for each INTERVAL, such as 10s or 5m, with its time in the name
    #[arg(long, value_name = "INTERVAL", value_parser = crate::time_span::a_second_or_more)]
    rotate: Option<Duration>,
    #[command(flatten)]
    detail: DetailOptions,
}

impl OutputOptions {
    pub fn destination(&self) -> Result<Destination> {
        let path = match (&self.output, self.format) {
            (Some(path), _) => path,
            (None, _) if self.rotate.is_some() => Path::new("runwind.pprof"),
            (None, None | Some(Format::Recording)) => Path::new(DEFAULT_PATH),
            (None, Some(_)) => Path::new(STANDARD_STREAM),
        };
        if self.rotate.is_some() {
            ensure!(
                Format::of_path(path) == Some(Format::Pprof)
                    && self.format.is_none_or(|format| format == Format::Pprof),
                "--rotate writes pprof files; end the name after -o in .pprof or .pb.gz"
            );
        }
        Destination::choose(path, self.format, Some(Format::Recording))
    }

    pub fn create(&self, destination: &Destination) -> Result<(Option<Rotation>, Output)> {
        let Destination { path, format } = destination;
        let Some(interval) = self.rotate else {
            let output = Output::with_format(path, *format)?;
            return Ok((None, output.with_detail(self.detail.detail())));
        };
        let (rotation, output) = Rotation::start(path, *format, interval)?;
        Ok((Some(rotation), output))
    }
}
