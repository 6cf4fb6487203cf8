// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Nothing that a process or a file holds may cause a panic or a hang.

use fastrand::Rng;
use runwind_elf::Elf;
use runwind_handoff::{Architecture, End, Finisher, Frame, Mapping, Method};

use crate::fixture::{at, frame, Fixture, BASE, FIXTURE, SP};

const DEPTH: usize = 20;

/// A number that is likely to lead somewhere: into `code`, the stack, or the edge of memory.
fn word(rng: &mut Rng, code: u64) -> u64 {
    match rng.u8(..5) {
        0 | 1 => code.wrapping_add(rng.u64(..64)),
        2 => SP + 8 * rng.u64(..32),
        3 => rng.u64(..64).wrapping_sub(32),
        _ => rng.u64(..),
    }
}

#[test]
fn an_endless_expression_is_a_bad_table() {
    assert_eq!(FIXTURE.thread(at("endless"), &[at("in_root")]).finish().end, End::BadTable);
}

#[test]
fn a_damaged_fde_does_not_hide_those_after_it() {
    // Without `.eh_frame_hdr` an FDE's length must hold, as nothing else leads to the next.
    for (flags, field) in [("-Wl,--no-eh-frame-hdr", 4), ("", 4), ("", 0)] {
        let mut fixture = Fixture::build(flags, "");
        let section = Elf::from_bytes(fixture.image.clone()).unwrap().eh_frame().unwrap().unwrap();
        // The entry after the first CIE is the FDE of the root.
        let fde = section.address as usize + 4 + usize::from(section.bytes[0]);
        fixture.image[fde + field..][..4].copy_from_slice(&0x7fff_0000_u32.to_le_bytes());
        let [leaf, plain, root] = ["leaf", "in_plain", "in_root"].map(|label| fixture.at(label));
        let frames = fixture.thread(leaf, &[plain, 0, root]).finish().frames;
        assert_eq!(
            frames[1..],
            [frame(plain, Method::Dwarf), frame(root, Method::Dwarf)],
            "{flags} {field}"
        );
    }
}

#[test]
fn damaged_objects_give_bounded_stacks() {
    let mut rng = Rng::with_seed(1);
    let mut fixture = Fixture::build("-Wl,-z,noseparate-code", "");
    let (intact, code) = (fixture.image.clone(), fixture.at("in_root") - 2);
    for _ in 0..3000 {
        fixture.image.clone_from(&intact);
        for _ in 0..rng.usize(..12) {
            // The code and its CFI are together, after the headers.
            fixture.image[rng.usize(..(code - BASE) as usize + 400)] = rng.u8(..);
        }
        let stack: Vec<_> = (0..32).map(|_| word(&mut rng, code)).collect();
        let mut thread = fixture.thread(code + rng.u64(..64), &stack);
        thread.registers[..7].fill_with(|| word(&mut rng, code));
        let frames = thread.finish_with(&mut Finisher::new(DEPTH), None).frames;
        assert_eq!(frames[0].offset, thread.pc - BASE);
        assert!(frames.len() <= DEPTH);
    }
}

#[test]
fn random_arm64_and_s390x_code_gives_bounded_stacks() {
    let mut rng = Rng::with_seed(3);
    let mut thread = FIXTURE.thread(0, &[]);
    for _ in 0..20_000 {
        thread.architecture = [Architecture::Arm64, Architecture::S390x][rng.usize(..2)];
        let start = [0, 0x1000, u64::MAX >> 16][rng.usize(..3)];
        let mut bytes = |count| (0..count).map(|_| rng.u8(..)).collect();
        thread.memory = vec![(start, bytes(256)), (SP, bytes(256))];
        let (end, object) = (start + 256, Frame::NO_OBJECT);
        thread.mappings = vec![Mapping { start, end, file_offset: start, object, section: None }];
        thread.pc = start + rng.u64(..256);
        thread.registers.fill_with(|| word(&mut rng, start));
        let frames = thread.finish_with(&mut Finisher::new(DEPTH), None).frames;
        assert_eq!(frames[0].offset, thread.pc);
        assert!(frames.len() <= DEPTH);
    }
}

#[test]
fn random_code_gives_bounded_stacks() {
    let mut rng = Rng::with_seed(2);
    let mut thread = FIXTURE.thread(0, &[]);
    for _ in 0..20_000 {
        let narrow = rng.bool();
        thread.architecture = if narrow { Architecture::I386 } else { Architecture::X86_64 };
        let start =
            [0, 0x1000, if narrow { u32::MAX.into() } else { u64::MAX } - 128][rng.usize(..3)];
        // Mostly one-byte pushes and pops, calls, short branches and returns.
        let opcodes =
            [0x50, 0x55, 0x5b, 0x5c, 0x5d, 0xc3, 0xc9, 0x74, 0xeb, 0xff, 0xd0, 0x48, 0x8b];
        let code = (0..128).map(|_| if rng.bool() { opcodes[rng.usize(..13)] } else { rng.u8(..) });
        let code = code.collect();
        let stack = (0..32).flat_map(|_| word(&mut rng, start).to_le_bytes()).collect();
        thread.memory = vec![(start, code), (SP, stack)];
        let (end, object) = (start + 128, Frame::NO_OBJECT);
        thread.mappings = vec![Mapping { start, end, file_offset: start, object, section: None }];
        thread.pc = start + rng.u64(..128);
        thread.registers[..8].fill_with(|| word(&mut rng, start));
        thread.registers[7] = if rng.u8(..4) == 0 { thread.registers[7] } else { SP };
        let frames = thread.finish_with(&mut Finisher::new(DEPTH), None).frames;
        assert_eq!(frames[0].offset, thread.pc);
        assert!(frames.len() <= DEPTH);
    }
}
