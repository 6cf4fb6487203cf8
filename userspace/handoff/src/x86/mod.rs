// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads x86 instructions, 32-bit and 64-bit.

/// What differs between the two.
pub struct Dialect {
    /// The general registers, by DWARF number.
    pub registers: &'static [iced_x86::Register],
    /// The instruction that makes a system call.
    pub system_call: [u8; 2],
    /// The numbers of clone and clone3.
    pub clone_numbers: [u64; 2],
    /// How the code begins that glibc's makecontext plants as a coroutine's return address.
    pub context_exit: &'static [u8],
}
