// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The memory that `runwind report` takes for a million distinct stacks.

mod outputs;

use std::io::BufReader;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{ensure, Context, Result};
use runwind_core::trace::Method;
use runwind_profile::{
    CodeAddress, Format, Frame, FrameKind, Output, RawSample, Sample, StackId, Tables,
};
use serde_json::{json, Value};
use tempfile::TempDir;

use outputs::Digest;

const STACKS: u64 = 1_000_000;
const DEPTH: usize = 60;
const FUNCTIONS: usize = 2048;
/// The places in a function at which a sample can interrupt it.
const INSTRUCTIONS: u64 = 40;
/// A function's name is this and its number.
const PREFIX: &str = "work_";

/// Each shape, and how many of a stack's innermost frames differ from those of the one before.
const SHAPES: [(&str, std::ops::RangeInclusive<usize>); 2] =
    [("a_third_new", 8..=32), ("all_new", DEPTH - 1..=DEPTH - 1)];

fn write_recording(path: &Path, new_frames: std::ops::RangeInclusive<usize>) -> Result<Digest> {
    let (mut tables, mut output) =
        (Tables::default(), Output::with_format(path, Format::Recording)?);
    let (process, object) = (tables.add_name(b"prog"), Some(tables.add_name(b"/bin/prog")));
    let names = Vec::from_iter(
        (0..FUNCTIONS).map(|number| tables.add_name(format!("{PREFIX}{number}").as_bytes())),
    );
    let (mut random, mut digest) = (fastrand::Rng::with_seed(1), Digest::default());
    // From the root, which is always function 0.
    let (mut functions, mut stacks) = (Vec::new(), vec![StackId::EMPTY]);
    for time in 0..STACKS {
        functions.truncate(DEPTH - random.usize(new_frames.clone()));
        stacks.truncate(functions.len() + 1);
        for depth in functions.len()..DEPTH {
            let function = if depth == 0 { 0 } else { random.usize(1..FUNCTIONS) };
            let (function_start, is_top) = (function as u64 * 0x100, depth == DEPTH - 1);
            let distance = if is_top { random.u64(..INSTRUCTIONS) } else { INSTRUCTIONS };
            let address = CodeAddress::new(function_start + distance, is_top);
            let blank = Frame::new(FrameKind::Native, address, Some(Method::Table));
            let frame = tables.add_frame(Frame {
                function: Some(names[function]),
                object,
                function_start,
                ..blank
            });
            stacks.push(tables.add_stack(stacks[depth], frame));
            functions.push(function);
        }
        digest.add(functions.iter().copied(), 1);
        let raw = RawSample { time: time * 1_000_000, pid: 1, tid: 1, ..RawSample::BLANK };
        output.write(&tables, &Sample::new(&raw, process, StackId::EMPTY, stacks[DEPTH]))?;
    }
    output.finish(&tables)?;
    Ok(digest)
}

/// The peak in MiB and the CPU time in seconds. Without a format, it is that of the overview.
fn report(
    recording: &Path,
    format: Option<(&str, Format)>,
    expected: &Digest,
) -> Result<(f64, f64)> {
    // A child's peak starts at that of its parent, so ours is brought down to what is in use.
    // SAFETY: It has no preconditions.
    unsafe { libc::malloc_trim(0) };
    fs::write("/proc/self/clear_refs", "5")?;
    let mut command = Command::new(env::current_exe()?.with_file_name("runwind"));
    command.args(["report", "--quiet"]).arg(recording).stdout(Stdio::piped());
    let mut child =
        command.args(format.iter().flat_map(|&(name, _)| ["--format", name])).spawn()?;
    let output = BufReader::with_capacity(1 << 20, child.stdout.take().context("no pipe")?);
    let checked = outputs::check(format.map(|(_, format)| format), output, expected);

    // SAFETY: Zeros are a valid `rusage`, and the call writes only to the two variables.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (-1, std::mem::zeroed::<libc::rusage>());
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        (status, usage)
    };
    checked?;
    ensure!(status == 0, "runwind failed with the wait status {status}");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok((usage.ru_maxrss as f64 / 1024.0, seconds(usage.ru_utime) + seconds(usage.ru_stime)))
}

pub fn peak() -> Result<Value> {
    let (folder, mut figures, mut largest) = (TempDir::new()?, json!({}), 0f64);
    for (shape, new_frames) in SHAPES {
        let recording = folder.path().join(shape);
        let digest = write_recording(&recording, new_frames)?;
        for format in Format::ALL.map(Some).into_iter().chain([None]) {
            let name = format.map_or("overview", |(name, _)| name);
            let (peak, seconds) = report(&recording, format, &digest).context(name)?;
            println!("  {shape:12} {name:9} {peak:4.0} MiB {seconds:5.1} s");
            figures[shape][name] = json!({ "peak_mib": peak.ceil(), "cpu_seconds": seconds });
            largest = largest.max(peak.ceil());
        }
    }
    figures["peak_mib"] = largest.into();
    Ok(figures)
}
