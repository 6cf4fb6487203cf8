// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The programs behind `scripts/vm`, `scripts/test-guest` and `scripts/fuzz`.
//!
//! `scripts/xtask` builds this, and runs it in the toolchain root. Whatever builds a kernel or a
//! module stays a script, since DKMS and a fresh machine have no cargo.

mod checkout;
mod fuzz;
mod guest;
mod qemu;
mod test_guest;
mod vm;

use std::env;
use std::process::ExitCode;

use clap::Parser;

/// The status for a failure of the tools, the guest or its kernel, as opposed to a command's own.
const FAILED: u8 = 125;

#[derive(Parser)]
#[command(bin_name = "scripts/xtask")]
enum Task {
    Vm(vm::Options),
    TestGuest(test_guest::Options),
    Fuzz(fuzz::Options),
}

fn main() -> ExitCode {
    let mut arguments = env::args_os();
    let mut words: Vec<_> = arguments.by_ref().take(2).collect();
    if words.last().is_some_and(|task| task == "test-guest") {
        words.extend(test_guest::separate_filters(arguments));
    } else {
        words.extend(arguments);
    }
    let task = match Task::try_parse_from(words) {
        Ok(task) => task,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { FAILED } else { 0 });
        }
    };
    let (name, outcome) = match task {
        Task::Vm(options) => ("vm", vm::main(options)),
        Task::TestGuest(options) => ("test-guest", test_guest::main(options)),
        Task::Fuzz(options) => ("fuzz", fuzz::main(options)),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        eprintln!("{name}: {error:#}");
        FAILED
    }))
}
