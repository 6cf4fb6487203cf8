// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What programs and the kernel say about their own code, for stacks and for probes.
//!
//! A [`SymbolTable`] has the symbol at an address, and a [`CodeMap`] the end of one that has no
//! size. [`find_debug_files`] finds what was stripped from an object, and [`DebugFiles::dwarf`]
//! loads its DWARF. [`Kallsyms`] has the kernel's symbols. All names are bytes that a profiled
//! program chose: show them through [`text`].

#![deny(unsafe_code)]

mod code_map;
mod debug_files;
mod demangle;
pub mod dwarf;
mod kernel;
mod stubs;
mod table;
pub mod text;
mod value;

pub use code_map::CodeMap;
pub use debug_files::{find_debug_files, Candidates, DebugFiles};
pub use demangle::{demangle, demangle_with_parameters, STUB_SUFFIX};
pub use kernel::{kernel_build_id, Kallsyms, KernelFunction, KERNEL};
pub use stubs::{StubTarget, Stubs};
pub use table::{unversioned, SymbolTable};
pub use value::Value;
