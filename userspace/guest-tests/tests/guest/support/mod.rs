// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the tests share.

mod folded;
mod process;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use folded::*;
pub use process::*;

/// The program built from `programs/NAME.c`, or by a `rules.mk` there.
pub fn program(name: &str) -> PathBuf {
    let folder = std::env::var_os("RUST_UNWIND_PROGRAMS").expect("scripts/test-guest sets this");
    let path = Path::new(&folder).join(name);
    assert!(path.exists(), "{} was not built", path.display());
    path
}

/// An empty folder on overlayfs, removed when dropped.
pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir().unwrap()
}

/// `runwind` with arguments that are separated by spaces.
pub fn runwind(arguments: &str) -> Command {
    let mut command = Command::new("runwind");
    command.args(arguments.split_whitespace());
    command
}
