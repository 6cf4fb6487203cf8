// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Segments, successors and privilege, on bytes taken from the manuals' encodings.

use runwind_instructions::{decode, Class, Error, Image, Mode, Target};

const ALL: [Mode; 7] =
    [Mode::X86_16, Mode::X86_32, Mode::X86_64, Mode::Arm64, Mode::S390x, Mode::Arm, Mode::Thumb];

/// A call at 0x1000 of 0x1100, in each mode, and its displacement.
const CALLS: [(Mode, &[u8], i64); 7] = [
    (Mode::X86_16, &[0xe8, 0xfd, 0x00], 0xfd),
    (Mode::X86_32, &[0xe8, 0xfb, 0, 0, 0], 0xfb),
    (Mode::X86_64, &[0xe8, 0xfb, 0, 0, 0], 0xfb),
    (Mode::Arm64, &[0x40, 0, 0, 0x94], 0x100),
    (Mode::S390x, &[0xc0, 0xe5, 0, 0, 0, 0x80], 0x100),
    (Mode::Arm, &[0x3e, 0, 0, 0xeb], 0xf8),
    (Mode::Thumb, &[0x00, 0xf0, 0x7e, 0xf8], 0xfc),
];

fn image(segments: &[(u64, &[u8])]) -> Image {
    let mut image = Image::default();
    segments.iter().for_each(|(address, bytes)| image.add(*address, bytes.to_vec()));
    image
}

#[test]
fn a_cut_instruction_is_completed_from_the_next_segment_or_is_truncated() {
    for (mode, bytes, displacement) in CALLS {
        for cut in 1..bytes.len() {
            let (head, tail) = bytes.split_at(cut);
            let call =
                image(&[(0x1000, head), (0x1000 + cut as u64, tail)]).decode(mode, 0x1000).unwrap();
            assert_eq!(
                (call.class, call.is_indirect(), call.next_ip()),
                (Class::Call, false, Some(0x1100))
            );
            assert_eq!(
                call.target,
                Some(Target::Direct { address: 0x1100, displacement }),
                "{mode:?}"
            );

            let apart = image(&[(0x1000, head), (0x1001 + cut as u64, tail)]);
            assert_eq!(apart.decode(mode, 0x1000), Err(Error::Truncated(0x1000)), "{mode:?}");
            assert_eq!(apart.decode(mode, 0x2000), Err(Error::Unmapped(0x2000)));
        }
    }
}

#[test]
fn a_16_bit_branch_wraps_around() {
    let jump = decode(Mode::X86_16, &[0xeb, 0xf0], 4).unwrap();
    assert_eq!(jump.target, Some(Target::Direct { address: 0xfff6, displacement: -16 }));
}

#[test]
fn privilege_cr3_and_the_next_ip() {
    for (bytes, privilege, cr3, next) in [
        (&[0x90][..], false, false, Some(1)),
        (&[0x0f, 0x22, 0xd8], false, true, Some(3)), // mov cr3, rax
        (&[0x0f, 0x20, 0xd8], false, false, Some(3)), // mov rax, cr3
        (&[0x0f, 0x05], true, false, None),          // syscall
        (&[0x48, 0x0f, 0x07], true, false, None),    // sysretq
        (&[0xcd, 0x80], true, false, None),          // int 0x80
        (&[0x48, 0xcf], true, false, None),          // iretq
        (&[0x0f, 0x01, 0xc2], true, true, None),     // vmlaunch
        (&[0xe3, 0x10], false, false, None),         // jrcxz
        (&[0xff, 0xe0], false, false, None),         // jmp rax
        (&[0xeb, 0x10], false, false, Some(0x12)),
        (&[0x0f, 0x0b], false, false, None), // ud2
    ] {
        let it = decode(Mode::X86_64, bytes, 0).unwrap();
        assert_eq!(
            (it.changes_privilege(), it.changes_cr3(), it.next_ip()),
            (privilege, cr3, next),
            "{bytes:x?}"
        );
    }
}

#[test]
fn one_address_leads_to_another_only_by_known_steps() {
    // nop; jmp 0x20. At 0x20: nop; je 0x30; jmp 0x23.
    let code = image(&[
        (0, &[0x90, 0xeb, 0x1d]),
        (0x20, &[0x90, 0x74, 0x0d, 0xeb, 0xfe]),
        (0x40, &[0x90]),
    ]);
    let leads = |from, to, steps| code.leads_to(Mode::X86_64, from, to, steps);
    assert_eq!([leads(0, 0, 0), leads(0, 0x21, 3), leads(0, 0x21, 9)], [Ok(true); 3]);
    assert_eq!(
        [leads(0, 0x21, 2), leads(0, 0x23, 9), leads(0, 0x30, 9), leads(0x23, 0, 99)],
        [Ok(false); 4]
    );
    assert_eq!(leads(0x40, 0, 2), Err(Error::Unmapped(0x41)));

    // In ARM: blx 0x10. There, in Thumb: nop; it eq; beq 0x20.
    let code = image(&[(0, &[0x02, 0, 0, 0xfa]), (0x10, &[0x00, 0xbf, 0x08, 0xbf, 0x04, 0xe0])]);
    assert_eq!(code.leads_to(Mode::Arm, 0, 0x14, 3), Ok(true));
    assert_eq!(code.leads_to(Mode::Arm, 0, 0x20, 9), Ok(false));
    assert_eq!(code.leads_to(Mode::Thumb, 0x14, 0x20, 1), Ok(true));
}

#[test]
fn any_bytes_give_an_instruction_within_them_or_an_error() {
    let mut random = fastrand::Rng::with_seed(6);
    for mode in ALL {
        for first in 0..=u16::MAX {
            let mut bytes = [0; 15];
            random.fill(&mut bytes);
            bytes[..2].copy_from_slice(&first.to_le_bytes());
            let address = random.choice([0, u64::MAX - 3]).unwrap();
            match decode(mode, &bytes, address) {
                Ok(it) => assert!((1..=15).contains(&it.length) && it.address == address),
                Err(error) => assert!(mode.alignment() == 1, "{mode:?} {bytes:x?}: {error}"),
            }
        }
    }
}

#[test]
fn an_s390x_index_without_a_base_is_the_base() {
    use runwind_instructions::{decode, Effect, Mode};
    // `la %r15, 96(%r15,0)`, as Go writes it, and `la %r15, 96(%r15)`.
    for bytes in [[0x41, 0xff, 0x00, 0x60], [0x41, 0xf0, 0xf0, 0x60]] {
        assert_eq!(decode(Mode::S390x, &bytes, 0).unwrap().effects, [Effect::Set(15, (15, 96))]);
    }
}
