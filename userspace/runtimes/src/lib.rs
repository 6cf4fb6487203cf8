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
mod php;
mod placement;
mod python;
mod ruby;
mod runtime;
mod symbols;

pub use interpreter::Interpreter;
pub use placement::{NativeFrame, NativeStack, Placed};

/// Each tells whether an object has its interpreter.
const RECOGNISERS: [fn(&runwind_elf::Elf) -> Option<runtime::Runtime>; 3] =
    [python::recognise, ruby::recognise, php::recognise];

/// What the interpreters are usually called in `PATH`.
pub const PROGRAMS: [&str; 4] = ["python3", "python", "ruby", "php"];
