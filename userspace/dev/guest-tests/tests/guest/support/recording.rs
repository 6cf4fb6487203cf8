// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Follows `runwind record` as it writes, so that a test goes on until it has the samples it needs.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::{Read, Seek};
use std::ops::Deref;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{by_arch, runwind, scratch, wait_until, Finished, Running, Stack};

/// How many samples of a kind a test looks at, at least.
pub const ENOUGH: usize = 50;
/// What is not among this many samples is not going to come.
const TOO_MANY: usize = 30_000;

/// Slower guests would spend their time on samples that no test waits for.
fn rate() -> &'static str {
    match super::is_debug_kernel() {
        true => "-F149",
        false => by_arch("-F999", "-F499", "-F249"),
    }
}

pub struct Sample {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub weight: u64,
    pub off_cpu: bool,
    pub process: String,
    pub handed_off: bool,
    pub stack: Stack,
}

impl Sample {
    pub fn parse(line: &str) -> Self {
        let json: Value = serde_json::from_str(line).unwrap();
        let number = |name: &str| json[name].as_u64().unwrap();
        Self {
            time: number("time"),
            pid: number("pid") as u32,
            tid: number("tid") as u32,
            cpu: number("cpu") as u32,
            weight: number("weight"),
            off_cpu: json["off_cpu"].as_bool().unwrap(),
            process: json["process"].as_str().unwrap().into(),
            handed_off: json["handed_off"].as_bool().unwrap(),
            stack: (&json).into(),
        }
    }
}

pub fn total_weight(samples: &[&Sample]) -> u64 {
    samples.iter().map(|sample| sample.weight).sum()
}

impl Deref for Sample {
    type Target = Stack;

    fn deref(&self) -> &Stack {
        &self.stack
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let how = if self.handed_off { ", handed off" } else { "" };
        write!(out, "{} {}{how}: {}", self.process, self.tid, self.stack)
    }
}

/// A `runwind record` that is under way.
pub struct Recording {
    pub runwind: Running,
    samples: Vec<Sample>,
    folder: TempDir,
    file: Option<File>,
    unparsed: Vec<u8>,
}

impl Recording {
    /// Records `program`, whose arguments are separated by spaces.
    pub fn of(program: impl AsRef<OsStr>, arguments: &str) -> Self {
        Self::start(|it| it.args([rate(), "--"]).arg(program).args(arguments.split_whitespace()))
    }

    /// Records a process that runs already.
    pub fn of_process(pid: u32) -> Self {
        Self::start(|record| record.arg(rate()).arg(format!("-p{pid}")))
    }

    /// Records everything that runs.
    pub fn of_machine() -> Self {
        Self::start(|record| record.args([rate(), "-a"]))
    }

    /// Runs `runwind record -o FILE`, with what `complete` adds to it.
    pub fn start(complete: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        Self::with(runwind(""), Stdio::piped(), complete)
    }

    /// The same, for a command line that ends in `runwind`, and another standard input.
    pub fn with(
        mut command: Command,
        input: Stdio,
        complete: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let folder = scratch();
        command.args(["record", "-o"]).arg(folder.path().join("out.jsonl"));
        let runwind = Running::with_input(complete(&mut command), input);
        Self { runwind, samples: Vec::new(), folder, file: None, unparsed: Vec::new() }
    }

    fn read_more(&mut self) {
        // runwind first tries the path with an empty file, which it removes again.
        let has_content = |file: &File| file.metadata().unwrap().len() > 0;
        let open = || File::open(self.folder.path().join("out.jsonl")).ok().filter(has_content);
        self.file = self.file.take().or_else(open);
        let Some(file) = &mut self.file else { return };
        // In a slow guest, the file may grow faster than it can be read.
        let written = file.metadata().unwrap().len() - file.stream_position().unwrap();
        file.take(written).read_to_end(&mut self.unparsed).unwrap();
        let whole = self.unparsed.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let text = std::str::from_utf8(&self.unparsed[..whole]).unwrap();
        self.samples.extend(text.lines().map(Sample::parse));
        self.unparsed.drain(..whole);
    }

