// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind record`.

mod events;
mod measure;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use runwind_elf::TableCache;
use runwind_profile::recording::DEFAULT_PATH;

use crate::sink::{OutputOptions, Sink};
use crate::targets::{TargetOptions, Targets};
use crate::walk_options::WalkOptions;
use measure::{Measure, MeasureOptions};

const EXAMPLES: &str = "\
Examples:
  runwind record -o cpu.svg -- ./program
  runwind record --off-cpu -o waits.svg -p 1234 --duration 10s
  runwind record --wall -G system.slice/nginx.service
  runwind record -e page-faults -c 1 -t 1235
  runwind record -e cycles:u -C 0-3 --duration 5s";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    measure: MeasureOptions,
    /// Write FILE in the format of its extension: .folded, .svg, .jsonl, .pprof, .json (Firefox
    /// Profiler), .perf (perf script), or else a recording
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_PATH)]
    output: PathBuf,
    #[command(flatten)]
    shape: OutputOptions,
    #[command(flatten)]
    walk: WalkOptions,
    #[command(flatten)]
    targets: TargetOptions,
}

pub fn run(Args { measure, output: path, shape, walk, targets }: Args) -> Result<ExitCode> {
    let (measure, mut targets) = (Measure::from(measure), Targets::find(targets)?);
    let mut collector = walk.open(Some(TableCache::for_user()))?;
    measure.check(collector.session())?;
    let output = shape.create(&path)?.described(measure.description());
    measure.prepare(&mut collector, output.rotates());
    // Such as /dev/stdout, which may be the terminal.
    if !path.starts_with("/dev") {
        targets.show_status();
    }
    let sink = Sink::new(output, None);
    targets.start(&collector, measure.start())?;
    targets.run(collector, measure.start(), sink)
}
