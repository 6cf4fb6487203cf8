// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The unwinders under test.

mod module;
mod tables;
mod userspace;

use std::path::Path;

use anyhow::Context;

pub use module::Module;
pub use userspace::{Unwound, Userspace};

/// What an unwinder says about a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The virtual address of the topmost frame.
    pub pc: u64,
    /// The virtual address of every frame but the topmost, innermost first. A signal adds two: its
    /// trampoline, and the instruction that it interrupted.
    pub callers: Vec<u64>,
    /// Why the walk stopped, unless it reached the outermost frame.
    pub incomplete: Option<String>,
    /// The core's walk did not get to the end on its own.
    pub handed_off: bool,
}

impl Answer {
    /// Stands among the callers where frames may be missing.
    pub const GAP: u64 = 0;

    fn new(
        addresses: Vec<u64>,
        incomplete: Option<String>,
        handed_off: bool,
    ) -> anyhow::Result<Self> {
        let (&pc, callers) = addresses.split_first().context("the stack has no frame")?;
        Ok(Self { pc, callers: callers.to_vec(), incomplete, handed_off })
    }
}

/// Something that can be checked.
pub trait Unwinder {
    /// The stack of the thread `tid`, which the calling thread has stopped with ptrace.
    fn unwind(&mut self, tid: i32) -> anyhow::Result<Answer>;

    /// Is told of a program before that starts.
    fn prepare(&mut self, _program: &Path) {}

    /// A thread is new, or has made a system call: what is known of any mappings may be stale.
    fn mappings_changed(&mut self) {}
}
