// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The instructions that a hit of a probe adds to the target, with one argument and 16 frames.

use anyhow::{ensure, Result};
use serde_json::{json, Value};

use super::{Benchmark, Clock};
use crate::command::{self, line, Line};
use crate::perf_script::PERF_SCRIPT;
use crate::recording::Recording;

pub const BENCHMARK: Benchmark =
    Benchmark { name: "probe_cost", clock: Clock::Instructions, portable: false, measure };

const CALLS: usize = 1000;
/// The program makes its calls twice.
const HITS: usize = 2 * CALLS;
const FRAMES: usize = 16;
const NESTED: usize = 11;

/// What running `program` under `tool` adds to each call.
fn added(mut tool: Line, program: &str) -> Result<f64> {
    let time =
        |line: &[String]| -> Result<f64> { Ok(command::run(line)?.output()?.trim().parse()?) };
    let target = line(&format!("./{program} {CALLS}"), &[]);
    let bare = time(&target)?;
    tool.push("--".into());
    tool.extend(target);
    Ok((time(&tool)? - bare) / CALLS as f64)
}

fn under_runwind() -> Result<f64> {
    let spec = "./calls-table:probed:entry number=%di".to_owned();
    let cost = added(line("runwind probe -o runwind.data -e", &[spec]), "calls-table")?;
    let recording = Recording::read()?;
    let is_whole =
        |it: &&runwind_profile::Sample| recording.tables().stack(it.user).count() == FRAMES;
    let whole = recording.samples.iter().filter(is_whole).count();
    ensure!(whole == HITS, "runwind has {whole} whole stacks where {HITS} are due");
    Ok(cost)
}

fn under_perf(options: &str, program: &str, nested: usize) -> Result<f64> {
    let definition = "bench:probed=probed number=%di".to_owned();
    command::run(&line(&format!("perf probe --exec ./{program} --add"), &[definition]))?;
    let cost = added(
        line(&format!("perf record --mmap-pages 32M -e bench:probed {options}"), &[]),
        program,
    );
    let script = command::run(&line(PERF_SCRIPT, &[])).and_then(|it| it.output());
    command::run(&line("perf probe --del bench:probed", &[]))?;
    let script = script?;
    let (hits, frames) =
        (script.matches("bench:probed:").count(), script.matches(" nest+").count());
    ensure!(
        hits == HITS && frames >= HITS * nested,
        "perf has {hits} hits and {frames} nested frames"
    );
    cost
}

fn measure() -> Result<Value> {
    let ours = under_runwind()?;
    // At a function's entry, frame pointers skip its caller.
    let frame_pointers = under_perf("--call-graph fp", "calls-frame-pointer", NESTED - 1)?;
    Ok(json!({
        "hit_cost_vs_perf_fp": ours / frame_pointers,
        "instructions_per_hit": {
            "runwind": ours,
            "perf_without_stack": under_perf("", "calls-table", 0)?,
            "perf_fp": frame_pointers,
            "perf_dwarf": under_perf("--call-graph dwarf", "calls-table", NESTED)?,
        },
    }))
}
