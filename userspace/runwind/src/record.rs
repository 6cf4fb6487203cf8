// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind record`.

use std::process::ExitCode;

use anyhow::Result;
use clap::value_parser;
use runwind_client::Rate;
use runwind_elf::TableCache;
use runwind_profile::is_standard_output;
use runwind_recorder::{allowed_frequency, Measure, NamedEvent, Sink};

use crate::console::Console;
use crate::output_options::OutputOptions;
use crate::progress::Progress;
use crate::target_options::TargetOptions;
use crate::terminal::QuietOption;
use crate::walk_options::WalkOptions;

const DEFAULT_FREQUENCY: u32 = 999;
/// The most that any module has taken. The kernel's own limit is usually higher.
const MAX_FREQUENCY: u32 = 20_000;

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

#[derive(clap::Args)]
pub struct MeasureOptions {
    /// Sample by this perf event, such as page-faults, context-switches or cycles:u [default: cpu-clock]
    #[arg(short, long, value_parser = NamedEvent::parse)]
    event: Option<NamedEvent>,
    /// Samples per second of CPU time, or max [default: 999, or the kernel's limit if that is lower]
    #[arg(short = 'F', long = "freq", value_name = "HZ", value_parser = parse_frequency)]
    frequency: Option<u32>,
    /// Take a sample every N events, or N nanoseconds of a clock
    #[arg(short, long, value_name = "N", conflicts_with = "frequency")]
    #[arg(value_parser = value_parser!(u64).range(1..=i64::MAX as u64))]
    count: Option<u64>,
    /// Measure the time that threads do not run: asleep, blocked, or waiting for a CPU
    #[arg(long, conflicts_with_all = ["event", "frequency", "count", "wall"])]
    off_cpu: bool,
    /// Measure time both on and off the CPU
    #[arg(long, conflicts_with = "event")]
    wall: bool,
}

impl From<MeasureOptions> for Measure {
    fn from(MeasureOptions { event, frequency, count, off_cpu, wall }: MeasureOptions) -> Self {
        let frequency = frequency.unwrap_or_else(|| allowed_frequency(DEFAULT_FREQUENCY));
        let rate = count.map_or(Rate::Frequency(frequency), Rate::Period);
        let running = (!off_cpu).then(|| (event.unwrap_or_default(), rate));
        Self { running, waits: off_cpu || wall }
    }
}

fn parse_frequency(text: &str) -> Result<u32, &'static str> {
    if text == "max" {
        return Ok(allowed_frequency(MAX_FREQUENCY));
    }
    text.parse().map_err(|_| "expected a number of samples per second, or max")
}

pub fn run(Args { measure, output: options, walk, quiet, targets, .. }: Args) -> Result<ExitCode> {
    quiet.apply();
    let destination = options.destination()?;
    let (measure, mut targets) = (Measure::from(measure), targets.find()?);
    let mut collector = walk.open(Some(TableCache::for_user()))?;
    measure.check(collector.session())?;
    let (rotation, output) = options.create(&destination)?;
    measure.prepare(&mut collector, rotation.is_some());
    let mut console = Console::default();
    if is_standard_output(&destination.path) {
        targets.reserve_standard_output();
    } else if !destination.path.starts_with("/dev") {
        // A device may be the terminal.
        console.show_status(&targets);
    }
    Progress::preload(&collector, targets.programs());
    targets.preload_libraries(&collector);
    // The description has the start of the run, which the conversion of tables is no part of.
    let description = measure.description().with_target(&targets.text());
    let sink = Sink::new(output.described(description), rotation, None);
    targets.start(collector.session(), measure.start(), &mut console)?;
    console.run(&targets, collector, measure.start(), sink)
}
