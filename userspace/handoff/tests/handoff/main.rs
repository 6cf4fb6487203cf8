// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finishes stacks that are laid out by hand. The oracle's tests cover those of running programs.

mod bad_input;
mod emulated;
mod fixture;
mod generated_code;
mod go_assembly;
mod goroutines;
mod other_architectures;
mod registered;
mod resuming;
mod sources;
mod uretprobes;
