// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the tests share.

mod folded;
mod process;
mod recording;
mod stack;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use folded::*;
pub use process::*;
pub use recording::*;
pub use stack::*;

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

/// Runs a shell command when dropped, so that a failed test leaves the guest as it found it.
pub struct Undo(pub String);

impl Drop for Undo {
    fn drop(&mut self) {
        let finished = run(Command::new("sh").args(["-c", &self.0]));
        if !std::thread::panicking() {
            finished.success();
        }
    }
}

/// The address of `name` in a listing made by nm.
#[track_caller]
pub fn symbol_address(listing: &str, name: &str) -> u64 {
    let line = listing.lines().find(|line| line.ends_with(&format!(" {name}"))).expect(name);
    u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
}
