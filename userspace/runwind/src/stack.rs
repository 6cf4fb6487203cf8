// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind stack`.

mod ask;
mod show;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::sync::{mpsc, Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{bail, Result};

use crate::process::Process;
use crate::walk_options::{allow_many_objects, print_warnings, WalkOptions};
use ask::Answers;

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
    /// Print what is known after this long, and fail
    #[arg(long, visible_alias = "deadline", value_name = "TIME", default_value = "10s")]
    #[arg(value_parser = crate::time_span::parse)]
    timeout: Duration,
    #[command(flatten)]
    walk: WalkOptions,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let process = Process::find(args.pid.or(args.pid_option).expect("clap requires one"))?;
    let mut collector = args.walk.open(None)?;
    allow_many_objects();
    let (pid, answers) = (process.pid, Answers::for_threads_of(&process));
    if answers.threads.is_empty() || process.has_exited() {
        bail!("process {pid} has exited; `ps -e` lists those that run");
    }

    // Reading the target's files can hang just as the target does, so it is not this thread's job.
    let answers = Arc::new(Mutex::new(answers));
    let (done, outcome) = mpsc::channel();
    let shared = answers.clone();
    std::thread::spawn(move || {
        done.send(ask::ask_all(&mut collector, &shared).map(|()| collector.warnings()))
    });
    let warnings = outcome.recv_timeout(args.timeout).ok().transpose()?;

    let answers = answers.lock().unwrap_or_else(PoisonError::into_inner);
    let mut out = BufWriter::new(io::stdout().lock());
    let groups = show::group(&answers.threads);
    match args.json {
        true => show::json(pid, &groups, &mut out)?,
        false => show::text(&groups, &mut out)?,
    }
    out.flush()?;
    print_warnings(&warnings.unwrap_or_default());
    match answers.threads.values().filter(|thread| !thread.settled).count() {
        0 => Ok(ExitCode::SUCCESS),
        late => bail!("{late} of the threads did not answer in time; a longer --timeout may help"),
    }
}
