// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the module needs from each architecture, beyond the core's `Arch`.

#[cfg(CONFIG_X86_64)]
mod x86_64;
#[cfg(CONFIG_X86_64)]
pub(crate) use x86_64::*;

#[cfg(not(CONFIG_X86_64))]
compile_error!("rust_unwind supports only x86-64");
