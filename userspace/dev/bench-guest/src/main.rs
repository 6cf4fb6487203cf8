// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The benchmarks that need the module, and the driver of `make bench`. scripts/bench runs this.

mod benchmarks;
mod chain;
mod command;
mod driver;
mod instructions;
mod mix;
mod perf_event;
mod perf_script;
mod recording;
mod results;
mod sampler;
mod stock;

use std::path::Path;
use std::{env, fs};

use anyhow::{ensure, Context, Result};
use clap::Parser;

/// In the guest's memory, so that the shared folder is not what is measured.
const SCRATCH: &str = "/dev/shm/bench";
/// The variable that names the folder which the guest shares with QEMU.
const SHARED_FOLDER: &str = "BENCH_SHARED_FOLDER";

#[derive(Parser)]
enum Role {
    /// On the host: boot the guests, run the native half, and gather the figures
    Drive(driver::Args),
    /// In a guest: print a line of JSON for each of these benchmarks
    Measure { names: Vec<String> },
}

fn main() -> Result<()> {
    match Role::parse() {
        Role::Drive(args) => driver::run(args),
        Role::Measure { names } => measure(&names),
    }
}

fn measure(names: &[String]) -> Result<()> {
    ensure!(env::var_os("RUST_UNWIND_GUEST").is_some(), "this runs only inside scripts/vm");
    fs::create_dir(SCRATCH)?;
    for program in fs::read_dir("programs")? {
        let program = program?;
        fs::copy(program.path(), Path::new(SCRATCH).join(program.file_name()))?;
    }
    env::set_var(SHARED_FOLDER, env::current_dir()?);
    env::set_current_dir(SCRATCH)?;
    env::set_var("TMPDIR", SCRATCH);
    env::set_var("RUNWIND_CACHE", Path::new(SCRATCH).join(recording::TABLE_CACHE));

    for name in names {
        eprintln!("==> {name}");
        let figures = (benchmarks::named(name)?.measure)().with_context(|| name.clone())?;
        println!("{}", serde_json::json!([name, figures]));
    }
    Ok(())
}
