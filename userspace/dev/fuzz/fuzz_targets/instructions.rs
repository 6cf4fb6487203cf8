// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The classifier: any bytes are an instruction or an error, whatever follows them.

#![no_main]

use runwind_instructions::{decode, Error, Image, Mode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    use Mode::*;
    let [mode, place, code @ ..] = bytes else { return };
    let mode = [X86_16, X86_32, X86_64, Arm64, S390x, Arm, Thumb][usize::from(mode % 7)];
    let address = [0x1000, 0, 0x1002, 0xffff_fffc, u64::MAX - 7][usize::from(place % 5)];
    let code = &code[..code.len().min(32)];
    if let Ok(instruction) = decode(mode, code, address) {
        let own = &code[..instruction.length.into()];
        assert!((1..=Mode::MAX_LENGTH).contains(&own.len()));
        assert_eq!(decode(mode, own, address), Ok(instruction));
        let cut = decode(mode, &own[..own.len() - 1], address);
        assert!(matches!(cut, Err(Error::Truncated(_) | Error::Unmapped(_))), "{cut:?}");
    }
    let mut image = Image::default();
    image.add(address, code.to_vec());
    assert!(image.instructions(mode, address).count() <= code.len() + 1);
    let _ = image.leads_to(mode, address, address.wrapping_add(16), 8);
});
