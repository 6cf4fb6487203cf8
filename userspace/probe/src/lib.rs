// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From the text of a probe to what the module attaches.
//!
//! A [`Spec`] is the parsed text. A [`Program`] finds its functions and their [`Sites`].
//! [`Program::plan`] and [`Kernel::plan`] turn a spec into [`Probe`]s, whose [`Argument`]s make
//! [`Value`]s of what each hit carries. Documentation/probes.md has the syntax.

#![forbid(unsafe_code)]

mod arch;
mod error;
mod go;
mod ifunc;
mod kernel;
mod library;
mod names;
mod plan;
mod probe;
mod program;
mod selection;
mod sites;
pub mod spec;
mod tracefs;
mod usdt;
mod value;
mod variables;

pub use error::Error;
pub use kernel::Kernel;
pub use library::{distinct as distinct_files, Libraries};
pub use plan::{Ends, Followed, Outcome, Plan};
pub use probe::{Need, Place, Probe, Role};
pub use program::{Function, Program};
pub use runwind_symbols::{text::offset_text, SiteKind, Value};
pub use selection::Selection;
pub use sites::{Exit, ExitKind, InlinedCall, Sites};
pub use spec::Spec;
pub use tracefs::{Field, Tracefs, Tracepoint};
pub use usdt::UsdtProbe;
pub use value::{word, Argument};
