// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The trampolines of uprobes on x86-64.

use crate::arch::{Native, UserAbi};

#[test]
fn each_instruction_of_a_trampoline_has_its_depth() {
    // push %rcx; push %r11; mov $336, %eax; syscall; pop %r11; pop %rcx; ret $128
    let code = [0x51, 0x41, 0x53, 0xb8, 0x50, 1, 0, 0, 0x0f, 5, 0x41, 0x5b, 0x59, 0xc2, 128, 0];
    let state = |offset| {
        let frame = Native::in_uprobe_trampoline(&code, offset)?;
        Some((frame.pushed, frame.has_entered_kernel, frame.skipped))
    };
    assert_eq!(state(0), Some((0, false, 128)));
    assert_eq!(state(8), Some((16, false, 128)));
    assert_eq!(state(12), Some((8, true, 128)));
    assert_eq!(state(2), None);
    assert!(Native::in_uprobe_trampoline(&[0x51, 0x90, 0x59, 0xc3], 0).is_none());
}

#[test]
fn a_call_pushes_a_word_of_the_program_s_size() {
    assert_eq!([false, true].map(Native::pushed_by_call), [8, 4]);
}
