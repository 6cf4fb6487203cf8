// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The interpreters to test.

use std::path::{Path, PathBuf};
use std::process::Command;

/// The system's `program`, and that of each folder in `$RUST_UNWIND_RUNTIMES` which has one.
pub fn interpreters(program: &str) -> Vec<PathBuf> {
    let folders =
        std::env::var_os("RUST_UNWIND_RUNTIMES").map(|all| std::fs::read_dir(all).unwrap());
    let others = folders
        .into_iter()
        .flatten()
        .map(|folder| folder.unwrap().path().join("bin").join(program));
    let mut others = Vec::from_iter(others.filter(|path| path.exists()));
    others.sort();
    others.insert(0, Path::new("/usr/bin").join(program));
    others
}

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
