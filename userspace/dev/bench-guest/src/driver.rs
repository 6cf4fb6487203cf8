// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The host's part: runs each benchmark where it belongs.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{ensure, Context, Result};
use serde_json::Value;

use crate::benchmarks::{self, shared_writes::SAMPLED_CPUS, Benchmark, Clock};
use crate::results::{Results, MAIN_ARCHITECTURE, NATIVE};

const GUEST_SECONDS: &str = "3600";

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    arch: String,
    /// The checkout's scripts/
    #[arg(long)]
    scripts: PathBuf,
    /// Where cargo puts programs
    #[arg(long)]
    binaries: PathBuf,
    /// The JSON file to update
    #[arg(long)]
    output: PathBuf,
    names: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let is_main = args.arch == MAIN_ARCHITECTURE;
    let runs_here = |benchmark: &&Benchmark| is_main || benchmark.portable;
    let (native, guest): (Vec<_>, Vec<_>) =
        args.names.iter().partition(|name| is_main && name.split('/').next() == Some(NATIVE));
    let chosen: Vec<_> = match args.names.is_empty() {
        true => benchmarks::ALL.iter().filter(runs_here).collect(),
        false => guest.iter().map(|name| benchmarks::named(name)).collect::<Result<_>>()?,
    };
    ensure!(chosen.iter().all(runs_here), "that needs the programs of an x86_64 guest");
    let with_native = !native.is_empty() || (is_main && args.names.is_empty());

    // If a benchmark fails, its old figures must not pass for new ones.
    let mut results = Results::load(&args.output)?;
    chosen.iter().try_for_each(|benchmark| results.forget(&args.arch, benchmark.name))?;
    if with_native {
        results.forget_native()?;
    }

    // A failure in one place does not cost the figures of the others.
    let mut outcomes = Vec::new();
    for clock in [Clock::Instructions, Clock::Real, Clock::Writes] {
        let names = chosen.iter().filter(|it| it.clock == clock).map(|it| it.name);
        outcomes.push(in_guest(&args, clock, names.collect(), &mut results));
    }
    if with_native {
        let names = native.iter().filter_map(|name| Some(name.split_once('/')?.1));
        outcomes.push(on_host(&args, names.collect(), &mut results));
    }
    results.show();
    outcomes.into_iter().collect()
}

fn in_guest(args: &Args, clock: Clock, names: Vec<&str>, results: &mut Results) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let options = match clock {
        Clock::Instructions => vec!["--count-instructions".to_owned()],
        Clock::Real => Vec::new(),
        Clock::Writes => {
            build(args, "runwind-write-counter")?;
            let plugin = args.binaries.join("librunwind_write_counter.so");
            vec![format!("--cpus={}", SAMPLED_CPUS + 1), format!("--plugin={}", plugin.display())]
        }
    };
    let guest = Command::new(args.scripts.join("vm"))
        .args(["--arch", &args.arch, "--timeout", GUEST_SECONDS])
        .args(options)
        .args(["--", "./runwind-bench-guest", "measure"])
        .args(&names)
        .stderr(Stdio::inherit())
        .output()?;
    for line in serde_json::Deserializer::from_slice(&guest.stdout).into_iter() {
        let (name, figures): (String, Value) = line?;
        results.add(&args.arch, &name, figures)?;
    }
    ensure!(guest.status.success(), "not all of these finished: {}", names.join(", "));
    Ok(())
}

fn on_host(args: &Args, names: Vec<&str>, results: &mut Results) -> Result<()> {
    eprintln!("==> {NATIVE}");
    // One at a time, or runwind's dependencies would be built again with other features.
    build(args, "runwind")?;
    build(args, "runwind-bench-native")?;
    let (program, output) = (args.binaries.join("runwind-bench-native"), "native.json");
    let status = Command::new(program).arg(output).args(names).status()?;
    ensure!(status.success(), "the native benchmarks failed");
    results.add_native(serde_json::from_slice(&fs::read(output)?).context(output)?)
}

fn build(args: &Args, package: &str) -> Result<()> {
    let mut cargo = Command::new(args.scripts.join("cargo"));
    cargo.args(["build", "--release", "--locked", "--quiet", "--package", package]);
    ensure!(cargo.status()?.success(), "{package} does not build");
    Ok(())
}
