// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The `runwind` command.

mod process;
mod record;
mod report;
mod sframe;
mod stack;
mod walk_options;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

/// Complete stacks of programs without frame pointers, through the rust_unwind kernel module.
#[derive(Parser)]
#[command(name = "runwind", version)]
enum Command {
    /// Sample a command, a process or the whole machine
    Record(record::Args),
    /// Show a recording, or write it in another format
    Report(report::Args),
    /// Show the kernel and user stack of every thread of a process, without disturbing it
    Stack(stack::Args),
    /// Inspect and make SFrame data
    Sframe(sframe::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Record(args) => record::run(args),
        Command::Stack(args) => stack::run(args),
        Command::Report(args) => report::run(args),
        Command::Sframe(args) => sframe::run(args),
    };
    result.unwrap_or_else(|error| {
        let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
        if causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("runwind: {error:#}");
        ExitCode::FAILURE
    })
}
