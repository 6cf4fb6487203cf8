// SPDX-License-Identifier: GPL-2.0 OR MIT

//! ELF files and their unwind data.

mod cfi;
mod error;
mod file;

pub use error::Error;
pub use file::{Binding, Blob, Elf, Machine, Segment, Symbol};
