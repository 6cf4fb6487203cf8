// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the module needs from each architecture, beyond the core's `Arch`. Any context.
//!
//! Each file has the same items:
//!
//! - `Native`: the core's `Arch`.
//! - `REGISTER_COUNT` and `by_dwarf_number`: the glue's registers, in DWARF's order.
//! - `GENERAL_REGISTERS` and `LINK_REGISTER`: how many of those a probe has, and which a call sets.
//! - `RED_ZONE`: how far below SP a function may keep data.
//! - `FRAME_RECORD_RETURN_ADDRESS`: where that is from FP, if FP points to the caller's FP.
//! - `pushed_by_call`: from the SP at a function's entry to the SP of its caller.
//! - `untagged` and `return_address_mask`: which bits of a pointer are its address.
//! - `SIGNAL_FRAME_ALIGNMENT` and `is_signal_frame`: how to spot a signal frame near the top of
//!   the alternate stack, given a reader of its words and that stack's start and size.
//! - `compat_interrupted_sp`: the SP that a 32-bit signal frame has saved, if these words are one.
//! - `vector_length`: the bytes of a thread's vectors, where frames' sizes depend on that.
//! - `in_uprobe_trampoline` and `call_to_uprobe_trampoline`: the kernel's own user code, where it
//!   is more than a breakpoint.
//! - `can_read_inline` and `read_inline`: the fast way to read a stack word.

#[cfg(CONFIG_ARM64)]
mod arm64;
#[cfg(CONFIG_S390)]
mod s390x;
#[cfg(CONFIG_S390)]
mod s390x_branch;
#[cfg(CONFIG_X86_64)]
mod x86_64;
#[cfg(CONFIG_X86_64)]
mod x86_64_uprobes;

#[cfg(CONFIG_ARM64)]
pub(crate) use arm64::*;
#[cfg(CONFIG_S390)]
pub(crate) use s390x::*;
#[cfg(CONFIG_X86_64)]
pub(crate) use {x86_64::*, x86_64_uprobes::*};

#[cfg(not(any(CONFIG_ARM64, CONFIG_S390, CONFIG_X86_64)))]
compile_error!("rust_unwind supports x86-64, arm64 and s390x");

/// How far below the top of a stack a signal frame can start. AMX state alone takes 11 KiB.
pub(crate) const SIGNAL_FRAME_REACH: u64 = 16 << 10;
