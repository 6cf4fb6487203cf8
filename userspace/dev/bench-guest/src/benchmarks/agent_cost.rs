// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `runwind agent` costs a busy machine, and whether that grows.

use std::collections::HashSet;
use std::fs;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{ensure, Context, Result};
use nix::libc;
use nix::sys::signal::{kill, Signal};
use nix::unistd::Pid;
use runwind_backend::Backend;
use serde_json::{json, Value};

use super::memory::{settled_kernel_bytes, MIB};
use super::{Benchmark, Clock};
use crate::command::{self, line};
use crate::instructions::{cpu_time, living};
use crate::mix::{Mix, CYCLE};
use crate::recording::empty_table_cache;

pub const COST: Benchmark =
    Benchmark { name: "agent_cost", clock: Clock::Instructions, portable: false, measure: cost };
pub const MEMORY: Benchmark =
    Benchmark { name: "agent_memory", clock: Clock::Real, portable: false, measure: memory };

const CGROUP: &str = "/sys/fs/cgroup/mix.service";
/// The agent's default.
const INTERVAL: Duration = Duration::from_secs(60);
/// Each round is the same work, so a run without the agent can be short.
const BARE_ROUNDS: usize = 8 * CYCLE;
/// The short run. The long one lasts ten times as long.
const SHORT_RUN: Duration = Duration::from_secs(30);

struct Agent {
    process: Child,
    backend: Backend,
}

impl Agent {
    fn start(options: &str) -> Result<Self> {
        let backend = Backend::start(None);
        let arguments = format!("agent --folder /tmp/agent --otlp {} {options}", backend.url());
        let process = Command::new("runwind").args(arguments.split_whitespace()).spawn()?;
        Ok(Self { process, backend })
    }

    fn cpu_time(&self) -> Result<f64> {
        Ok(cpu_time(self.process.id() as i32).context("the agent has gone")? as f64)
    }

    fn status_mib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        Ok(number_after(field, &status)? / 1024.0)
    }

    /// Fails unless the server has had the mix's work, in whole stacks, for most of `busy` nanoseconds.
    fn finish(mut self, busy: f64) -> Result<Value> {
        end(&mut self.process)?;
        let (mut all, mut incomplete, mut programs) = (0, 0, HashSet::new());
        for profile in self.backend.take_profiles() {
            programs.extend(profile.attributes.get("process.executable.name").cloned());
            for sample in profile.samples {
                all += sample.nanoseconds;
                incomplete += sample.nanoseconds * u64::from(sample.folded().starts_with("[inc"));
            }
        }
        ensure!(all as f64 > 0.8 * busy, "the server has {all} of {busy} ns");
        ensure!(100 * incomplete < all, "{incomplete} of {all} ns are in incomplete stacks");
        ensure!(programs.len() >= 5, "the server has only {programs:?}");
        Ok(json!({ "seconds": all as f64 / 1e9, "programs": programs.len() }))
    }
}

/// While the guest is idle, as in a wait for a file, its clock jumps to the next timer. The agent
/// would then pay for time in which nobody worked.
struct IdleSpinner(Arc<()>);

impl IdleSpinner {
    fn start() -> Self {
        let spinner = Self(Arc::new(()));
        let owner = Arc::downgrade(&spinner.0);
        std::thread::spawn(move || {
            // SAFETY: The parameter is valid, and 0 is the calling thread.
            unsafe {
                libc::sched_setscheduler(
                    0,
                    libc::SCHED_IDLE,
                    &libc::sched_param { sched_priority: 0 },
                )
            };
            while owner.strong_count() > 0 {}
        });
        spinner
    }
}

