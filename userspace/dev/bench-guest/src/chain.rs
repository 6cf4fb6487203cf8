// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a sample costs programs/chain.c, under each of the samplers.
//!
//! The program reports the CPU time of its own threads over a fixed amount of work. That takes in
//! interrupts and deferred work, and leaves out the recorder and the idle task.

use std::collections::HashMap;
use std::fs::{self, File};
use std::iter;

use anyhow::{ensure, Result};
use runwind_elf::Elf;
use runwind_profile::Method;

use crate::command::{self, line, Line};
use crate::instructions;
use crate::perf_event::Event;
use crate::perf_script::{self, perf_record, PERF_SCRIPT};
use crate::recording::{runwind_record, Recording};

/// `spin`, `measure`, `worker`, `main`, two of the C library, and `_start`.
const FRAMES_BESIDES_CALLS: usize = 7;
const WARM_UP_SAMPLES: u64 = 300;
/// The function that is on the stack while the program's clock runs.
const MEASURED: &str = "measure";
/// Stands for any function that is not the program's own.
const OUTSIDE: &str = "[outside]";

/// What describes the program's frames.
#[derive(Clone, Copy)]
pub enum Build {
    Table,
    InPlace,
    FramePointer,
}

impl Build {
    fn file(self, stem: &str) -> String {
        match self {
            Self::Table => format!("{stem}-table"),
            Self::InPlace => format!("{stem}-sframe"),
            Self::FramePointer => format!("{stem}-frame-pointer"),
        }
    }

    pub fn exists(self) -> bool {
        fs::exists(self.file("chain")).unwrap_or(false)
    }
}

#[derive(Clone, Copy)]
pub struct Chain {
    /// Of the main thread's whole stack. Another thread's has two fewer.
    pub frames: usize,
    pub frequency: u64,
    /// The work is as long as this many periods.
    pub samples: u64,
    /// With 0, the main thread does the work.
    pub threads: usize,
    /// With 0, the calls are to the program's own functions.
    pub libraries: usize,
}

/// What `runwind record` costs.
pub struct Cost {
    /// Instructions that a sample adds to the target.
    pub in_target: f64,
    /// Instructions that the whole run adds to the machine, start-up included, for each sample.
    pub in_machine: f64,
    pub peak_mib: f64,
}

impl Chain {
    pub fn under_runwind(&self, build: Build) -> Result<Cost> {
        let target = self.command(build)?;
        let (bare, bare_machine) = instructions::count(|| self.bare(&target))?;
        let record = runwind_record(self.frequency, &target);
        let (finished, machine) = instructions::count(|| command::run(&record))?;
        let added = finished.cpu_time()? - bare;

        let recording = Recording::read()?;
        let mut counts = HashMap::<_, usize>::new();
        for sample in &recording.samples {
            *counts.entry((sample.user, sample.handed_off)).or_default() += 1;
        }
        let method = if let Build::InPlace = build { Method::InPlace } else { Method::Table };
        let (program, mut stacks) = (build.file("chain"), Vec::new());
        for ((stack, handed_off), count) in counts {
            let frames: Vec<_> = recording.tables().stack(stack).collect();
            let names = frames.iter().map(|frame| {
                own_name(&program, recording.text(frame.object), recording.text(frame.function))
            });
            let names: Vec<_> = names.collect();
            if names.first() == Some(&"spin") && names.contains(&MEASURED) {
                ensure!(!handed_off, "the tables were not warm");
                let by_method = frames[1..=self.calls()].iter().all(|it| it.method == Some(method));
                ensure!(by_method, "not every frame was found by {method:?}");
                ensure!(self.threads > 0 || names.len() == self.frames, "wrong depth: {names:?}");
            }
            stacks.push((names, count));
        }
        Ok(Cost {
            in_target: added / self.count_measured(stacks)?,
            in_machine: (machine - bare_machine) / recording.samples.len() as f64,
            peak_mib: finished.peak_mib,
        })
    }

    /// The instructions that a sample of `perf record --call-graph fp` adds to the target.
    pub fn under_perf(&self) -> Result<f64> {
        let target = self.command(Build::FramePointer)?;
        let bare = self.bare(&target)?;
        let added = command::run(&perf_record("--call-graph fp", self.frequency, &target))?
            .cpu_time()?
            - bare;

        let script = command::run(&line(PERF_SCRIPT, &[]))?.output()?;
        let program = Build::FramePointer.file("chain");
        let stacks = perf_script::stacks(&script).map(|frames| {
            (frames.iter().map(|it| own_name(&program, it.object, it.function)).collect(), 1)
        });
        Ok(added / self.count_measured(stacks)?)
    }

