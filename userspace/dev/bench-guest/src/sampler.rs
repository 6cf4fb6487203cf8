// SPDX-License-Identifier: GPL-2.0 OR MIT

//! runwind and its peer, `perf record -g`, behind one interface.

use std::fs;

use anyhow::{ensure, Context, Result};
use runwind_profile::recording::DEFAULT_PATH;

use crate::command::{self, line, Line};
use crate::instructions;
use crate::perf_script::{self, PERF_DATA, PERF_SCRIPT};
use crate::recording::Recording;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampler {
    Runwind,
    /// By frame pointers.
    Perf,
}

/// A recording of a program that prints the CPU time of its measured part.
pub struct Run {
    pub in_target: f64,
    /// The instructions of all tasks, from the recorder's start to its end.
    pub in_machine: f64,
}

/// The names of a sample's user frames, innermost first.
pub type Stack = Vec<String>;

impl Sampler {
    /// The build of the C program `stem` that the sampler can unwind.
    pub fn program(self, stem: &str) -> String {
        match self {
            Self::Runwind => format!("./{stem}-table"),
            Self::Perf => format!("./{stem}-frame-pointer"),
        }
    }

    /// perf is spared its search for build IDs, which runwind does not leave to the end either.
    pub fn command(self, options: &str, period: u64, target: &[String]) -> Line {
        let recorder = match self {
            Self::Runwind => "runwind record",
            Self::Perf => "perf record -e cpu-clock -g -B -N -m 4M",
        };
        line(&format!("{recorder} {options} -c {period} --"), target)
    }

    pub fn record(self, options: &str, period: u64, target: &[String]) -> Result<Run> {
        // Neither is to pay for freeing the recording that it replaces.
        let _ = fs::remove_file(format!("{}.old", self.path()));
        let command = self.command(options, period, target);
        let (finished, in_machine) = instructions::count(|| command::run(&command))?;
        let messages = finished.messages()?;
        let cheaper = if self == Self::Runwind { " merged into " } else { " lost " };
        ensure!(!messages.contains(cheaper), "not every period was sampled: {messages}");
        Ok(Run { in_target: finished.cpu_time()?, in_machine })
    }

    /// How many samples the latest recording has.
    pub fn samples(self) -> Result<f64> {
        if self == Self::Runwind {
            return Ok(Recording::read()?.samples.len() as f64);
        }
        let statistics = command::run(&line("perf report --stats", &[]))?.output()?;
        let rest = statistics.split_once("SAMPLE events:").map(|(_, rest)| rest);
        rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok())
            .context(statistics.clone())
    }

    fn path(self) -> &'static str {
        if self == Self::Runwind {
            DEFAULT_PATH
        } else {
            PERF_DATA
        }
    }

    pub fn bytes(self) -> Result<f64> {
        Ok(fs::metadata(self.path())?.len() as f64)
    }

    /// The stacks of the latest recording.
    pub fn stacks(self) -> Result<Vec<Stack>> {
        if self == Self::Runwind {
            let recording = Recording::read()?;
            return Ok(recording.samples.iter().map(|sample| recording.names(sample)).collect());
        }
        let script = command::run(&line(PERF_SCRIPT, &[]))?.output()?;
        let names = |frames: Vec<perf_script::Frame>| {
            frames.iter().map(|frame| frame.function.to_owned()).collect()
        };
        Ok(perf_script::stacks(&script).map(names).collect())
    }

    /// The instructions that a sample adds to the measured part of `target`. The recording, which
    /// has the warm-up too, must have a right stack for each period of that part.
    pub fn cost_in_target(
        self,
        (options, period): (&str, u64),
        target: &[String],
        is_right: impl Fn(&[String]) -> bool,
    ) -> Result<f64> {
        let bare = command::run(target)?.cpu_time()?;
        let sampled = self.record(options, period, target)?.in_target;
        let (stacks, due) = (self.stacks()?, sampled / period as f64);
        let (right, mut wrong): (Vec<_>, Vec<_>) = stacks.iter().partition(|stack| is_right(stack));
        // The others are of the start-up, system calls and other programs.
        wrong.retain(|stack| right.first().is_some_and(|first| first.first() == stack.first()));
        ensure!(
            right.len() as f64 >= due && right.len() >= wrong.len() * 20,
            "{self:?} has {} right stacks, {due:.0} are due, and {} are like {:?}",
            right.len(),
            wrong.len(),
            wrong.get(wrong.len() / 2)
        );
        Ok((sampled - bare) / due)
    }
}
