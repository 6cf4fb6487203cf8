// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Running a command to its end.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use anyhow::{ensure, Context, Result};
use nix::errno::Errno;
use nix::libc;

/// The output of the last command. A pipe's reader would be counted with the command.
const OUTPUT: &str = "stdout";
const MESSAGES: &str = "stderr";

/// A program and its arguments.
pub type Line = Vec<String>;

/// The words of `text`, followed by `rest`.
pub fn line(text: &str, rest: &[String]) -> Line {
    text.split_whitespace().map(String::from).chain(rest.iter().cloned()).collect()
}

/// A command that has succeeded. What it printed can be read until the next one runs.
pub struct Finished {
    /// The most memory that it, or a descendant that was waited for, had resident.
    pub peak_mib: f64,
}

impl Finished {
    pub fn output(&self) -> Result<String> {
        Ok(fs::read_to_string(OUTPUT)?)
    }

    /// The output of a program that prints the nanoseconds of its measured part.
    pub fn cpu_time(&self) -> Result<f64> {
        Ok(self.output()?.trim().parse()?)
    }

    pub fn messages(&self) -> Result<String> {
        Ok(fs::read_to_string(MESSAGES)?)
    }
}

pub fn run(line: &[String]) -> Result<Finished> {
    let (program, arguments) = line.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null());
    command.stdout(File::create(OUTPUT)?).stderr(File::create(MESSAGES)?);
    // A child starts with our own peak, so that is reset.
    fs::write("/proc/self/clear_refs", "5")?;
    let child = command.spawn().with_context(|| format!("cannot run {program}"))?.id();

    let mut status = 0;
    // SAFETY: `rusage` is only integers, and both pointers are to our own variables.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        Errno::result(libc::wait4(child as i32, &mut status, 0, &mut usage))?;
        usage
    };
    let finished = Finished { peak_mib: usage.ru_maxrss as f64 / 1024.0 };
    ensure!(status == 0, "`{}` failed: {}", line.join(" "), finished.messages()?);
    Ok(finished)
}
