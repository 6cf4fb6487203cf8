// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs programs, and keeps in step with them.

use std::process::{Command, ExitStatus, Output};

/// How a program ended, and what it printed.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [stdout, stderr] = [stdout, stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        Self { status, stdout, stderr }
    }
}

impl Finished {
    /// Fails the test unless the status is 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }
}

/// Runs `command` to its end, with no input.
#[track_caller]
pub fn run(command: &mut Command) -> Finished {
    command.output().unwrap_or_else(|error| panic!("{command:?}: {error}")).into()
}
