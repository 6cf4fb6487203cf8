// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The interpreters to test.

use std::path::{Path, PathBuf};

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