    /// How many of the samples that have been read are `wanted`.
    pub fn count(&self, wanted: impl Fn(&Sample) -> bool) -> usize {
        self.samples.iter().filter(|sample| wanted(sample)).count()
    }

    /// Waits until `count` of all the samples so far are `wanted`.
    #[track_caller]
    pub fn until(mut self, count: usize, wanted: impl Fn(&Sample) -> bool) -> Self {
        let (mut seen, mut found) = (0, 0);
        wait_until("the samples have come", || {
            let exited = self.runwind.has_exited();
            self.read_more();
            found += self.samples[seen..].iter().filter(|sample| wanted(sample)).count();
            seen = self.samples.len();
            found >= count || exited || seen > TOO_MANY
        });
        if found < count {
            self.samples.iter().rev().take(5).for_each(|sample| println!("{sample}"));
            let end = self.runwind.has_exited().then(|| self.runwind.wait());
            panic!("only {found} of {seen} samples were the wanted ones; runwind: {end:?}");
        }
        self
    }

    /// Waits for enough samples in `spin`.
    #[track_caller]
    pub fn until_spinning(self) -> Self {
        self.until(ENOUGH, |sample| sample.is_in("spin"))
    }

    /// Waits for enough samples in `spin` that the module walked on its own.
    #[track_caller]
    pub fn until_warm(self) -> Self {
        self.until(ENOUGH, |sample| sample.is_in("spin") && !sample.handed_off)
    }

    /// Ends the command's input, and waits for runwind, whatever its status.
    pub fn end(mut self) -> Profile {
        let finished = self.runwind.wait();
        self.read_more();
        assert!(self.unparsed.is_empty(), "the last line is cut short");
        self.samples.sort_by_key(|sample| sample.time);
        Profile { samples: self.samples, finished }
    }

    /// Ends the command's input, and waits for runwind to succeed.
    #[track_caller]
    pub fn finish(self) -> Profile {
        let Profile { samples, finished } = self.end();
        Profile { samples, finished: finished.success() }
    }
}

/// What a recording came to.
pub struct Profile {
    /// In the order in which they were taken.
    pub samples: Vec<Sample>,
    pub finished: Finished,
}

impl Profile {
    /// The samples that are `wanted`. There must be one. Those that a full ring cut short say so,
    /// and are left out like those that it lost. Their number depends on the machine's load, but they
    /// must be the fewer.
    #[track_caller]
    pub fn select(&self, wanted: impl Fn(&Sample) -> bool) -> Vec<&Sample> {
        let (cut, mut selected): (Vec<_>, Vec<_>) =
            self.samples.iter().partition(|sample| sample.end == "no room");
        assert!(cut.len() <= selected.len(), "most samples had no room: {}", self.finished.stderr);
        selected.retain(|sample| wanted(sample));
        assert!(!selected.is_empty(), "no such sample: {}", self.finished.stderr);
        selected
    }

    #[track_caller]
    pub fn spinning(&self) -> Vec<&Sample> {
        self.select(|sample| sample.is_in("spin"))
    }

    /// Fails the test unless every sample in `spin` has the chain `pattern`.
    #[track_caller]
    pub fn assert_spins_in(&self, pattern: &str) {
        for sample in self.spinning() {
            sample.assert_chain(pattern);
        }
    }

    /// All the samples of a thread from its first in `function` to its last, whatever they show.
    #[track_caller]
    pub fn during(&self, function: &str) -> Vec<&Sample> {
        let inside = self.select(|sample| sample.has(function));
        let first = inside[0];
        // A child may have it in its stack too, and end long before its parent.
        let last = inside.iter().rfind(|sample| sample.tid == first.tid).unwrap();
        self.select(|it| it.tid == first.tid && (first.time..=last.time).contains(&it.time))
    }
}

/// The chain of `programs/files/chain.c`, when it works until told.
pub const CHAIN: &str = "_start;*;*;main;outer;middle;work;spin";

/// Records a build of `chain.c` until the module walks it on its own, and checks every sample.
#[track_caller]
pub fn assert_unwinds_chain(program: &Path) -> Profile {
    let profile = Recording::of(program, "").until_warm().finish();
    profile.assert_spins_in(CHAIN);
    profile
}
