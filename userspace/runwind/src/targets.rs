// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What is sampled or probed: a command, running processes or threads, or the whole machine.

mod confinement;
mod status;
mod workload;

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{stdout, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure, Result};
use runwind_client::{Errno, Session, Target};
use runwind_collector::Collector;

use crate::interrupt;
use crate::process::Process;
use crate::progress::Progress;
use crate::sink::Sink;
use crate::terminal::say;
use crate::walk_options::{allow_many_objects, print_warnings};
use confinement::{Confinement, CpuList};
use status::StatusLine;
use workload::Workload;

/// A process that makes threads faster than they are listed has them covered by inheritance.
const ATTACH_ROUNDS: usize = 8;

#[derive(clap::Args)]
#[command(group(
    clap::ArgGroup::new("target")
        .required(true)
        .multiple(true)
        .args(["pid", "tid", "all_cpus", "cpu", "cgroup", "command"])
))]
pub struct TargetOptions {
    /// Follow these running processes and their new children, until they or CMD end, or Ctrl-C
    #[arg(short, long, value_name = "PID", value_delimiter = ',')]
    pid: Vec<u32>,
    /// Follow these running threads, and none that they make
    #[arg(short, long, value_name = "TID", value_delimiter = ',')]
    tid: Vec<u32>,
    /// Follow everything that runs, until CMD ends or Ctrl-C
    #[arg(short, long, conflicts_with_all = ["pid", "tid"])]
    all_cpus: bool,
    /// Keep to these CPUs, such as 0,2-3. Without -p or -t, this implies -a
    #[arg(short = 'C', long, value_name = "CPUS", value_parser = CpuList::parse)]
    cpu: Option<CpuList>,
    /// Keep to this cgroup and those beneath it. Without -p or -t, this implies -a
    #[arg(short = 'G', long, value_name = "NAME")]
    cgroup: Option<PathBuf>,
    /// Stop after TIME, such as 500ms, 10s or 5m, and end CMD: by SIGTERM, and 3 s later by SIGKILL
    #[arg(long, value_name = "TIME", value_parser = crate::time_span::parse)]
    duration: Option<Duration>,
    /// The command to run, and without another target to follow with its threads and children
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Fails unless the module has `feature`, which takes a kernel with `CONFIG_option`.
pub fn require_feature(session: &Session, feature: u32, action: &str, option: &str) -> Result<()> {
    ensure!(
        session.info()?.features & u64::from(feature) != 0,
        "the loaded module cannot {action}; load a newer one, on a kernel with CONFIG_{option}"
    );
    Ok(())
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
    confinement: Option<Confinement>,
    duration: Option<Duration>,
    command: Vec<OsString>,
    shows_status: bool,
    is_stdout_reserved: bool,
}

impl Targets {
    pub fn find(options: TargetOptions) -> Result<Self> {
        let TargetOptions { pid, tid, all_cpus, cpu, cgroup, duration, command } = options;
        // A thread that is named twice keeps the reach that it got first.
        let found =
            pid.into_iter().map(Process::find).chain(tid.into_iter().map(Process::find_thread));
        let processes = found.collect::<Result<Vec<_>>>()?;
        let confinement = Confinement::find(cpu, cgroup)?;
        let all_cpus = all_cpus || (confinement.is_some() && processes.is_empty());
        Ok(Self {
            processes,
            all_cpus,
            confinement,
            duration,
            command,
            shows_status: false,
            is_stdout_reserved: false,
        })
    }

    /// Has a terminal show how the run is going, unless that would overwrite a command's output.
    pub fn show_status(&mut self) {
        self.shows_status = self.command.is_empty() || !stdout().is_terminal();
    }

    /// Sends the command's standard output to standard error, since the profile takes the former.
    pub fn reserve_standard_output(&mut self) {
        self.is_stdout_reserved = true;
    }

    /// Whether the command is the target, and does not only say for how long.
    pub fn is_command(&self) -> bool {
        self.processes.is_empty() && !self.all_cpus
    }

    /// The processes that are targets now, unless all are.
    pub fn running(&self) -> Vec<u32> {
        match &self.confinement {
            Some(confinement) if self.processes.is_empty() => confinement.processes(),
            _ => self.processes.iter().map(|process| process.pid).collect(),
        }
    }

