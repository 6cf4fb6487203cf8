// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The interpreters whose frames are found. Each has one folder, which no other file knows more of
//! than how to recognise it.
//!
//! [`Interpreter::recognise`] gives the steps that the module runs for an object. What those send
//! goes to [`Interpreter::define`], and [`Interpreter::place`] puts a trace's interpreted frames
//! among its native ones. Documentation/development/interpreters.md has the design.

#![forbid(unsafe_code)]

mod code;
mod definitions;
mod interpreter;
mod java;
mod node;
mod php;
mod placement;
mod python;
mod ruby;
mod runtime;
mod symbols;
mod thread_block;

use std::path::{Path, PathBuf};

pub use interpreter::Interpreter;
pub use placement::{NativeFrame, NativeStack, Placed};
use runwind_elf::Elf;

/// A quick test of an object, and what recognises the interpreter in one that passes it.
type Recogniser = (fn(&Elf) -> bool, fn(&Elf) -> Option<runtime::Runtime>);

const RECOGNISERS: [Recogniser; 5] = [
    (python::may_be_in, python::recognise),
    (ruby::may_be_in, ruby::recognise),
    (php::may_be_in, php::recognise),
    (node::may_be_in, node::recognise),
    (java::may_be_in, java::recognise),
];

/// What the interpreters are usually called in `PATH`.
pub const PROGRAMS: [&str; 4] = ["python3", "python", "ruby", "php"];

/// The interpreter that `program` will open, though it does not link to it.
pub fn opened_by(program: &Path) -> Option<PathBuf> {
    java::opened_by(program)
}
