// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The `runwind` command.

mod agent;
mod annotate;
mod choice;
mod console;
mod destination;
mod diff;
mod doctor;
mod list;
mod manual;
mod output_options;
mod probe;
mod progress;
mod query_options;
mod record;
mod report;
mod sframe;
mod sites;
mod source;
mod stack;
mod target_options;
mod terminal;
mod time_range;
mod time_span;
mod top;
mod walk_options;

use std::ffi::OsStr;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use runwind_probe::spec::SyntaxError;
use runwind_profile::text::printable;
use runwind_recorder::{catch_size_limit, CannotRun, InSpec};

use crate::terminal::complain;

/// The status for a wrong command line, as clap has it.
const WRONG_USAGE: u8 = 2;

const AFTER_HELP: &str = "\
Examples:
  runwind record -o flame.svg -- python3 job.py
  runwind record -a --duration 10s && runwind report
  runwind stack 1234
  runwind probe -e 'libc:malloc:entry' -- ls

Exit status:
  0    Done, or the reader of the output has gone
  1    An error, or a check that failed
  2    A wrong command line
  126  CMD cannot be run
  127  CMD is not found
  With a CMD, record, top and probe end with its status, or 128 plus the signal that killed it.";

/// Complete stacks of programs without frame pointers, through the rust_unwind kernel module.
#[derive(Parser)]
#[command(name = "runwind", version, after_help = AFTER_HELP)]
enum Command {
    /// Sample a command, a process or the whole machine
    Record(record::Args),
    /// Show a recording, or write it in another format
    Report(report::Args),
    /// Show a function's source lines and instructions, with their shares of a recording's samples
    Annotate(annotate::Args),
    /// Show what changed between two recordings
    Diff(diff::Args),
    /// Show the hottest functions while they run
    Top(top::Args),
    /// Show the kernel and user stack of every thread of a process, without disturbing it
    Stack(stack::Args),
    /// Show the stack and the arguments at each call of a function, or each return
    Probe(probe::Args),
    /// List the events, the tracepoints and a program's USDT probes
    List(list::Args),
    /// List where a function is entered and left, without attaching anything
    Sites(sites::Args),
    /// Sample the whole machine all the time, for a back end or a folder of recordings
    Agent(agent::Args),
    /// Inspect and make SFrame data
    Sframe(sframe::Args),
    /// Check the kernel, the module and your privilege, and say how to fix each
    Doctor(doctor::Args),
    /// Print the script that makes a shell complete runwind's arguments
    Completions(manual::CompletionArgs),
    /// Write the manual pages
    Manual(manual::ManualArgs),
}

/// An argument or a message, as text that is safe to print.
fn shown(text: impl AsRef<OsStr>) -> String {
    printable(text.as_ref().as_encoded_bytes())
}

/// A usage error quotes arguments, which may be the names of anybody's files.
fn show_help_or_usage(error: clap::Error) -> Result<ExitCode> {
    let error = Command::try_parse_from(std::env::args_os().map(shown)).err().unwrap_or(error);
    if error.use_stderr() {
        let _ = error.print();
        return Ok(ExitCode::from(WRONG_USAGE));
    }
    error.print()?;
    Ok(ExitCode::SUCCESS)
}

fn run() -> Result<ExitCode> {
    catch_size_limit()?;
    let command = match Command::try_parse() {
        Ok(command) => command,
        Err(error) => return show_help_or_usage(error),
    };
    match command {
        Command::Record(args) => record::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Top(args) => top::run(args),
        Command::Stack(args) => stack::run(args),
        Command::Probe(args) => probe::run(args),
        Command::List(args) => list::run(args),
        Command::Sites(args) => sites::run(args),
        Command::Report(args) => report::run(args),
        Command::Annotate(args) => annotate::run(args),
        Command::Agent(args) => agent::run(args),
        Command::Sframe(args) => sframe::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Completions(args) => manual::completions(args),
        Command::Manual(args) => manual::pages(args),
    }
}

fn main() -> ExitCode {
    let result = run().and_then(|status| {
        // Rust's own last flush drops its error.
        std::io::stdout().flush()?;
        Ok(status)
    });
    result.unwrap_or_else(|error| {
        let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
        if causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        match error.downcast_ref::<SyntaxError>() {
            Some(three_lines) => complain!("runwind: {three_lines}"),
            None => complain!("runwind: {}", shown(format!("{error:#}"))),
        }
        if let Some(pointer) =
            error.downcast_ref::<InSpec>().and_then(|place| place.pointer.as_ref())
        {
            complain!("{pointer}");
        }
        error.downcast_ref::<CannotRun>().map_or(ExitCode::FAILURE, |cause| cause.status.into())
    })
}
