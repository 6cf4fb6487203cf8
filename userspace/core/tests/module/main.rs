// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The files of the kernel module that need no kernel, compiled for the host.

// The module uses more of them than these tests do.
#![allow(dead_code)]

extern crate runwind_core;

#[path = "../../../../rust_unwind/arch/s390x/branch.rs"]
mod branch;
#[path = "../../../../rust_unwind/source/probe/kernel_stack.rs"]
mod kernel_stack;
#[path = "../../../../rust_unwind/record/reentry/last_walk.rs"]
mod last_walk;
#[path = "../../../../rust_unwind/limits.rs"]
mod limits;
#[path = "../../../../rust_unwind/record/pace.rs"]
mod pace;
#[path = "../../../../rust_unwind/record/handoff/plan/mod.rs"]
mod plan;
#[path = "../../../../rust_unwind/unwinder/program_headers.rs"]
mod program_headers;
#[path = "../../../../rust_unwind/record/reentry/rule.rs"]
mod rule;
#[path = "../../../../rust_unwind/source/off_cpu/table.rs"]
mod table;
#[allow(non_camel_case_types)]
#[path = "../../../../rust_unwind/uapi/rust_unwind.rs"]
mod uapi;

/// The process under test is always one of x86-64.
#[path = "../../../../rust_unwind/arch"]
mod arch {
    mod user_abi;
    #[path = "x86_64/user_abi.rs"]
    mod x86_64;

    pub(crate) use runwind_core::arch::X86_64 as Native;
    pub(crate) use user_abi::UserAbi;
}

mod branches;
mod elf_files;
mod pacing;
mod planning;
mod probe_stacks;
mod reentry;
mod trampolines;
mod waits;
