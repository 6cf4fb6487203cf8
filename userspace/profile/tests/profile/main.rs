// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The crate through its public interface.

mod cpp_names;
mod damage;
mod debug_info;
mod debuginfod;
mod dropped_code;
mod elf_symbols;
mod firefox;
mod formats;
mod generated_code;
mod go_names;
mod hits;
mod hostile_names;
mod interpreted_frames;
mod interpreted_outputs;
mod jitdump;
mod kernel_symbols;
mod labels;
mod loaded_code;
mod many_stacks;
mod other_tools;
mod output_files;
mod overview;
mod overwritten;
mod pprof_mappings;
mod program;
mod recording;
mod spilling;
mod split_dwarf;
mod stubs;
mod summary;
mod support;
mod titles;
mod weights;
