// SPDX-License-Identifier: GPL-2.0 OR MIT

//! 32-bit x86. It has no SFrame, so only userspace walks it.

use super::Convention;

pub(super) const CONVENTION: Convention = Convention {
    name: "32-bit x86",
    elf_machine: 3,
    compat: None,
    word: 4,
    is_big_endian: false,
    general_registers: 8,
    sp: 4,
    fp: 5,
    link: None,
    pc: 8,
    sp_off: 0,
    red_zone: 0,
    callee_saved: &[3, 5, 6, 7],
    arguments: &[],
    result: 0,
    first_thread_locals: -256..0,
    go_g: None,
};
