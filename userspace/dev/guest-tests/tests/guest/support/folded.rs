// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads folded stacks.

use std::path::Path;

/// Each stack of a folded file, with its number of samples.
pub fn read_folded(path: &Path) -> Vec<(String, u64)> {
    let parse = |line: &str| {
        let (stack, count) = line.rsplit_once(' ').expect("a stack and a count");
        (stack.to_owned(), count.parse().expect("a count"))
    };
    std::fs::read_to_string(path).unwrap().lines().map(parse).collect()
}