    /// The same, of perf's event alone.
    pub fn under_perf_event(&self) -> Result<f64> {
        let target = self.command(Build::FramePointer)?;
        let bare = self.bare(&target)?;
        let event = Event::open(self.frequency)?;
        let added = command::run(&target)?.cpu_time()? - bare;

        let mut counts = HashMap::<_, usize>::new();
        event.stacks()?.into_iter().for_each(|stack| *counts.entry(stack).or_default() += 1);
        let symbols = Elf::open(File::open(&target[0])?)?.symbols()?;
        let name = |address: &u64| {
            let symbol = symbols.iter().find(|it| address.wrapping_sub(it.address) < it.size);
            symbol.and_then(|it| std::str::from_utf8(&it.name).ok()).unwrap_or(OUTSIDE)
        };
        let stacks = counts.iter().map(|(stack, &count)| (stack.iter().map(name).collect(), count));
        Ok(added / self.count_measured(stacks)?)
    }

    fn calls(&self) -> usize {
        self.frames - FRAMES_BESIDES_CALLS
    }

    fn instructions(&self, samples: u64) -> u64 {
        samples * (1_000_000_000 / self.frequency)
    }

    fn command(&self, build: Build) -> Result<Line> {
        let mut libraries = Vec::new();
        for index in 0..self.libraries {
            let copy = format!("./{}-{index}", build.file("hop"));
            fs::copy(build.file("hop"), &copy)?;
            libraries.push(copy);
        }
        let (program, calls, threads) = (build.file("chain"), self.calls(), self.threads);
        let (warm_up, work) = (self.instructions(WARM_UP_SAMPLES), self.instructions(self.samples));
        Ok(line(&format!("./{program} {calls} {warm_up} {work} {threads}"), &libraries))
    }

    /// The program's CPU time when nothing samples it. Only ticks and switches add to its work.
    fn bare(&self, target: &[String]) -> Result<f64> {
        let time = command::run(target)?.cpu_time()?;
        let ratio = time / self.instructions(self.samples) as f64;
        ensure!((0.995..1.03).contains(&ratio), "an instruction takes {ratio} ns rather than 1");
        Ok(time)
    }

    /// How many samples fell in the measured work, given each stack and its count. Every sampler
    /// must find the frames that the source dictates, and so the same as the others.
    fn count_measured<'a>(
        &self,
        stacks: impl IntoIterator<Item = (Vec<&'a str>, usize)>,
    ) -> Result<f64> {
        let calls = (0..self.calls()).rev().map(|index| match self.libraries {
            0 => format!("step_{index}"),
            _ => OUTSIDE.into(),
        });
        let root = [MEASURED, "worker"].map(String::from);
        let expected: Vec<_> = iter::once("spin".into()).chain(calls).chain(root).collect();

        let (mut measured, mut right, mut deepest, mut other) = (0, 0, 0, None);
        for (names, count) in stacks.into_iter().filter(|(names, _)| names.contains(&MEASURED)) {
            measured += count;
            // A sample on the way down or up has only the outer frames.
            let own = names.iter().rev().skip_while(|name| **name != "worker");
            let depth = own.clone().count();
            // Each thread also reads its clock there, through the C library.
            let in_clock = depth > 2 && own.clone().skip(2).all(|name| *name == OUTSIDE);
            if in_clock || (depth > 0 && own.eq(expected.iter().rev().take(depth))) {
                right += count;
                deepest += if depth == expected.len() && !in_clock { count } else { 0 };
            } else {
                other = Some(names);
            }
        }
        // A few samples land where a frame pointer is not yet set.
        ensure!(right * 100 >= measured * 99, "{right} of {measured} stacks are right: {other:?}");
        ensure!(deepest * 100 >= measured * 90, "only {deepest} of {measured} are at full depth");
        let due = self.samples as usize;
        ensure!(measured * 100 >= due * 95, "there are {measured} samples where {due} are due");
        Ok(measured as f64)
    }
}

fn own_name<'a>(program: &str, object: &str, function: &'a str) -> &'a str {
    if object.ends_with(program) {
        function
    } else {
        OUTSIDE
    }
}
