// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind record`.

mod interrupt;
mod workload;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure, Result};
use nix::sys::signal::Signal;
use runwind_client::{Errno, Session, Target};
use runwind_collector::{Collector, Namer, Stack};
use runwind_elf::TableCache;
use runwind_profile::recording::DEFAULT_PATH;
use runwind_profile::{Output, OutputError, Summary};

use crate::process::Process;
use crate::walk_options::{allow_many_objects, print_warnings, WalkOptions};
use workload::Workload;

/// How soon the end of the target is noticed.
const POLL_TIME: Duration = Duration::from_millis(20);
/// The most of a recording that a SIGKILL can cost.
const FLUSH_TIME: Duration = Duration::from_millis(250);
/// A process that makes threads faster than they are listed has them covered by inheritance.
const ATTACH_ROUNDS: usize = 8;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true).multiple(true))]
pub struct Args {
    /// Samples per second of CPU time
    #[arg(short = 'F', long = "freq", value_name = "HZ", default_value_t = 999)]
    frequency: u32,
    /// Write FILE in the format of its extension: .folded, .svg, .jsonl, or else a recording
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_PATH)]
    output: PathBuf,
    /// Sample these running processes and their new children, until they or CMD end, or Ctrl-C
    #[arg(short, long, value_name = "PID", value_delimiter = ',', group = "target")]
    pid: Vec<u32>,
    /// Sample everything that runs, until CMD ends or Ctrl-C
    #[arg(short, long, group = "target", conflicts_with = "pid")]
    all_cpus: bool,
    #[command(flatten)]
    walk: WalkOptions,
    /// The command to run, and without -p or -a to sample with its threads and children
    #[arg(value_name = "CMD", trailing_var_arg = true, group = "target")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let processes = args.pid.iter().map(|&id| Process::find(id)).collect::<Result<Vec<_>>>()?;
    let mut collector = args.walk.open(Some(TableCache::for_user()))?;
    let session = collector.session().clone();
    let most = session.info()?.max_frequency;
    ensure!((1..=most).contains(&args.frequency), "-F takes a frequency from 1 to {most} Hz");
    if let Some(most) = kernel_frequency_limit().filter(|&most| args.frequency > most) {
        bail!("the kernel allows {most} Hz; lower -F, or raise kernel.perf_event_max_sample_rate");
    }
    let mut sink = Sink::new(Output::create(&args.output)?);

    let samples_command = processes.is_empty() && !args.all_cpus;
    let program = args.command.first().filter(|_| samples_command);
    collector.preload(program.and_then(|name| workload::locate(name)).as_deref());
    for process in &processes {
        collector.preload(Some(&process.program()));
        attach(&session, process, args.frequency)?;
    }
    if args.all_cpus {
        session.start(Target::AllCpus, args.frequency)?;
    }
    let sampling = samples_command.then_some((session, args.frequency));
    let spawned =
        args.command.split_first().map(|(name, rest)| Workload::spawn(name, rest, sampling));
    let mut workload = match spawned.transpose() {
        Ok(workload) => workload,
        Err(status) => return Ok(status),
    };
    interrupt::catch()?;
    allow_many_objects();

    let all_gone = || !processes.is_empty() && processes.iter().all(Process::has_exited);
    let recorded = sink.record(&mut collector, || {
        interrupt::received().is_some()
            || all_gone()
            || workload.as_mut().is_some_and(Workload::has_exited)
    });
    let recorded = recorded.and_then(|()| sink.finish(&collector));
    // If the recording failed, the command still runs to its end, unsampled.
    collector.session().stop()?;
    let outlived_targets = all_gone() && workload.as_mut().is_some_and(|it| !it.has_exited());
    let status = match workload {
        Some(mut workload) if outlived_targets => {
            workload.signal(Signal::SIGTERM);
            workload.wait(None).map(|_| ExitCode::SUCCESS)?
        }
        Some(workload) => workload.wait(interrupt::received())?,
        None => ExitCode::SUCCESS,
    };
    let summary = recorded?;
    print_warnings(&collector.warnings());
    eprintln!("{summary}");
    Ok(status)
}

/// Above this, the kernel drops samples without telling anyone.
fn kernel_frequency_limit() -> Option<u32> {
    std::fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate").ok()?.trim().parse().ok()
}

/// Threads come and go meanwhile, so they are listed until no new one turns up.
fn attach(session: &Session, process: &Process, frequency: u32) -> Result<()> {
    let mut tried = HashSet::new();
    let mut attached = false;
    for _ in 0..ATTACH_ROUNDS {
        let new: Vec<_> = process.threads().into_iter().filter(|&tid| tried.insert(tid)).collect();
        if new.is_empty() {
            break;
        }
        for tid in new {
            match session.start(Target::Thread { tid, inherit: true, on_exec: false }, frequency) {
                Err(error) if error.errno() == Some(Errno::ESRCH) => {}
                Err(error) if error.errno() != Some(Errno::EEXIST) => return Err(error.into()),
                _ => attached = true,
            }
        }
    }
    if !attached {
        bail!("process {} has exited; `ps -e` lists those that run", process.pid);
    }
    Ok(())
}

/// Where stacks go.
struct Sink {
    namer: Namer,
    summary: Summary,
    output: Output,
    failure: Option<OutputError>,
}

impl Sink {
    fn new(output: Output) -> Self {
        Self { namer: Namer::default(), summary: Summary::default(), output, failure: None }
    }

    fn add(&mut self, stack: Stack) {
        let sample = self.namer.name(&stack);
        self.summary.add(self.namer.tables(), &sample);
        if self.failure.is_none() {
            self.failure = self.output.write(self.namer.tables(), &sample).err();
        }
    }

    fn flush(&mut self, collector: &Collector) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.summary.lost = collector.session().counters()?.samples_lost;
        self.output.set_lost(self.summary.lost);
        Ok(self.output.flush()?)
    }

    fn record(
        &mut self,
        collector: &mut Collector,
        mut is_over: impl FnMut() -> bool,
    ) -> Result<()> {
        let mut flushed = Instant::now();
        while !is_over() {
            collector.poll(POLL_TIME, &mut |stack| self.add(stack))?;
            if flushed.elapsed() >= FLUSH_TIME {
                self.flush(collector)?;
                flushed = Instant::now();
            }
        }
        Ok(collector.stop(&mut |stack| self.add(stack))?)
    }

    fn finish(mut self, collector: &Collector) -> Result<Summary> {
        self.flush(collector)?;
        self.output.finish(self.namer.tables())?;
        Ok(self.summary)
    }
}
