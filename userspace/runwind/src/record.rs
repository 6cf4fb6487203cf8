// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind record`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, ensure, Result};
use runwind_client::Session;
use runwind_elf::TableCache;
use runwind_profile::recording::DEFAULT_PATH;
use runwind_profile::{Description, Rate, Unit};

use crate::sink::{OutputOptions, Sink};
use crate::targets::{TargetOptions, Targets};
use crate::walk_options::WalkOptions;

#[derive(clap::Args)]
pub struct Args {
    /// Samples per second of CPU time
    #[arg(short = 'F', long = "freq", value_name = "HZ", default_value_t = 999)]
    frequency: u32,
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

pub fn run(Args { frequency, output, shape, walk, targets }: Args) -> Result<ExitCode> {
    let targets = Targets::find(targets)?;
    let collector = walk.open(Some(TableCache::for_user()))?;
    let most = collector.session().info()?.max_frequency;
    ensure!((1..=most).contains(&frequency), "-F takes a frequency from 1 to {most} Hz");
    if let Some(most) = kernel_frequency_limit().filter(|&most| frequency > most) {
        bail!("the kernel allows {most} Hz; lower -F, or raise kernel.perf_event_max_sample_rate");
    }
    let description =
        Description::starting_now("cpu-clock", Unit::Samples, Rate::Frequency(frequency.into()));
    let sink = Sink::new(shape.create(&output)?.described(description), ());
    let start = move |session: &Session, target| session.start(target, frequency);
    targets.start(&collector, start)?;
    targets.run(collector, start, sink)
}

/// Above this, the kernel drops samples without telling anyone.
fn kernel_frequency_limit() -> Option<u32> {
    std::fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").ok()?.trim().parse().ok()
}
