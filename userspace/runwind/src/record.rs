// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind record`.

use std::process::ExitCode;

use anyhow::{ensure, Result};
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
/// A live megabyte is then right to about 4%, even among freed blocks of its own site and size.
const DEFAULT_HEAP_PERIOD: u64 = 2 << 10;
/// The most that any module has taken. The kernel's own limit is usually higher.
const MAX_FREQUENCY: u32 = 20_000;

const EXAMPLES: &str = "\
Examples:
  runwind record -o cpu.svg -- ./program
  runwind record --off-cpu -o waits.svg -p 1234 --duration 10s
  runwind record --wall -G system.slice/nginx.service
  runwind record -e page-faults -c 1 -t 1235
  runwind record -e cycles:u -C 0-3 --duration 5s
  runwind record -e context-switches,page-faults -a
  runwind record --heap -o leaks.svg -- ./program";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    measure: MeasureOptions,
    /// Measure the bytes that are allocated, and those still live at the end. -c is the bytes for each sample [default: 2048]
    #[arg(long, conflicts_with_all = ["event", "frequency", "off_cpu", "wall", "wakers", "rotate"])]
    heap: bool,
    /// Show why each wait lasted, and the stack of whoever ended it. Without --wall, it implies --off-cpu
    #[arg(long, conflicts_with = "event")]
    wakers: bool,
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

/// The events of one `-e`.
#[derive(Clone)]
struct Events(Vec<NamedEvent>);

#[derive(clap::Args, Default)]
pub struct MeasureOptions {
    /// Sample by these events, as perf spells them: page-faults, cycles:u, r1a8, cpu/event=0x3c/ or
    /// sched:sched_switch. `runwind list` shows them [default: cpu-clock]
    #[arg(short, long, value_parser = |text: &str| NamedEvent::parse(text).map(Events))]
    event: Vec<Events>,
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

impl MeasureOptions {
    pub fn measure(self) -> Result<Measure> {
        let Self { event, frequency, count, off_cpu, wall } = self;
        let mut events = Vec::from_iter(event.into_iter().flat_map(|Events(events)| events));
        if events.is_empty() && !off_cpu {
            events.push(NamedEvent::default());
        }
        ensure!(
            frequency.is_none() || !events.iter().all(NamedEvent::is_tracepoint),
            "a tracepoint has no frequency; -c N samples one hit in N"
        );
        let frequency = frequency.unwrap_or_else(|| allowed_frequency(DEFAULT_FREQUENCY));
        let with_rate = |event: NamedEvent| {
            let usual =
                if event.is_tracepoint() { Rate::Period(1) } else { Rate::Frequency(frequency) };
            let rate = event.rate.or(count.map(Rate::Period)).unwrap_or(usual);
            (event, rate)
        };
        Ok(Measure {
            running: events.into_iter().map(with_rate).collect(),
            waits: off_cpu || wall,
            ..Measure::default()
        })
    }
}

impl Args {
    fn take_measure(&mut self) -> Result<Measure> {
        let mut options = std::mem::take(&mut self.measure);
        if self.heap {
            return Ok(Measure {
                heap: Some(options.count.unwrap_or(DEFAULT_HEAP_PERIOD)),
                ..Measure::default()
            });
        }
        options.off_cpu |= self.wakers && !options.wall;
        ensure!(
            !options.off_cpu || options.frequency.is_none() && options.count.is_none(),
            "with --wakers, -F and -c need --wall"
        );
        Ok(Measure { wakers: self.wakers, ..options.measure()? })
    }
}

fn parse_frequency(text: &str) -> Result<u32, &'static str> {
    if text == "max" {
        return Ok(allowed_frequency(MAX_FREQUENCY));
    }
    text.parse().map_err(|_| "expected a number of samples per second, or max")
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let measure = args.take_measure()?;
    let Args { output: options, walk, quiet, targets, .. } = args;
    quiet.apply();
    let destination = options.destination()?;
    let (mut targets, mut console) = (targets.find()?, Console::default());
    let mut collector = walk.open(Some(TableCache::for_user()))?;
    measure.check(collector.session())?;
    let probes = measure.probes(collector.session(), &targets, &mut console)?;
    let (rotation, output) = options.create(&destination)?;
    measure.prepare(&mut collector, rotation.is_some());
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
    targets.start(collector.session(), measure.start(), &mut console)?;
    let hits = probes.map(|probes| probes.attach(collector.session(), &mut console)).transpose()?;
    let sink = Sink::new(output.described(description), rotation, hits).with_wakers(measure.wakers);
    console.run(&targets, collector, measure.start(), sink)
}
