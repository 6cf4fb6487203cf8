// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind record`.

mod events;
mod measure;

use std::process::ExitCode;

use anyhow::Result;
use runwind_elf::TableCache;
use runwind_profile::is_standard_output;

use crate::sink::{OutputOptions, Sink};
use crate::targets::{TargetOptions, Targets};
use crate::terminal::QuietOption;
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
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    walk: WalkOptions,
    #[command(flatten)]
    quiet: QuietOption,
    /// As in perf. It changes nothing, since every sample has its whole stack
    #[arg(short = 'g')]
    _stacks: bool,
    /// As in perf. It changes nothing, whatever the mode
    #[arg(long = "call-graph", value_name = "MODE")]
    _call_graph: Option<String>,
    #[command(flatten)]
    targets: TargetOptions,
}

pub fn run(Args { measure, output: options, walk, quiet, targets, .. }: Args) -> Result<ExitCode> {
    quiet.apply();
    let destination = options.destination()?;
    let (measure, mut targets) = (Measure::from(measure), Targets::find(targets)?);
    let mut collector = walk.open(Some(TableCache::for_user()))?;
    measure.check(collector.session())?;
    let output = options.create(&destination)?;
    measure.prepare(&mut collector, output.rotates());
    if is_standard_output(&destination.path) {
        targets.reserve_standard_output();
    } else if !destination.path.starts_with("/dev") {
        // A device may be the terminal.
        targets.show_status();
    }
    targets.preload(&collector);
    // The description has the start of the run, which the conversion of tables is no part of.
    let sink = Sink::new(output.described(measure.description()), None);
    targets.start(&collector, measure.start())?;
    targets.run(collector, measure.start(), sink)
}
