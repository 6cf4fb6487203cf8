// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ways to run Ruby that are tested.

use std::path::Path;
use std::process::Command;

use super::installed::interpreters;

/// Each Ruby as it is, and with YJIT if it has that.
pub fn rubies() -> Vec<Command> {
    let with_options = |ruby: &Path, options: &[&str]| {
        let mut command = Command::new(ruby);
        command.args(options);
        command
    };
    let mut all = Vec::new();
    for ruby in interpreters("ruby") {
        all.push(Command::new(&ruby));
        let version = with_options(&ruby, &["--yjit", "-v"]).output().unwrap().stdout;
        if String::from_utf8_lossy(&version).contains("+YJIT") {
            all.push(with_options(&ruby, &["--yjit", "--yjit-call-threshold=2"]));
        }
    }
    all
}
