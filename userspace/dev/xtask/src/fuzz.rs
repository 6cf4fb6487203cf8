// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Fuzzes each target in turn, and fails if any has a finding.

use std::fs::{self, File};
use std::num::NonZeroU32;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{ensure, Context, Result};
use nix::sys::resource::{getrusage, UsageWho};
use nix::sys::time::TimeValLike;
use serde_json::Value;

use crate::checkout::{self, output_of, script};

const LOG_LINES: usize = 40;

/// Fuzzes each TARGET, or all, and fails if any has a finding.
// To libFuzzer, 0 would mean for ever, or at random.
#[derive(clap::Args)]
#[command(bin_name = "scripts/fuzz")]
pub struct Options {
    /// The time of each target
    #[arg(long, value_name = "N", default_value = "60")]
    seconds: NonZeroU32,
    #[arg(long, value_name = "N", default_value = "1")]
    seed: NonZeroU32,
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
}

pub fn main(options: Options) -> Result<u8> {
    let project = checkout::root().join("userspace/dev/fuzz");
    let known = targets_of(&project)?;
    for target in &options.targets {
        ensure!(known.contains(target), "no target is called '{target}': use {}", known.join(" "));
    }
    let mut has_finding = false;
    for target in if options.targets.is_empty() { &known } else { &options.targets } {
        has_finding |= !survives(target, &project, &options)?;
    }
    Ok(has_finding.into())
}

fn targets_of(project: &Path) -> Result<Vec<String>> {
    let mut cargo = script("cargo");
    cargo.args(["metadata", "--no-deps", "--format-version", "1", "--manifest-path"]);
    let metadata: Value = serde_json::from_str(&output_of(cargo.arg(project.join("Cargo.toml")))?)?;
    let targets =
        metadata["packages"][0]["targets"].as_array().context("cargo lists no targets")?;
    Ok(targets.iter().filter_map(|target| target["name"].as_str()).map(String::from).collect())
}

/// Fuzzes `target`, and prints its figures.
fn survives(target: &str, project: &Path, options: &Options) -> Result<bool> {
    let fuzzer = output_of(script("build-fuzzer").arg(target))?;
    let folder = checkout::cache().join("fuzz").join(target);
    let (corpus, log_path) = (folder.join("corpus"), folder.join("log"));
    fs::create_dir_all(&corpus)?;
    output_of(Command::new(project.join("seeds")).arg(target).current_dir(&corpus))?;

    eprintln!("==> Fuzzing {target} for {} s", options.seconds);
    let log = File::create(&log_path)?;
    let mut fuzzer = Command::new(fuzzer);
    fuzzer.arg(corpus).args(["-timeout=20", "-rss_limit_mb=1024", "-print_final_stats=1"]);
    fuzzer
        .args([format!("-seed={}", options.seed), format!("-max_total_time={}", options.seconds)]);
    fuzzer.arg(format!("-artifact_prefix={}/", folder.display()));
    let seconds_before = children_s_cpu_seconds()?;
    let status = fuzzer.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).status()?;
    let seconds = children_s_cpu_seconds()? - seconds_before;

    let log = String::from_utf8_lossy(&fs::read(&log_path)?).into_owned();
    let mut verdict = "no finding".to_owned();
    if !status.success() {
        for line in log.lines().skip(log.lines().count().saturating_sub(LOG_LINES)) {
            eprintln!("{line:.500}");
        }
        verdict = format!("FAILED: see {}", log_path.display());
    }
    let [runs, edges, inputs] =
        ["executed_units:", " cov:", " corp:"].map(|label| last_figure(&log, label));
    println!("{target}: {runs} runs, {seconds} CPU seconds, {edges} edges, {inputs} inputs kept, {verdict}");
    Ok(status.success())
}

fn children_s_cpu_seconds() -> Result<i64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_seconds())
}

/// The digits after the last `label` in libFuzzer's log.
fn last_figure<'a>(log: &'a str, label: &str) -> &'a str {
    let rest = log.rsplit_once(label).map_or("", |(_, rest)| rest.trim_start());
    rest.split(|character: char| !character.is_ascii_digit()).next().unwrap_or_default()
}
