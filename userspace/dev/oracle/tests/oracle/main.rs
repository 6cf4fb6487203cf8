// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A short run of the oracle, and proof that it can fail.

mod catches_mistakes;
mod every_instruction;
mod openssl;

use std::path::Path;
use std::sync::LazyLock;

use runwind_oracle::{Run, Set};

/// The quick set, by name.
static RUNS: LazyLock<Vec<(String, Run)>> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("oracle");
    let programs = Set::Quick.programs().into_iter();
    programs.map(|program| (program.name.clone(), program.build(&folder).unwrap())).collect()
});

fn run_of(name: &str) -> Run {
    RUNS.iter().find(|(known, _)| known == name).unwrap().1.clone()
}
