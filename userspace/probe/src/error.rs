// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Why a probe cannot be made.

use runwind_elf::Machine;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// What is wrong with a probe, or with its object.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The object cannot be read.
    #[error(transparent)]
    Elf(#[from] runwind_elf::Error),
    /// Its debug information cannot.
    #[error("its DWARF is malformed: {0}")]
    Dwarf(#[from] gimli::Error),
    /// Its debug information cannot be loaded.
    #[error("cannot read its DWARF: {0}")]
    DwarfSections(#[from] runwind_symbols::dwarf::Error),
    /// There is no decoder for its instructions.
    #[error("its code is for {0}, and only x86, arm64, s390x and ARM are known")]
    UnknownMachine(Machine),
    /// Its sites can be listed, but not probed.
    #[error("32-bit programs cannot be probed")]
    NotProbeable,
    /// No function has the name.
    #[error("no function matches {name}{hint}")]
    NoFunction {
        /// What was asked for.
        name: String,
        /// What may help.
        hint: String,
    },
    /// The offset lies within an instruction.
    #[error("+{offset:#x} is not the start of an instruction of {function}; {}", nearest_text(.nearest))]
    NotBoundary {
        /// The function.
        function: String,
        /// What was asked for.
        offset: u64,
        /// The instructions before and after it.
        nearest: Vec<u64>,
    },
    /// An argument makes no sense where the probe is.
    #[error("{name}: {problem}")]
    Argument {
        /// Its name.
        name: String,
        /// What is wrong.
        problem: String,
    },
    /// Anything else, in words that name the cause.
    #[error("{0}")]
    Other(String),
}

fn nearest_text(nearest: &[u64]) -> String {
    match nearest {
        [before, after] => format!("the nearest are +{before:#x} and +{after:#x}"),
        [only] => format!("the nearest is +{only:#x}"),
        _ => "it has none".to_owned(),
    }
}
