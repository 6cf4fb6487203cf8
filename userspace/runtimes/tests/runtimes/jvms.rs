// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the tests of Java share.

use std::path::{Path, PathBuf};
use std::process::Command;

/// The system's JDK, which builds for all.
const JDK: &str = "/usr/lib/jvm/java-21-openjdk-amd64";

/// Each `java` that is installed.
pub fn jvms() -> Vec<PathBuf> {
    let mut all = super::installed::interpreters("java");
    all[0] = Path::new(JDK).join("bin/java");
    all
}

/// Builds the classes and the native methods in `sources`, into `folder`.
pub fn build(sources: &Path, folder: &Path) {
    let classes = ["Notes", "Noted", "Calls", "Ordinary"];
    let mut javac = Command::new(format!("{JDK}/bin/javac"));
    javac.args(["--release", "17", "-encoding", "UTF-8", "-d"]).arg(folder);
    javac.args(classes.map(|class| sources.join(format!("{class}.java"))));
    let mut gcc = Command::new("gcc");
    gcc.args(["-O2", "-shared", "-fPIC", &format!("-I{JDK}/include")]);
    gcc.args([&format!("-I{JDK}/include/linux"), "-o"]).arg(folder.join("natives.so"));
    gcc.arg(sources.join("natives.c"));
    assert!([javac, gcc].iter_mut().all(|command| command.status().unwrap().success()));
}

/// The command that runs `class` of those that were built into `folder`.
pub fn java(program: &Path, folder: &Path, flags: &str, class: &str) -> Command {
    println!("{} {flags} {class}", program.display());
    let mut command = Command::new(program);
    command.arg(format!("-Dnatives={}/natives.so", folder.display())).arg("-cp").arg(folder);
    command.args(flags.split_whitespace()).arg(class);
    command
}
