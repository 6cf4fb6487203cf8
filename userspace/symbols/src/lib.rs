// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What programs and the kernel say about their own code, for stacks and for probes.
//!
//! A [`SymbolTable`] has the symbol at an address, and a [`CodeMap`] the end of one that has no
//! size. [`find_debug_files`] finds what was stripped from an object, and [`DebugFiles::dwarf`]
//! loads its DWARF. [`KernelSymbols`] and [`PerfMaps`] name code that comes and goes, as of a
//! sample's time. All names are bytes that a profiled program chose: show them through [`text`].

#![deny(unsafe_code)]

mod arch;
pub mod clock;
mod code_map;
mod debug_files;
mod demangle;
pub mod dwarf;
mod flow;
mod interpreted;
mod kernel;
mod nearest;
mod perf_map;
mod plt;
pub mod rooted;
mod site_kind;
mod source;
mod table;
pub mod text;
mod value;
mod warnings;

pub use code_map::CodeMap;
pub use debug_files::{find_debug_files, Candidates, DebugFiles};
pub use demangle::{demangle, demangle_with_parameters, STUB_SUFFIX};
pub use interpreted::{InterpretedFrame, Language, Omission, SourceFunction, SourceFunctions};
pub use kernel::{
    kernel_build_id, BpfPrograms, Kallsyms, KernelFunction, KernelSymbols, LoadedFunction,
    RunningBpf, KERNEL,
};
pub use nearest::{nearest, suggestion};
pub use perf_map::{GeneratedFunction, Listing, PerfMap, PerfMaps, SourceLine, TimedPoll};
pub use plt::{Plt, PltTarget};
pub use site_kind::SiteKind;
pub use source::SourceFrame;
pub use table::{unversioned, SymbolTable};
pub use value::Value;
pub use warnings::Warnings;

/// A thread that panicked must not take the names of all others with it.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
