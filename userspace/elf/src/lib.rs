// SPDX-License-Identifier: GPL-2.0 OR MIT

//! ELF files and their unwind data.
//!
//! [`Elf`] reads a file on demand. [`convert`] turns its DWARF call frame information into an
//! SFrame [`Table`], which a [`TableCache`] keeps on disk. [`encode`] builds SFrame sections from
//! any rules, such as a JIT compiler's. An unwinder that reads the DWARF itself finds rows with [`cfi`],
//! and mends them by [`quirks`].

mod arch;
mod cache;
pub mod cfi;
mod compare;
mod convert;
pub mod encode;
mod entry;
mod error;
mod eviction;
mod file;
mod private_folder;
pub mod quirks;

pub use cache::TableCache;
pub use compare::{compare, Comparison, Difference};
pub use convert::V8Rules;
pub use convert::{convert, convert_with_progress, Coverage, Hole, HoleReason, Progress, Table};
pub use error::Error;
pub use file::go::{CgoCall, GoFrameKind, GoFunction, GoSourceFrame, GoSwitch, GoTable};
pub use file::go::{GoScheduler, GoroutineFields};
pub use file::{Archive, Binding, Blob, Elf, Member, Segment, Symbol, SymbolKind};
pub use file::{ThreadBlock, ThreadLocals};
pub use runwind_core::arch::Architecture;
