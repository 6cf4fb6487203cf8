// SPDX-License-Identifier: GPL-2.0 OR MIT

//! bench.json, and the limits that its figures are held to.
//!
//! It has a member for each architecture, with one for each benchmark in that, and a member for
//! the native benchmarks. The headline figures are at the top level too.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{fs, iter};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

/// The headline figures are of this one.
pub const MAIN_ARCHITECTURE: &str = "x86_64";
pub const NATIVE: &str = "native";

/// Each with the benchmark that measures it, and its limit.
const HEADLINES: [(&str, &str, f64); 15] = [
    ("whole_cost_vs_perf_fp", "changing_cost", 2.0),
    ("changing_sample_vs_perf_fp", "changing_cost", 1.4),
    ("go_sample_vs_perf_fp", "runtime_cost", 1.5),
    ("jit_sample_vs_perf_fp", "runtime_cost", 1.5),
    ("python_sample_vs_native", "python_cost", 2.0),
    ("switching_sample_vs_perf_fp", "switching_cost", 2.0),
    ("handoff_growth", "growth", 1.2),
    ("stack_growth", "growth", 11.0),
    ("report_peak_mib", NATIVE, 500.0),
    ("core_vs_best_peer", NATIVE, 0.6),
    ("kernel_instructions_per_frame", "sample_cost", 60.0),
    ("sample_cost_vs_perf_fp", "sample_cost", 1.5),
    ("total_cost_vs_perf_dwarf", "total_cost", 0.2),
    ("bytes_vs_perf_dwarf", "total_cost", 0.01),
    ("convert_vs_readelf", NATIVE, 0.1),
];
const OTHER_LIMITS: [(&str, f64); 6] = [
    ("agent_percent", 0.2),
    ("agent_mib", 100.0),
    ("agent_growth", 1.1),
    ("warm_handoff_percent", 1.0),
    ("module_mib_besides_tables_and_ring", 4.0),
    ("runwind_peak_mib", 150.0),
];

/// Every change is written at once.
pub struct Results {
    path: PathBuf,
    all: Map<String, Value>,
    /// What this run has measured, by title.
    fresh: Vec<(String, Value)>,
}

impl Results {
    pub fn load(path: &Path) -> Result<Self> {
        let all = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Map::new(),
            bytes => serde_json::from_slice(&bytes?)
                .with_context(|| format!("{} is damaged; delete it", path.display()))?,
        };
        Ok(Self { path: path.to_owned(), all, fresh: Vec::new() })
    }

    pub fn forget(&mut self, arch: &str, benchmark: &str) -> Result<()> {
        if let Some(Value::Object(benchmarks)) = self.all.get_mut(arch) {
            benchmarks.remove(benchmark);
        }
        for key in headlines(benchmark).filter(|_| arch == MAIN_ARCHITECTURE) {
            self.all.remove(key);
        }
        self.save()
    }

    pub fn forget_native(&mut self) -> Result<()> {
        for key in headlines(NATIVE).chain(iter::once(NATIVE)) {
            self.all.remove(key);
        }
        self.save()
    }

    pub fn add(&mut self, arch: &str, benchmark: &str, figures: Value) -> Result<()> {
        for key in headlines(benchmark).filter(|_| arch == MAIN_ARCHITECTURE) {
            self.all.insert(key.into(), figures[key].clone());
        }
        self.all.entry(arch).or_insert(Value::Null)[benchmark] = figures.clone();
        self.fresh.push((format!("{benchmark} on {arch}"), figures));
        self.save()
    }

    pub fn add_native(&mut self, figures: Map<String, Value>) -> Result<()> {
        self.all.extend(figures.clone());
        self.fresh.push(("on the host".into(), figures.into()));
        self.save()
    }

    fn save(&self) -> Result<()> {
        Ok(fs::write(&self.path, serde_json::to_string_pretty(&self.all)? + "\n")?)
    }

    /// Prints what this run has measured, and then its headline figures again.
    pub fn show(&self) {
        for (title, figures) in &self.fresh {
            show(title, figures, 0);
        }
        println!();
        for (key, ..) in HEADLINES {
            let measured = self.fresh.iter().filter_map(|(_, figures)| figures.get(key));
            measured.for_each(|figure| show(key, figure, 0));
        }
        println!("All figures are in {}.", self.path.display());
    }
}

fn headlines(benchmark: &str) -> impl Iterator<Item = &'static str> + '_ {
    HEADLINES.iter().filter(move |(_, source, _)| *source == benchmark).map(|(key, ..)| *key)
}

fn show(key: &str, value: &Value, indent: usize) {
    let label = format!("{:indent$}{key}", "");
    if let Value::Object(members) = value {
        println!("{label}");
        return members.iter().for_each(|(key, value)| show(key, value, indent + 2));
    }
    let Some(figure) = value.as_f64() else {
        return println!("{label:56} {value}");
    };
    let mut limits = HEADLINES.iter().map(|&(key, _, limit)| (key, limit)).chain(OTHER_LIMITS);
    let verdict = limits.find(|(limited, _)| *limited == key).map(|(_, limit)| {
        format!("  at most {limit}: {}", if figure <= limit { "met" } else { "MISSED" })
    });
    let decimals = match figure.abs() {
        _ if !value.is_f64() => 0,
        ..10.0 => 4,
        _ => 1,
    };
    println!("{label:56} {figure:>14.decimals$}{}", verdict.unwrap_or_default());
}