/// The same work is done twice without the agent, which shows how exact the difference is.
fn cost() -> Result<Value> {
    command::run(&line("mount -t cgroup2 cgroup2 /sys/fs/cgroup", &[]))?;
    fs::create_dir(CGROUP)?;
    fs::write(format!("{CGROUP}/cgroup.procs"), "0")?;
    Mix::copy_files_to_memory()?;
    let mut mix = Mix::start()?;
    // As after any earlier run, the table cache has the libraries that are seldom sampled.
    let mut recorder = Command::new("runwind").args("record -qa -F 2000".split(' ')).spawn()?;
    mix.run(CYCLE)?;
    end(&mut recorder)?;
    mix.age()?;
    let _busy = IdleSpinner::start();
    let start = Instant::now();
    let before = instructions(&mut mix, BARE_ROUNDS)? / BARE_ROUNDS as f64;
    let cycle = start.elapsed() / (BARE_ROUNDS / CYCLE) as u32;
    let rounds = CYCLE * INTERVAL.div_duration_f64(cycle) as usize;

    let agent = Agent::start("")?;
    // Symbols are read once, and the first connection has the kernel fill a table.
    while agent.backend.received().is_empty() {
        mix.run(CYCLE)?;
    }
    // The next interval then ends well within the run.
    mix.run(2 * CYCLE)?;
    let (at_start, start) = (agent.cpu_time()?, Instant::now());
    let sampled = instructions(&mut mix, rounds)?;
    let (own, elapsed) = (agent.cpu_time()? - at_start, start.elapsed());
    ensure!(agent.backend.received().len() == 2, "the run has not the end of one interval");
    let received = agent.finish(sampled)?;

    let after = instructions(&mut mix, BARE_ROUNDS)? / BARE_ROUNDS as f64;
    let bare = rounds as f64 * (before + after) / 2.0;
    Ok(json!({
        "agent_percent": 100.0 * (sampled - bare) / bare,
        "percent_in_the_agents_process": 100.0 * own / bare,
        "percent_between_bare_runs": 100.0 * (after - before).abs() / before,
        "percent_busy": 100.0 * sampled / elapsed.as_nanos() as f64,
        "seconds": elapsed.as_secs_f64(),
        "bare_instructions": bare as u64,
        "instructions_of_the_agents_start": at_start as u64,
        "received": received,
    }))
}

/// What the machine executes meanwhile, but for this process, which is the server too.
fn instructions(mix: &mut Mix, rounds: usize) -> Result<f64> {
    let so_far = || -> Result<f64> {
        let is_kernel = |pid: &i32| fs::read_link(format!("/proc/{pid}/exe")).is_err();
        let kernel: i64 = living()?.iter().filter(|(pid, _)| is_kernel(pid)).map(|one| one.1).sum();
        let in_cgroup =
            number_after("usage_usec", &fs::read_to_string(format!("{CGROUP}/cpu.stat"))?)?;
        let own = cpu_time(std::process::id() as i32).context("no clock")?;
        Ok(1e3 * in_cgroup + (kernel - own) as f64)
    };
    let before = so_far()?;
    mix.run(rounds)?;
    Ok(so_far()? - before)
}

/// The intervals are short, so that whatever each of them leaves behind adds up.
fn memory() -> Result<Value> {
    let mut mix = Mix::start()?;
    empty_table_cache()?;
    let (kernel_before, start) = (settled_kernel_bytes()?, Instant::now());
    let agent = Agent::start("--interval 2s")?;
    let (mut figures, mut totals) = (json!({}), Vec::new());
    for length in [SHORT_RUN, 10 * SHORT_RUN] {
        while start.elapsed() < length {
            mix.run(1)?;
        }
        let (peak, kernel) = (agent.status_mib("VmHWM:")?, settled_kernel_bytes()? - kernel_before);
        figures[format!("after_{}_s", length.as_secs())] = json!({
            "peak_resident_mib": peak,
            "resident_mib": agent.status_mib("VmRSS:")?,
            "kernel_mib": kernel / MIB,
            "descriptors": fs::read_dir(format!("/proc/{}/fd", agent.process.id()))?.count(),
        });
        totals.push(peak + kernel / MIB);
    }
    figures["received"] = agent.finish((10 * SHORT_RUN).as_nanos() as f64 / 2.0)?;
    figures["agent_mib"] = totals[1].into();
    figures["agent_growth"] = (totals[1] / totals[0]).into();
    Ok(figures)
}

fn end(runwind: &mut Child) -> Result<()> {
    kill(Pid::from_raw(runwind.id() as i32), Signal::SIGTERM)?;
    ensure!(runwind.wait()?.success(), "runwind has failed");
    Ok(())
}

fn number_after(name: &str, text: &str) -> Result<f64> {
    let number = text.split_whitespace().skip_while(|&word| word != name).nth(1);
    Ok(number.with_context(|| format!("there is no {name}"))?.parse()?)
}
