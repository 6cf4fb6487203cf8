// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The command `runwind-oracle`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{ensure, Context, Result};
use clap::{Parser, ValueEnum};
use runwind_oracle::{check, Module, Report, Run, Set, Unwinder, Userspace};

/// Single-steps programs, and compares an unwinder's answer with the true call stack at every
/// instruction. Exits with 1 if a frame is wrong, or a stack that was reported as complete is not.
#[derive(Parser)]
#[command(args_override_self = true)]
struct Arguments {
    /// The unwinder to check
    #[arg(long, value_enum, default_value = "core")]
    unwinder: Name,
    /// The test programs to step through
    #[arg(long, value_enum, default_value = "quick")]
    set: Set,
    /// Only the programs whose name contains TEXT
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
    /// The most instructions of each program
    #[arg(long, value_name = "INSTRUCTIONS")]
    budget: Option<u64>,
    /// Step on without a check at an address that has had this many
    #[arg(long, value_name = "CHECKS")]
    repeats: Option<u64>,
    /// Also fail if fewer of the stacks than this are complete
    #[arg(long, value_name = "PERCENT", default_value_t = 0)]
    min_complete: u64,
    /// Also fail if more than this are handed off, in a test program that has tables throughout
    #[arg(long, value_name = "PERCENT", default_value_t = 100)]
    max_handed_off: u64,
    /// Where the programs are built, and kept for the next run
    #[arg(long, value_name = "FOLDER", default_value = "build/oracle")]
    build_dir: PathBuf,
    /// Build the programs and stop
    #[arg(long)]
    build_only: bool,
    /// List where stacks were incomplete
    #[arg(short, long)]
    verbose: bool,
    /// A command to step through instead of the test programs
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    /// The module's walk, run in userspace, and the hand-off where that stops
    Core,
    /// The hand-off alone
    Finisher,
    /// The loaded module, as runwind drives it
    Module,
}

impl Name {
    fn unwinder(self) -> Result<Box<dyn Unwinder>> {
        Ok(match self {
            Self::Core => Box::new(Userspace::core()),
            Self::Finisher => Box::new(Userspace::finisher()),
            Self::Module => Box::new(Module::open()?),
        })
    }
}

/// Each with its name, and whether it has tables.
fn runs(arguments: &Arguments) -> Result<Vec<(String, bool, Run)>> {
    if let Some(program) = arguments.command.first() {
        let run = Run { command: arguments.command.clone(), ..Run::default() };
        return Ok(vec![(program.to_string_lossy().into(), false, run)]);
    }
    let mut programs = arguments.set.programs();
    programs.retain(|program| program.name.contains(&arguments.only));
    ensure!(!programs.is_empty(), "no program's name contains {:?}", arguments.only);
    programs
        .iter()
        .map(|program| {
            Ok((program.name.clone(), program.has_tables(), program.build(&arguments.build_dir)?))
        })
        .collect()
}

/// Returns whether no answer was wrong.
fn check_all(arguments: &Arguments) -> Result<bool> {
    let runs = runs(arguments)?;
    if arguments.build_only {
        return Ok(true);
    }
    let mut unwinder = arguments.unwinder.unwinder()?;
    let mut total = Report::default();
    for (name, has_tables, run) in runs {
        let run = Run { budget: arguments.budget, repeats: arguments.repeats, ..run };
        let report = check(&run, unwinder.as_mut()).with_context(|| name.clone())?;
        if arguments.verbose {
            println!("{name}: {report:#}");
        } else {
            println!("{name}: {report}");
        }
        let most = if has_tables { arguments.max_handed_off } else { 100 };
        ensure!(
            report.handed_off * 100 <= report.instructions * most,
            "{name}: over {most}% of the stacks were handed off"
        );
        total.add(report);
    }
    total.mistakes.clear();
    println!("total: {total}");
    let (least, instructions) = (arguments.min_complete, total.instructions);
    ensure!(instructions > 0, "no instruction was checked");
    ensure!(
        total.complete * 100 >= instructions * least,
        "under {least}% of the stacks are complete"
    );
    Ok(total.wrong == 0)
}

fn main() -> ExitCode {
    match check_all(&Arguments::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("runwind-oracle: {error:#}");
            ExitCode::from(2)
        }
    }
}
