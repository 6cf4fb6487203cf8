// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Running other programs.

use std::process::{Command, Stdio};

use anyhow::{ensure, Context, Result};

/// Runs `command`, which must succeed, and returns what it printed unless that goes elsewhere.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// The path of g++'s compiler proper.
pub fn cc1plus() -> Result<String> {
    Ok(run(Command::new("g++").arg("-print-prog-name=cc1plus"))?.trim().to_owned())
}
