// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The crate through its public interface.

mod elf_symbols;
mod formats;
mod generated_code;
mod hostile_names;
mod kernel_symbols;
mod output_files;
mod overview;
mod recording;
mod summary;
mod support;
mod weights;
