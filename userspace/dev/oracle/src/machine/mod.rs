// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The architecture that the oracle runs on. Each has one file, which exports the same names.

#[cfg_attr(target_arch = "aarch64", path = "arm64.rs")]
#[cfg_attr(target_arch = "s390x", path = "s390x.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod native;
#[cfg(not(target_arch = "x86_64"))]
mod register_set;

pub use native::*;
use runwind_handoff::Architecture;

/// The state of a stopped thread.
#[derive(Clone, Copy)]
pub struct Registers {
    pub architecture: Architecture,
    /// The size of an address, in bytes.
    pub word: u64,
    pub pc: u64,
    pub sp: u64,
    /// The link register, if there is one.
    pub link: Option<u64>,
    /// By DWARF number. The first [`REGISTER_COUNT`] exist.
    pub values: [u64; 32],
    /// The bits of a return address that are no signature.
    pub return_address_mask: u64,
    /// It is 0 where Go code keeps no `g` there.
    pub thread_pointer: u64,
    /// The bytes of a vector, if frames' sizes depend on that.
    pub vector_length: u64,
    /// Where else than at `pc` the thread may go on after a signal, if that cuts a system call short.
    pub other_resumption: Option<u64>,
}

/// What an instruction may do to the call stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Call {
        return_address: u64,
    },
    /// It takes its target from the stack.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    Pop,
    /// Any other jump to a computed address, unless it goes on at `untaken`.
    Jump {
        untaken: Option<u64>,
    },
    SystemCall,
    Breakpoint,
    Other,
}
