// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The memory of the module, by the kernel's own accounts, and that of runwind.

use std::collections::HashSet;
use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{ensure, Context, Result};
use serde_json::{json, Value};

use super::{Benchmark, Clock};
use crate::command::{self, line};
use crate::recording::{empty_table_cache, runwind_record, Recording, TABLE_CACHE};
use crate::stock;

pub const BENCHMARK: Benchmark =
    Benchmark { name: "memory", clock: Clock::Real, portable: false, measure };

pub(super) const MIB: f64 = (1 << 20) as f64;
const FREQUENCY: u64 = 999;
const RING_MIB: u32 = 32;
/// Where all that a module allocates shows in /proc/meminfo.
const KERNEL_ACCOUNTS: [&str; 3] = ["SUnreclaim:", "VmallocUsed:", "Percpu:"];
/// The kernel frees some memory late, and adds up each CPU's counts once a second.
const SETTLE_TIME: Duration = Duration::from_secs(2);

fn measure() -> Result<Value> {
    empty_table_cache()?;
    // Only in this run are the tables on disk just those that the module was given.
    let mut figures = compilation()?;
    figures["runwind_with_warm_table_cache"] = compilation()?["runwind"].take();
    Ok(
        json!({ "g++": figures, "threads": crowd("threads", 1000)?, "processes": crowd("processes", 200)? }),
    )
}

fn compilation() -> Result<Value> {
    // As an orphan, the compiler does not count towards runwind's peak.
    let compiler = stock::cpp_compiler()?.join(" ");
    // A second one waits for its input, or the tables of the first would be freed as it ends.
    let idle = "exec 3> >( (g++ -pipe -x c++ -c - -o /dev/null <&0 &) )";
    let script =
        format!("{idle}; ({compiler} &) | cat; rm input.o && sleep 2 && cat /proc/meminfo");
    let record = format!("runwind record -F {FREQUENCY} --ring {RING_MIB} -- bash -c");
    let before = settled_kernel_bytes()?;
    let finished = command::run(&line(&record, &[script]))?;
    let code: f64 = fs::read_to_string("/sys/module/rust_unwind/coresize")?.trim().parse()?;
    let held = (kernel_bytes(&finished.output()?)? - before + code) / MIB;
    let tables = table_bytes()? / MIB;
    let besides = held - tables - f64::from(RING_MIB);
    ensure!(besides > 0.0, "{held} MiB cannot hold the ring and {tables} MiB of tables");

    let samples = Recording::read()?.samples;
    let stacks: HashSet<_> = samples.iter().map(|sample| (sample.kernel, sample.user)).collect();
    Ok(json!({
        "module_mib": held,
        "ring_mib": RING_MIB,
        "tables_mib": tables,
        "module_mib_besides_tables_and_ring": besides,
        "runwind": {
            "samples": samples.len(),
            "distinct_stacks": stacks.len(),
            "runwind_peak_mib": finished.peak_mib,
        },
    }))
}

/// What sampling takes for each further thread or process. A copy of the tables would show here.
fn crowd(kind: &str, many: usize) -> Result<Value> {
    let held = |command: &[String]| -> Result<f64> {
        let before = settled_kernel_bytes()?;
        Ok(kernel_bytes(&command::run(command)?.output()?)? - before)
    };
    let for_sampling = |count: usize| -> Result<f64> {
        let crowd = line(&format!("./crowd {kind} {count}"), &[]);
        let bytes = held(&runwind_record(FREQUENCY, &crowd))? - held(&crowd)?;
        let samples = Recording::read()?.samples;
        let walked = samples.iter().filter(|it| !it.handed_off).map(|it| it.tid);
        let walked = walked.collect::<HashSet<_>>().len();
        ensure!(2 * walked > count, "the module walked only {walked} of {count} {kind}");
        Ok(bytes)
    };
    empty_table_cache()?;
    let few = many / 10;
    let each = (for_sampling(many)? - for_sampling(few)?) / (many - few) as f64;
    Ok(
        json!({ "kernel_bytes_for_each": each as i64, "bytes_of_their_tables": table_bytes()? as u64 }),
    )
}

/// Of the tables that were converted since the cache was emptied.
fn table_bytes() -> Result<f64> {
    fs::read_dir(TABLE_CACHE)?.map(|table| Ok(table?.metadata()?.len() as f64)).sum()
}

pub(super) fn settled_kernel_bytes() -> Result<f64> {
    sleep(SETTLE_TIME);
    kernel_bytes(&fs::read_to_string("/proc/meminfo")?)
}

fn kernel_bytes(meminfo: &str) -> Result<f64> {
    let account = |name: &&str| {
        let kib = meminfo.split_whitespace().skip_while(|word| word != name).nth(1);
        Ok(1024.0 * kib.with_context(|| format!("/proc/meminfo has no {name}"))?.parse::<f64>()?)
    };
    KERNEL_ACCOUNTS.iter().map(account).sum()
}
