// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The flags that shape an output.

use std::path::Path;
use std::time::Duration;

use anyhow::{ensure, Result};
use runwind_profile::recording::DEFAULT_PATH;
use runwind_profile::{Detail, Format, Output};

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
}

impl DetailOptions {
    pub fn detail(&self) -> Detail {
        Detail {
            inlined: (self.inline || self.no_inline).then_some(self.inline),
            lines: self.lines,
        }
    }
}

#[derive(clap::Args)]
pub struct OutputOptions {
    /// Write a pprof file for each INTERVAL, such as 10s or 5m, with its time in the name
    #[arg(long, value_name = "INTERVAL", value_parser = crate::time_span::a_second_or_more)]
    rotate: Option<Duration>,
    #[command(flatten)]
    detail: DetailOptions,
}

impl OutputOptions {
    pub fn create(&self, path: &Path) -> Result<Output> {
        let Some(interval) = self.rotate else {
            return Ok(Output::create(path)?.with_detail(self.detail.detail()));
        };
        let path = if path == Path::new(DEFAULT_PATH) { Path::new("runwind.pprof") } else { path };
        ensure!(
            Format::of_path(path) == Some(Format::Pprof),
            "--rotate writes pprof files; end the name after -o in .pprof or .pb.gz"
        );
        Ok(Output::rotating(path, interval)?)
    }
}
