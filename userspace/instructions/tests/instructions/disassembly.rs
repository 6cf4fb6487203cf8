// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The text of instructions.

use runwind_instructions::{disassemble, Mode};

#[test]
fn targets_are_addresses() {
    for (mode, bytes, text) in [
        (Mode::X86_64, &[0xe8, 0x1b, 0, 0, 0][..], "call 0x1024"),
        (Mode::X86_64, &[0x48, 0x8b, 0x05, 0xab, 0, 0, 0], "mov 0xab(%rip),%rax"),
        (Mode::Arm64, &0x97ff_fffe_u32.to_le_bytes(), "bl 0xffc"),
        (Mode::Arm64, &0xb000_0000_u32.to_le_bytes(), "adrp x0, 0x2000"),
        (Mode::S390x, &[0xc0, 0xe5, 0, 0, 0, 0x10], "c0 e5 00 00 00 10  call 0x1024"),
        (Mode::S390x, &[0x07, 0xfe, 0xff], "07 fe              return"),
        (Mode::S390x, &[0x18, 0x12], "18 12"),
    ] {
        assert_eq!(disassemble(mode, bytes, 0x1004).unwrap().1, text);
    }
}

/// Data among the code of a function reaches parts of yaxpeax that `decode` keeps clear of.
fn sweep_arm64(step: usize) {
    for word in (0..=u32::MAX).step_by(step) {
        let text = std::panic::catch_unwind(|| disassemble(Mode::Arm64, &word.to_le_bytes(), 0));
        assert!(matches!(text, Ok(Ok((_, text))) if !text.is_empty()), "{word:#010x}");
    }
}

#[test]
fn a_sample_of_arm64_words_have_a_text() {
    sweep_arm64(1009);
}

#[test]
#[ignore = "it takes many minutes; run it after a change of yaxpeax"]
fn no_encoding_of_arm64_lacks_a_text() {
    sweep_arm64(1);
}
