// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The unwinders under test.

mod module;
mod tables;
mod userspace;

pub use module::Module;
pub use userspace::Userspace;

/// What an unwinder says about a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// The virtual address of every frame but the topmost, innermost first. A signal adds two: its
    /// trampoline, and the instruction that it interrupted.
    pub callers: Vec<u64>,
    /// Why the walk stopped, unless it reached the outermost frame.
    pub incomplete: Option<String>,
}

/// Something that can be checked.
pub trait Unwinder {
    /// The stack of the thread `tid`, which the calling thread has stopped with ptrace.
    fn unwind(&mut self, tid: i32) -> anyhow::Result<Answer>;

    /// A thread is new, or has made a system call: what is known of any mappings may be stale.
    fn mappings_changed(&mut self) {}
}
