// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The options that say what is sampled or probed.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use runwind_recorder::{Confinement, CpuList, Process, Targets};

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

impl TargetOptions {
    pub fn find(self) -> Result<Targets> {
        let Self { pid, tid, all_cpus, cpu, cgroup, duration, command } = self;
        // A thread that is named twice keeps the reach that it got first.
        let found =
            pid.into_iter().map(Process::find).chain(tid.into_iter().map(Process::find_thread));
        let processes = found.collect::<Result<Vec<_>>>()?;
        Ok(Targets::new(processes, all_cpus, Confinement::find(cpu, cgroup)?, duration, command))
    }
}
