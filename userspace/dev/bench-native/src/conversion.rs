// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The converter's speed, and the size of its tables.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use anyhow::{ensure, Context, Result};
use runwind_core::address::SectionOffset;
use runwind_core::sframe::Section;
use serde_json::{json, Value};
use tempfile::TempDir;

use crate::object::open_elf;
use crate::statistics::{minimum, rounded};
use crate::tools;

const LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu";
const RUNS: usize = 5;

fn newest_llvm() -> Result<PathBuf> {
    let versions = fs::read_dir(LIBRARIES)?.filter_map(|entry| {
        let path = entry.ok()?.path();
        let version = path.file_name()?.to_str()?.strip_prefix("libLLVM.so.")?.split('.');
        Some((version.map(|part| part.parse().ok()).collect::<Option<Vec<u32>>>()?, path))
    });
    Ok(versions.max().with_context(|| format!("no libLLVM in {LIBRARIES}"))?.1)
}

/// The user and system time of the children that have ended.
fn children_cpu_seconds() -> f64 {
    // SAFETY: Zeros are valid for every field, and the call writes only to them.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6)
        .sum()
}

#[derive(Default)]
struct Runs {
    seconds: Vec<f64>,
    cpu_seconds: Vec<f64>,
}

impl Runs {
    fn add(&mut self, command: &mut Command) -> Result<()> {
        let (cpu_before, start) = (children_cpu_seconds(), Instant::now());
        tools::run(command.stdout(Stdio::null()))?;
        self.seconds.push(start.elapsed().as_secs_f64());
        self.cpu_seconds.push(children_cpu_seconds() - cpu_before);
        Ok(())
    }

    fn best(&self) -> (f64, f64) {
        (minimum(&self.seconds), minimum(&self.cpu_seconds))
    }
}

/// Checks that `table` has a rule wherever readelf's `listing` starts a function or a row.
///
/// The counts alone would differ: a table has no row for a register that a walk does not need.
fn compare(listing: &str, table: &[u8]) -> Result<Value> {
    let section = Section::parse(table)?;
    section.validate()?;
    let hex = |text: &str| i64::from_str_radix(text, 16).ok();
    let (mut functions, mut rows, mut missing, mut code) = (0u64, 0u64, 0u64, 0..0);
    for line in listing.lines() {
        let address = if let Some((_, range)) = line.split_once(" pc=") {
            let range =
                range.split_once("..").and_then(|(start, end)| Some(hex(start)?..hex(end)?));
            code = range.with_context(|| format!("cannot parse {line:?}"))?;
            functions += 1;
            Some(code.start)
        } else if line.contains(" CIE") {
            code = 0..0;
            None
        } else {
            let start = line.get(..16).and_then(hex).filter(|start| code.contains(start));
            rows += u64::from(start.is_some());
            start
        };
        if let Some(address) = address.filter(|_| !code.is_empty()) {
            missing += u64::from(section.find(SectionOffset(address))?.is_none());
        }
    }
    let header = section.header();
    println!("  readelf lists {functions} functions and {rows} rows; {missing} have no rule");
    println!("  the table has {} functions and {} rows", header.function_count, header.row_count);
    ensure!(missing * 1000 < rows, "the table lacks over 0.1% of what readelf lists");
    Ok(json!({
        "readelf_functions": functions,
        "readelf_rows": rows,
        "readelf_addresses_without_rule": missing,
        "table_functions": header.function_count,
        "table_rows": header.row_count,
    }))
}

pub fn time() -> Result<Value> {
    let (library, folder) = (newest_llvm()?, TempDir::new()?);
    let table = folder.path().join("table");
    let mut convert = Command::new(env::current_exe()?.with_file_name("runwind"));
    convert.args(["sframe", "convert"]).arg(&library).arg("-o").arg(&table);
    let mut readelf = Command::new("readelf");
    readelf.arg("--debug-dump=frames-interp").arg(&library);

    // These first runs also bring the file into the page cache.
    tools::run(&mut convert)?;
    let mut figures = compare(&tools::run(&mut readelf)?, &fs::read(&table)?)?;
    let (mut ours, mut theirs) = (Runs::default(), Runs::default());
    for _ in 0..RUNS {
        fs::remove_file(&table)?;
        ours.add(&mut convert)?;
        theirs.add(&mut readelf)?;
    }

    let name = library.file_name().unwrap_or_default().to_string_lossy();
    println!("  {name:<28}{:>12}{:>12}", "seconds", "of CPU");
    let (ours, theirs) = (ours.best(), theirs.best());
    for (name, (seconds, cpu)) in [("convert", ours), ("readelf", theirs)] {
        println!("    {name:<26}{seconds:>12.3}{cpu:>12.3}");
        figures[name] = json!({ "seconds": rounded(seconds), "cpu_seconds": rounded(cpu) });
    }
    let (ratio, cpu_ratio) = (ours.0 / theirs.0, ours.1 / theirs.1);
    println!("    {:<26}{ratio:>12.3}{cpu_ratio:>12.3}", "convert / readelf");
    figures["file"] = name.into();
    figures["ratio"] = rounded(ratio).into();
    figures["cpu_ratio"] = rounded(cpu_ratio).into();
    Ok(figures)
}

pub fn sizes() -> Result<Value> {
    let files = [
        ("libc", Path::new(LIBRARIES).join("libc.so.6")),
        ("python3", "/usr/bin/python3".into()),
        ("cc1plus", tools::cc1plus()?.into()),
        ("libcrypto", Path::new(LIBRARIES).join("libcrypto.so")),
        ("libLLVM", newest_llvm()?),
    ];
    println!("  {:<28}{:>12}{:>12}{:>12}", "bytes", "table", "DWARF", "ratio");
    let mut figures = json!({});
    for (name, path) in files {
        let elf = open_elf(&path)?;
        let table = runwind_elf::convert(&elf)?.bytes.len();
        let sections = [elf.eh_frame()?, elf.eh_frame_hdr()?];
        let dwarf: usize = sections.iter().flatten().map(|section| section.bytes.len()).sum();
        let ratio = table as f64 / dwarf as f64;
        println!("    {name:<26}{table:>12}{dwarf:>12}{ratio:>12.3}");
        figures[name] = json!({
            "table_bytes": table,
            "eh_frame_and_hdr_bytes": dwarf,
            "ratio": rounded(ratio),
        });
    }
    Ok(figures)
}
