// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind probe`.

mod counts;
mod heap;
mod kernel;
mod latency;
mod questions;
mod targets;
mod tracepoints;
mod usdt;
mod values;

use std::ffi::OsStr;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::*;

pub struct Hit {
    json: Value,
    sample: Sample,
}

impl Hit {
    fn text(&self, member: &str) -> &str {
        self.json[member].as_str().unwrap()
    }

    fn args(&self) -> &Value {
        &self.json["args"]
    }
}

impl Deref for Hit {
    type Target = Sample;

    fn deref(&self) -> &Sample {
        &self.sample
    }
}

/// `runwind probe` with these specs, in which `PROG` stands for the path of `program`.
fn command(program: &Path, specs: &[&str]) -> Command {
    let mut command = runwind("probe");
    // On s390x the kernel repeats a probed instruction if both a signal and a fault come in its step.
    command.env("GODEBUG", by_arch("", "", "asyncpreemptoff=1"));
    command.args(
        specs.iter().map(|spec| format!("-e{}", spec.replace("PROG", program.to_str().unwrap()))),
    );
    command
}

fn read_hits(path: &Path) -> Vec<Hit> {
    let text = std::fs::read_to_string(path).unwrap();
    text.lines()
        .map(|line| Hit { json: serde_json::from_str(line).unwrap(), sample: Sample::parse(line) })
        .collect()
}

/// The hits of a run of `program` that succeeds and loses none, and runwind's messages.
#[track_caller]
fn probe_with(options: &[&OsStr], program: &Path, specs: &[&str]) -> (Vec<Hit>, String) {
    let folder = scratch();
    let output = folder.path().join("hits.jsonl");
    let finished =
        run(command(program, specs).args(options).arg("-o").arg(&output).arg(program)).success();
    assert!(finished.stderr.contains(" 0 lost"), "{}", finished.stderr);
    (read_hits(&output), finished.stderr)
}

/// The same, where runwind has nothing to warn of.
#[track_caller]
fn probe(program: &Path, specs: &[&str]) -> Vec<Hit> {
    let (hits, messages) = probe_with(&[], program, specs);
    assert!(!messages.contains("warning"), "{messages}");
    hits
}

/// The hits of the probe whose name ends in `name`.
fn of<'a>(hits: &'a [Hit], name: &str) -> Vec<&'a Hit> {
    hits.iter().filter(|hit| hit.text("probe").ends_with(name)).collect()
}
