// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind completions` and `runwind manual`: what a package installs beside the command.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use runwind_profile::text;

use crate::Command;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(runwind completions bash)
  runwind completions fish >~/.config/fish/completions/runwind.fish")]
pub struct CompletionArgs {
    /// The shell
    shell: Shell,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  runwind manual ~/.local/share/man/man1")]
pub struct ManualArgs {
    /// Where to write them
    folder: PathBuf,
}

pub fn completions(args: CompletionArgs) -> Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Command::command(), "runwind", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn pages(ManualArgs { folder }: ManualArgs) -> Result<ExitCode> {
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(Command::command(), &folder))
        .with_context(|| format!("cannot write to {}", text::path(&folder)))?;
    Ok(ExitCode::SUCCESS)
}
