// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The checkout's scripts, and the folders that `scripts/xtask` names.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{ensure, Context, Result};
use tempfile::TempDir;

fn folder(variable: &str) -> PathBuf {
    env::var_os(variable).expect("scripts/xtask sets this").into()
}

pub fn root() -> PathBuf {
    folder("XTASK_CHECKOUT")
}

pub fn cache() -> PathBuf {
    folder("RUST_UNWIND_CACHE")
}

/// An empty folder. `scripts/xtask` removes it even if this process is killed.
pub fn scratch() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(folder("XTASK_SCRATCH"))?)
}

pub fn script(name: &str) -> Command {
    Command::new(root().join("scripts").join(name))
}

/// Runs a step of a build, and returns its output without the last newline.
pub fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed");
    Ok(String::from_utf8(output.stdout)?.trim_end_matches('\n').to_owned())
}
