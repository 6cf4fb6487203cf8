// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The benchmarks that run on the host, in real time.

mod chain;
mod contention;
mod conversion;
mod library;
mod many_cpus;
mod object;
mod race;
mod replay;
mod report;
mod sample;
mod statistics;
mod tools;
mod unwinders;
mod walks;

use std::{env, fs};

use anyhow::{bail, Context, Result};
use serde_json::{json, Value};

struct Benchmark {
    name: &'static str,
    run: fn() -> Result<Value>,
    /// Which of its figures the project has a target for.
    headline: Option<&'static str>,
}

const BENCHMARKS: [Benchmark; 10] = [
    Benchmark { name: "core_vs_best_peer", run: walks::warm, headline: Some("ratio") },
    Benchmark { name: "cold_lookups", run: walks::cold, headline: None },
    Benchmark { name: "thousands_of_rows", run: walks::thousands_of_rows, headline: None },
    Benchmark { name: "library_per_frame", run: walks::library_per_frame, headline: None },
    Benchmark { name: "gxx_replay", run: walks::gxx_replay, headline: None },
    Benchmark { name: "convert_vs_readelf", run: conversion::time, headline: Some("ratio") },
    Benchmark { name: "table_sizes", run: conversion::sizes, headline: None },
    Benchmark { name: "contention", run: contention::measure, headline: None },
    Benchmark { name: "many_cpus", run: many_cpus::measure, headline: None },
    Benchmark { name: "report_peak_mib", run: report::peak, headline: Some("peak_mib") },
];

fn main() -> Result<()> {
    let known = BENCHMARKS.map(|benchmark| benchmark.name);
    let usage = format!("usage: runwind-bench-native OUT.json [{}]...", known.join(" | "));
    let arguments: Vec<_> = env::args().skip(1).collect();
    let Some((output, names)) = arguments.split_first().filter(|it| !it.0.starts_with('-')) else {
        bail!(usage);
    };
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("no benchmark is called {name}\n{usage}");
    }

    let mut results = json!({ "native": {} });
    for Benchmark { name, run, headline } in BENCHMARKS {
        if names.is_empty() || names.iter().any(|it| it == name) {
            println!("\n{name}");
            let figures = race::in_new_thread(run).context(name)?;
            if let Some(figure) = headline {
                results[name] = figures[figure].clone();
            }
            results["native"][name] = figures;
        }
    }
    fs::write(output, format!("{results:#}\n")).with_context(|| format!("cannot write {output}"))
}
