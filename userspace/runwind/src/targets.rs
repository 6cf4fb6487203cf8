// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What is sampled or probed: a command, running processes, or the whole machine.

mod interrupt;
mod workload;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, Result};
use nix::sys::signal::Signal;
use runwind_client::{Errno, Session, Target};
use runwind_collector::Collector;

use crate::process::Process;
use crate::sink::{Notes, Sink};
use crate::walk_options::{allow_many_objects, print_warnings};
use workload::Workload;

/// A process that makes threads faster than they are listed has them covered by inheritance.
const ATTACH_ROUNDS: usize = 8;

#[derive(clap::Args)]
#[group(id = "target", required = true, multiple = true)]
pub struct TargetOptions {
    /// Follow these running processes and their new children, until they or CMD end, or Ctrl-C
    #[arg(short, long, value_name = "PID", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Follow everything that runs, until CMD ends or Ctrl-C
    #[arg(short, long, conflicts_with = "pid")]
    all_cpus: bool,
    /// The command to run, and without -p or -a to follow with its threads and children
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Has the session follow a target. It runs between fork and exec too, so it must not allocate.
pub trait Start:
    Fn(&Session, Target) -> runwind_client::Result<()> + Copy + Send + Sync + 'static
{
}
impl<F: Fn(&Session, Target) -> runwind_client::Result<()> + Copy + Send + Sync + 'static> Start
    for F
{
}

pub struct Targets {
    pub processes: Vec<Process>,
    all_cpus: bool,
    command: Vec<OsString>,
}

impl Targets {
    pub fn find(TargetOptions { pid, all_cpus, command }: TargetOptions) -> Result<Self> {
        let processes = pid.into_iter().map(Process::find).collect::<Result<_>>()?;
        Ok(Self { processes, all_cpus, command })
    }

    /// Whether the command is the target, and does not only say for how long.
    pub fn is_command(&self) -> bool {
        self.processes.is_empty() && !self.all_cpus
    }

    /// The command's program, if that is the target.
    pub fn program(&self) -> Option<PathBuf> {
        workload::locate(self.command.first().filter(|_| self.is_command())?)
    }

    /// Starts on all that runs already.
    pub fn start(&self, collector: &Collector, start: impl Start) -> Result<()> {
        collector.preload(self.program().as_deref());
        for process in &self.processes {
            collector.preload(Some(&process.program()));
            attach(collector.session(), process, start)?;
        }
        if self.all_cpus {
            start(collector.session(), Target::AllCpus)?;
        }
        Ok(())
    }

    /// Runs any command, and fills `sink` until the end. Returns the status to exit with.
    pub fn run(
        &self,
        mut collector: Collector,
        start: impl Start,
        mut sink: Sink<impl Notes>,
    ) -> Result<ExitCode> {
        let Self { processes, command, .. } = self;
        let following = self.is_command().then(|| (collector.session().clone(), start));
        let spawned =
            command.split_first().map(|(name, rest)| Workload::spawn(name, rest, following));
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
}

/// Threads come and go meanwhile, so they are listed until no new one turns up.
fn attach(session: &Session, process: &Process, start: impl Start) -> Result<()> {
    let mut tried = HashSet::new();
    let mut attached = false;
    for _ in 0..ATTACH_ROUNDS {
        let new: Vec<_> = process.threads().into_iter().filter(|&tid| tried.insert(tid)).collect();
        if new.is_empty() {
            break;
        }
        for tid in new {
            match start(session, Target::Thread { tid, inherit: true, on_exec: false }) {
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
