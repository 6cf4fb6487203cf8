// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The instructions that the whole machine spends on a profile of the heap, beside heaptrack.

use anyhow::{ensure, Context, Result};
use runwind_profile::Description;
use serde_json::{json, Value};

use super::{Benchmark, Clock};
use crate::command::{self, line, Line};
use crate::recording::Recording;
use crate::{instructions, stock};

pub const BENCHMARK: Benchmark =
    Benchmark { name: "heap_cost", clock: Clock::Instructions, portable: false, measure };

/// Perl calls `malloc` for each key and each string, whereas Python has pools for small objects.
const PERL: &str = "my %all; $all{$_} = [split //, $_] for 1..20000";
const RECORD: &str = "runwind record --heap --";

fn counted(line: &[String]) -> Result<(command::Finished, f64)> {
    instructions::count(|| command::run(line))
}

fn compare(program: &Line) -> Result<Value> {
    command::run(&line(RECORD, program))?;
    let (_, bare) = counted(program)?;
    let (_, recording) = counted(&line(RECORD, program))?;
    let (_, report) = counted(&line("runwind report -o heap.folded", &[]))?;
    let samples = Recording::read()?.samples;
    let allocated = Vec::from_iter(samples.iter().filter(|it| it.event == Description::ALLOCATED));

    let (tracked, tracking) = counted(&line("heaptrack --record-only -o heap", program))?;
    let messages = tracked.messages()?;
    let calls = messages.lines().find_map(|line| line.trim().strip_prefix("allocations:"));
    let calls: f64 = calls.context("heaptrack has counted no allocations")?.trim().parse()?;
    ensure!(calls > allocated.len() as f64, "heaptrack saw fewer calls than runwind sampled");
    let print = line("bash -c", &["heaptrack_print -F heap.folded heap.[zg]*".into()]);
    let (ours, theirs) = (recording + report - bare, tracking + counted(&print)?.1 - bare);
    Ok(json!({
        "vs_heaptrack": ours / theirs,
        "allocations": calls,
        "sampled": allocated.len(),
        "instructions": {"bare": bare, "added_by_runwind": ours, "added_by_heaptrack": theirs},
    }))
}

fn measure() -> Result<Value> {
    let (python, perl) = (compare(&stock::python()?)?, compare(&line("perl -e", &[PERL.into()]))?);
    Ok(json!({ "heap_cost": { "python": python, "perl": perl } }))
}
