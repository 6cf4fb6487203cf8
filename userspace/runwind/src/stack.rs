// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind stack`.

mod goroutines;
mod mutexes;
mod show;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{bail, Result};
use runwind_recorder::{thread_stacks, Observer, Process, Stacks};

use crate::console::Console;
use crate::output_options::NativeOption;
use crate::walk_options::WalkOptions;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  runwind stack 1234\n  runwind stack --json --timeout 2 1234")]
pub struct Args {
    /// The process, or any of its threads
    #[arg(required_unless_present = "pid_option")]
    pid: Option<u32>,
    /// Another way to give the process, as in perf
    #[arg(short = 'p', long = "pid", value_name = "PID", conflicts_with = "pid")]
    pid_option: Option<u32>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// List the goroutines of a Go program too, whether they run or wait
    #[arg(long)]
    goroutines: bool,
    /// Print what is known after this long, and fail
    #[arg(long, visible_alias = "deadline", value_name = "TIME", default_value = "10s")]
    #[arg(value_parser = crate::time_span::parse)]
    timeout: Duration,
    #[command(flatten)]
    native: NativeOption,
    #[command(flatten)]
    walk: WalkOptions,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let process = Process::find(args.pid.or(args.pid_option).expect("clap requires one"))?;
    let (collector, detail) = (args.walk.open(None)?, args.native.detail());
    let Stacks { threads, mutexes, goroutines, problem, warnings } =
        thread_stacks(&process, collector, detail, args.goroutines, args.timeout)?;
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        show::json(process.pid(), &threads, &mutexes, goroutines.as_deref(), &mut out)?;
    } else {
        show::text(&threads, &mut out)?;
        mutexes::text(&mutexes, &threads, &mut out)?;
        goroutines::text(&goroutines.unwrap_or_default(), &mut out)?;
    }
    out.flush()?;
    Console::default().warn_of_objects(&warnings);
    match threads.values().filter(|thread| !thread.trace.is_answer()).count() {
        0 => problem.map_or(Ok(ExitCode::SUCCESS), Err),
        late => bail!("{late} of the threads did not answer in time; a longer --timeout may help"),
    }
}
