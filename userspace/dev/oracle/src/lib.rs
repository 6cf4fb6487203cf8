// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Checks an unwinder at every instruction of a program.
//!
//! [`check`] single-steps the program, keeps its true call stack from the calls, returns and
//! signals that it sees, and compares an [`Unwinder`]'s answer with that.

#![deny(unsafe_code)]

mod go;
mod machine;
mod process;
mod programs;
mod report;
mod thread;
mod tracer;
mod truth;
mod unwinders;

pub use process::{AddressSpace, Files};
pub use programs::{Program, Set};
pub use report::{Mistake, Report};
pub use tracer::{check, Run};
pub use unwinders::{Answer, Module, Unwinder, Unwound, Userspace};
