// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What is sampled or probed: a command, running processes or threads, or the whole machine.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, Result};
use runwind_client::{Errno, Session, Target};
use runwind_collector::Collector;
use runwind_probe::Libraries;
use runwind_runtimes::{opened_by, PROGRAMS};

use crate::workload::Reserved;
use crate::{process, workload, Confinement, Observer, Process, Start};

/// A process that makes threads faster than they are listed has them covered by inheritance.
const ATTACH_ROUNDS: usize = 8;

/// What a run follows, and for how long.
pub struct Targets {
    pub(crate) processes: Vec<Process>,
    all_cpus: bool,
    confinement: Option<Confinement>,
    pub(crate) duration: Option<Duration>,
    pub(crate) command: Vec<OsString>,
    pub(crate) reserved: Reserved,
}

impl Targets {
    /// A confinement without processes is of the whole machine. `command` may be empty.
    pub fn new(
        processes: Vec<Process>,
        all_cpus: bool,
        confinement: Option<Confinement>,
        duration: Option<Duration>,
        command: Vec<OsString>,
    ) -> Self {
        let all_cpus = all_cpus || (confinement.is_some() && processes.is_empty());
        Self { processes, all_cpus, confinement, duration, command, reserved: Reserved::Nothing }
    }

    /// Whether the run starts a command.
    pub fn has_command(&self) -> bool {
        !self.command.is_empty()
    }

    /// Sends the command's standard output to standard error, since the profile takes the former.
    pub fn reserve_standard_output(&mut self) {
        self.reserved = Reserved::StandardOutput;
    }

    /// Gives the command `/dev/null` for each of its streams that is a terminal, which a view takes.
    pub fn reserve_terminal(&mut self) {
        self.reserved = Reserved::Terminal;
    }

    /// Whether the command is the target, and does not only say for how long.
    pub fn is_command(&self) -> bool {
        self.processes.is_empty() && !self.all_cpus
    }

    /// What is followed, for people: `make -j4`, `nginx (71)` or `all CPUs`.
    pub fn text(&self) -> String {
        if self.is_command() {
            return Vec::from_iter(self.command.iter().map(|word| word.to_string_lossy()))
                .join(" ");
        }
        let named = self.processes.iter().map(|process| {
            let id = process.thread.unwrap_or(process.pid);
            format!("{} ({id})", process.thread_status(id, "Name").unwrap_or_default())
        });
        let parts =
            Vec::from_iter(named.chain(self.confinement.iter().flat_map(Confinement::texts)));
        if parts.is_empty() {
            "all CPUs".to_owned()
        } else {
            parts.join(", ")
        }
    }

    /// The processes that are targets now, unless all are.
    pub(crate) fn running(&self) -> Vec<u32> {
        match &self.confinement {
            Some(confinement) if self.processes.is_empty() => confinement.processes(),
            _ => self.processes.iter().map(|process| process.pid).collect(),
        }
    }

    /// The processes that are targets now.
    pub(crate) fn all_running(&self) -> Vec<u32> {
        if self.all_cpus && self.confinement.is_none() {
            process::all()
        } else {
            self.running()
        }
    }

    /// The command's program, if that is the target.
    pub(crate) fn program(&self) -> Option<PathBuf> {
        workload::locate(self.command.first().filter(|_| self.is_command())?)
    }

    /// The programs whose tables are worth loading beforehand. The first is the command's, if any.
    pub fn programs(&self) -> Vec<Option<PathBuf>> {
        let running = self.processes.iter().map(|process| Some(process.program()));
        std::iter::once(self.program()).chain(running).collect()
    }

    /// Tells the module of the interpreters that the targets have or may start. Gives it the cached
    /// tables of what the processes have mapped, which saves hand-offs.
    pub fn preload_libraries(&self, collector: &Collector) {
        let running = self.all_running();
        if !running.is_empty() {
            collector.preload_interpreters(|| mapped_files(running), false);
        }
        // The command's own comes first, since only the start of a long search is waited for.
        let program = self.program();
        let expected = || {
            let usual = PROGRAMS.iter().filter_map(|name| workload::locate(name.as_ref()));
            let program = program.map(workload::interpreter_of);
            let opened = Vec::from_iter(program.as_deref().and_then(opened_by));
            [opened, needed_files(program), needed_files(usual)].concat()
        };
        collector.preload_interpreters(expected, true);
        let pids = Vec::from_iter(self.processes.iter().map(Process::pid));
        if !pids.is_empty() {
            collector.preload_cached(|| mapped_files(pids));
        }
    }

    /// Starts on all that runs already.
    pub fn start(
        &self,
        session: &Session,
        start: impl Start,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        if let Some(confinement) = &self.confinement {
            confinement.apply(session)?;
        }
        for process in &self.processes {
            attach(session, process, start)?;
        }
        self.mention_children(observer);
        if self.all_cpus {
            start(session, Target::AllCpus)?;
        }
        Ok(())
    }

    /// Only the children that a process makes from now on are followed with it.
    fn mention_children(&self, observer: &mut dyn Observer) {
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
        observer.warn(&format!(
            "children that run already are not followed ({count}); for them too, use {remedy}"
        ));
    }
}

/// The files that `processes` have mapped.
pub(crate) fn mapped_files(processes: Vec<u32>) -> Vec<PathBuf> {
    let mut libraries = Libraries::default();
    processes.into_iter().for_each(|pid| libraries.add_process(pid));
    libraries.paths()
}

/// The files that `programs` would map.
fn needed_files(programs: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut libraries = Libraries::default();
    programs.into_iter().for_each(|program| libraries.add_program(&program));
    libraries.paths()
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
            let inherit = process.thread.is_none();
            match start(session, Target::Thread { tid, inherit, on_exec: false }) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CpuList;

    #[test]
    fn the_text_has_the_command_only_if_that_is_the_target() {
        let text = |all_cpus, confinement| {
            let command = vec!["sleep".into(), "1".into()];
            Targets::new(Vec::new(), all_cpus, confinement, None, command).text()
        };
        assert_eq!(text(false, None), "sleep 1");
        assert_eq!(text(true, None), "all CPUs");
        assert_eq!(
            text(false, Confinement::find(CpuList::parse("0").ok(), None).unwrap()),
            "CPU 0"
        );
    }

    #[test]
    fn the_text_has_the_name_and_number_of_a_process() {
        let mut child =
            std::process::Command::new("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
        // The name changes a moment after `spawn` has seen the exec.
        let comm = format!("/proc/{}/comm", child.id());
        while std::fs::read(&comm).unwrap() != b"cat\n" {
            std::thread::yield_now();
        }
        let processes = vec![Process::find(child.id()).unwrap()];
        let text = Targets::new(processes, false, None, None, Vec::new()).text();
        child.wait().unwrap();
        assert_eq!(text, format!("cat ({})", child.id()));
    }
}
