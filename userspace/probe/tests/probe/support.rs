// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Building the files under test.

use std::fs::File;
use std::process::Command;

use runwind_probe::Program;
use tempfile::TempDir;

pub const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/probe");

/// Runs `script`, which leaves a file `out`. Returns that, and what the script printed.
pub fn build(script: &str) -> (Program, String) {
    let (_, program, output) = build_in_folder(script);
    (program, output)
}

/// What [`build`] returns, after the folder that the script ran in.
pub fn build_in_folder(script: &str) -> (TempDir, Program, String) {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("sh").args(["-ec", script]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    let path = folder.path().join("out");
    let program = Program::open_with_debug_files(File::open(&path).unwrap(), &path).unwrap();
    (folder, program, String::from_utf8(output.stdout).unwrap())
}

/// The address and name of each line of nm's listing.
pub fn symbols(listing: &str) -> impl Iterator<Item = (u64, &str)> {
    listing.lines().filter_map(|line| {
        let (address, rest) = line.split_once(' ')?;
        Some((u64::from_str_radix(address, 16).ok()?, &rest[2..]))
    })
}
