// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the tests of Java share.

use std::path::{Path, PathBuf};
use std::process::Command;

/// Each `java` that is installed.
pub fn jvms() -> Vec<PathBuf> {
    super::installed::interpreters("java")
}

/// The command that runs `class` of those that `programs/java/build` has put into `folder`.
pub fn java(program: &Path, folder: &Path, flags: &str, class: &str) -> Command {
    println!("{} {flags} {class}", program.display());
    let mut command = Command::new(program);
    command.arg(format!("-Dnatives={}/natives.so", folder.display())).arg("-cp").arg(folder);
    command.arg("--enable-native-access=ALL-UNNAMED");
    command.args(flags.split_whitespace()).arg(class);
    command
}
