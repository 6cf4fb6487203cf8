// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind doctor`.

mod checks;
mod facts;
mod headers;

use std::io::Write;
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::Result;

use crate::shown;
use checks::{Finding, Verdict};
use facts::Facts;

#[derive(clap::Args)]
#[command(after_help = "\
The status is 1 if anything keeps runwind from recording, and 0 otherwise.

Examples:
  sudo runwind doctor")]
pub struct Args {}

pub fn run(Args {}: Args) -> Result<ExitCode> {
    let findings = checks::all(&Facts::gather());
    let mut out = anstream::stdout().lock();
    for Finding { subject, verdict, text, fix } in &findings {
        let (word, colour) = match verdict {
            Verdict::Good => ("ok", AnsiColor::Green),
            Verdict::Limited => ("warn", AnsiColor::Yellow),
            Verdict::Broken => ("FAIL", AnsiColor::Red),
        };
        let style = colour.on_default();
        writeln!(out, "{style}{word:4}{style:#}  {subject:10} {}", shown(text))?;
        if let Some(fix) = fix {
            writeln!(out, "{:17}fix: {}", "", shown(fix))?;
        }
    }
    let is_broken = findings.iter().any(|finding| finding.verdict == Verdict::Broken);
    Ok(if is_broken { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