    /// The command's program, if that is the target.
    pub fn program(&self) -> Option<PathBuf> {
        workload::locate(self.command.first().filter(|_| self.is_command())?)
    }

    /// Gives the module the tables of the targets' programs.
    pub fn preload(&self, collector: &Collector) {
        preload(collector, self.program().as_deref());
        for process in &self.processes {
            preload(collector, Some(&process.program()));
        }
    }

    /// Starts on all that runs already.
    pub fn start(&self, collector: &Collector, start: impl Start) -> Result<()> {
        if let Some(confinement) = &self.confinement {
            confinement.apply(collector.session())?;
        }
        for process in &self.processes {
            attach(collector.session(), process, start)?;
        }
        self.mention_children();
        if self.all_cpus {
            start(collector.session(), Target::AllCpus)?;
        }
        Ok(())
    }

    /// Only the children that a process makes from now on are followed with it.
    fn mention_children(&self) {
        const MOST_NAMED: usize = 20;
        let named = Vec::from_iter(self.processes.iter().map(|process| process.pid));
        let mut children = Vec::from_iter(self.processes.iter().flat_map(Process::children));
        children.retain(|child| !named.contains(child) && *child != std::process::id());
        if children.is_empty() {
            return;
        }
        let all = Vec::from_iter(named.iter().chain(&children).map(u32::to_string)).join(",");
        let remedy =
            if children.len() > MOST_NAMED { "-G or -a".into() } else { format!("-p {all}") };
        let count = children.len();
        say!("runwind: warning: children that run already are not followed ({count}); for them too, use {remedy}");
    }

    /// Runs any command, and fills `sink` until the end. Returns the status to exit with.
    pub fn run(
        &self,
        mut collector: Collector,
        start: impl Start,
        mut sink: Sink,
    ) -> Result<ExitCode> {
        let Self { processes, command, .. } = self;
        let following = self.is_command().then(|| (collector.session().clone(), start));
        interrupt::catch_all()?;
        let spawned = command
            .split_first()
            .map(|(name, rest)| Workload::spawn(name, rest, self.is_stdout_reserved, following));
        let mut workload = match spawned.transpose() {
            Ok(workload) => workload,
            Err(status) => return Ok(status),
        };
        interrupt::catch_even_if_ignored()?;
        allow_many_objects();

        let all_gone = || !processes.is_empty() && processes.iter().all(Process::has_exited);
        let (session, began) = (collector.session().clone(), Instant::now());
        let mut status_line = self.shows_status.then(StatusLine::new).flatten();
        let is_time_up = || self.duration.is_some_and(|duration| began.elapsed() >= duration);
        let recorded = sink.record(&mut collector, || {
            if let Some(line) = &mut status_line {
                line.refresh(&session);
            }
            is_time_up()
                || interrupt::count() > 0
                || all_gone()
                || workload.as_mut().is_some_and(Workload::has_exited)
        });
        drop(status_line);
        let ends_command = is_time_up() || all_gone();
        let recorded = recorded.and_then(|()| sink.finish(&collector));
        // If the recording failed, the command still runs to its end, unsampled.
        collector.session().stop()?;
        let status = match workload {
            Some(workload) => workload.wait(|| ends_command || is_time_up())?,
            None => ExitCode::SUCCESS,
        };
        let summary = recorded?;
        print_warnings(&collector.warnings());
        say!("{summary}");
        Ok(status)
    }
}

pub fn preload(collector: &Collector, program: Option<&Path>) {
    Progress::of_conversion(|progress| collector.preload_with_progress(program, progress));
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
            match start(
                session,
                Target::Thread { tid, inherit: process.thread.is_none(), on_exec: false },
            ) {
                Err(error) if error.errno() == Some(Errno::ESRCH) => {}
                Err(error) if error.errno() != Some(Errno::EEXIST) => return Err(error.into()),
                _ => attached = true,
            }
        }
    }
    if !attached {
        if let Some(tid) = process.thread {
            bail!("thread {tid} has exited; `ps -eL` lists those that run");
        }
        bail!("process {} has exited; `ps -e` lists those that run", process.pid);
    }
    Ok(())
}
