// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Encodings that are no instruction, on some of which yaxpeax panics.

use runwind_instructions::{decode, Mode};

/// Decodes every `step`th word that can reach yaxpeax. Thumb's first halfword is the high one.
fn sweep(step: usize) {
    let check = |mode, words: &mut dyn Iterator<Item = u32>| {
        for word in words.step_by(step) {
            let stored = if mode == Mode::Thumb { word.rotate_left(16) } else { word };
            let decoded = std::panic::catch_unwind(|| decode(mode, &stored.to_le_bytes(), 0x1000));
            assert!(matches!(decoded, Ok(Ok(_))), "{mode:?}: {word:#010x}");
        }
    };
    // ARM's conditions below 14 are decoded as that one is.
    check(Mode::Arm, &mut (0xe000_0000..=u32::MAX));
    check(Mode::Thumb, &mut (0..0xe800).map(|short| short << 16).chain(0xe800_0000..=u32::MAX));
    check(Mode::Arm64, &mut (0..0x1_0000));
    for high in 0..8 {
        check(Mode::Arm64, &mut ((high << 29 | 0x1400_0000)..(high << 29 | 0x1800_0000)));
    }
}

#[test]
fn a_sample_of_encodings_does_not_panic() {
    sweep(1009);
}

#[test]
#[ignore = "it takes minutes; run it after a change of yaxpeax"]
fn no_encoding_at_all_panics() {
    sweep(1);
}
