// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The instructions and bytes that it takes to profile python3, beside perf's DWARF mode.

use std::collections::HashSet;
use std::fs;

use anyhow::{ensure, Context, Result};
use serde_json::{json, Value};

use super::{Benchmark, Clock};
use crate::command::{self, line, Finished, Line};
use crate::perf_script::{self, perf_record, PERF_DATA, PERF_SCRIPT};
use crate::recording::{runwind_record, Recording};
use crate::{instructions, stock};

pub const BENCHMARK: Benchmark =
    Benchmark { name: "total_cost", clock: Clock::Instructions, portable: false, measure };

const SAMPLES: f64 = 10_000.0;
const SAMPLES_TOLERANCE: f64 = 0.02;
const ATTEMPTS: usize = 4;
/// The default buffer holds 60 of these samples, so perf would lose some while it waits for the CPU.
const DWARF: &str = "--call-graph dwarf --mmap-pages 4M";
const WARM_UP_FREQUENCY: u64 = 999;
/// The bits that an address shares with its file offset.
const IN_PAGE: u64 = 0xfff;
/// The two sample different moments, so each sees some rare calls that the other does not.
const LEAST_COMMON_CALLS: f64 = 0.95;

/// A recording with the right number of samples.
struct Run {
    frequency: u64,
    samples: usize,
    /// Beyond those of the bare workload.
    instructions: f64,
}

fn measure() -> Result<Value> {
    let python = stock::python()?;
    let counted = |command: &str| instructions::count(|| command::run(&line(command, &[])));
    // Without input it reads the same files, and so does perf.
    let idle_python = [&python[..python.len() - 1], &["/dev/null".into()]].concat();
    command::run(&perf_record(DWARF, WARM_UP_FREQUENCY, &idle_python))?;
    counted(PERF_SCRIPT)?;
    let (_, bare) = instructions::count(|| command::run(&python))?;

    let ours = record(
        bare,
        |frequency| runwind_record(frequency, &python),
        |_| Ok(Recording::read()?.samples.len()),
    )?;
    let (_, report) = counted("runwind report -o stacks.folded")?;
    let recording = Recording::read()?;

    let perfs = record(bare, |frequency| perf_record(DWARF, frequency, &python), perf_samples)?;
    let (script, script_instructions) = counted(PERF_SCRIPT)?;
    let (script, perf_bytes) = (script.output()?, fs::metadata(PERF_DATA)?.len());
    let stacks: Vec<_> = perf_script::stacks(&script).collect();
    ensure!(stacks.len() == perfs.samples, "perf script printed {} samples", stacks.len());
    let common = common_calls(&recording, &stacks);
    ensure!(common >= LEAST_COMMON_CALLS, "runwind saw only {common} of the calls that perf saw");

    let our_frames = recording.samples.iter().map(|it| recording.tables().stack(it.user).count());
    let whole =
        |stack: &&Vec<perf_script::Frame>| stack.last().is_some_and(|it| it.function == "_start");
    Ok(json!({
        "total_cost_vs_perf_dwarf":
            (ours.instructions + report) / (perfs.instructions + script_instructions),
        "bytes_vs_perf_dwarf": recording.bytes as f64 / perf_bytes as f64,
        "bare_instructions": bare as u64,
        "percent_of_perfs_calls_that_runwind_saw": 100.0 * common,
        "runwind": {
            "frequency": ours.frequency,
            "samples": ours.samples,
            "complete_stacks": recording.summary.complete,
            "handed_off": recording.summary.handed_off,
            "user_frames": our_frames.sum::<usize>(),
            "record_instructions": ours.instructions as u64,
            "report_instructions": report as u64,
            "bytes": recording.bytes,
        },
        "perf": {
            "frequency": perfs.frequency,
            "samples": perfs.samples,
            "complete_stacks": stacks.iter().filter(whole).count(),
            "user_frames": stacks.iter().map(Vec::len).sum::<usize>(),
            "record_instructions": perfs.instructions as u64,
            "script_instructions": script_instructions as u64,
            "bytes": perf_bytes,
        },
    }))
}

/// Sampling lengthens the run, so the frequency is corrected until the count is right. The first
/// attempt is never taken, as it fills the caches.
fn record(
    bare: f64,
    recorder: impl Fn(u64) -> Line,
    count_samples: impl Fn(&Finished) -> Result<usize>,
) -> Result<Run> {
    let mut frequency = (SAMPLES * 1e9 / bare) as u64;
    for attempt in 0..ATTEMPTS {
        let (finished, all) = instructions::count(|| command::run(&recorder(frequency)))?;
        let samples = count_samples(&finished)?;
        eprintln!("    {samples} samples at {frequency} Hz, for {:.0} instructions", all - bare);
        let excess = samples as f64 / SAMPLES;
        if attempt > 0 && (excess - 1.0).abs() <= SAMPLES_TOLERANCE {
            return Ok(Run { frequency, samples, instructions: all - bare });
        }
        frequency = (frequency as f64 / excess) as u64;
    }
    anyhow::bail!("no frequency gives {SAMPLES} samples")
}

/// From perf's last words, which end in `(N samples) ]`.
fn perf_samples(record: &Finished) -> Result<usize> {
    let messages = record.messages()?;
    ensure!(!messages.contains(" lost "), "perf lost samples: {messages}");
    let count = messages.rsplit_once(" samples)").and_then(|(before, _)| before.rsplit_once('('));
    count.and_then(|(_, count)| count.parse().ok()).with_context(|| messages.clone())
}

/// The share of the pairs of adjacent return addresses in perf's stacks that are in ours too.
fn common_calls(recording: &Recording, perfs: &[Vec<perf_script::Frame>]) -> f64 {
    let mut ours = HashSet::new();
    for stack in recording.samples.iter().map(|sample| sample.user).collect::<HashSet<_>>() {
        // perf prints the address of the call's last byte, and has no interpreted frames.
        let callers =
            recording.tables().stack(stack).filter(|frame| frame.object.is_some()).skip(1);
        let callers: Vec<_> = callers
            .map(|it| (recording.text(it.object), (it.address.value() - 1) & IN_PAGE))
            .collect();
        ours.extend(callers.windows(2).map(|pair| [pair[0], pair[1]]));
    }
    let pairs = perfs.iter().flat_map(|stack| stack.windows(2).skip(1));
    let pairs =
        pairs.map(|pair| [0, 1].map(|index| (pair[index].object, pair[index].address & IN_PAGE)));
    pairs.clone().filter(|pair| ours.contains(pair)).count() as f64 / pairs.count() as f64
}
