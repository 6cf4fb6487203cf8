// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The emulation of s390x's branches.

use crate::branch::{go_back, pass, Cpu, Instruction};

const AT: u64 = 0x1000;

fn cpu(condition_code: u64, r1: u64, r2: u64) -> Cpu {
    let mut general = [0; 16];
    (general[1], general[2]) = (r1, r2);
    Cpu { mask: condition_code << 44, address: AT, general }
}

/// How far the instruction moves the PSW, unless the kernel must step it.
fn distance(instruction: Instruction, mut cpu: Cpu) -> Option<i64> {
    let is_passed = pass(instruction, AT, &mut cpu);
    assert!(is_passed || cpu.address == AT);
    is_passed.then_some(cpu.address as i64 - AT as i64)
}

#[test]
fn a_branch_on_condition_follows_its_mask() {
    let (je_ahead, jgne_back) = ([0xa7, 0x84, 0, 8, 0, 0], [0xc0, 0x74, 0xff, 0xff, 0xff, 0xfc]);
    let taken = |branch| [0, 1, 2, 3].map(|code| distance(branch, cpu(code, 0, 0)).unwrap());
    assert_eq!(taken(je_ahead), [16, 4, 4, 4]);
    assert_eq!(taken(jgne_back), [6, -8, -8, -8]);
}

#[test]
fn a_jump_to_a_register_and_any_other_instruction_are_left_to_the_kernel() {
    let (ber_r14, lghi) = ([0x07, 0x8e, 0, 0, 0, 0], [0xa7, 0x19, 0, 1, 0, 0]);
    assert_eq!(distance(ber_r14, cpu(0, 0, 0)), None);
    assert_eq!(distance(ber_r14, cpu(1, 0, 0)), Some(2));
    assert_eq!(distance(lghi, cpu(0, 0, 0)), None);
}

#[test]
fn a_call_links_the_probed_address_wherever_the_psw_is() {
    let (brasl_r14, mut cpu) = ([0xc0, 0xe5, 0, 0, 1, 0], Cpu { address: AT + 2, ..cpu(0, 0, 0) });
    assert!(pass(brasl_r14, AT, &mut cpu));
    assert_eq!((cpu.address, cpu.general[14]), (AT + 0x200, AT + 6));
}

#[test]
fn a_count_has_the_width_of_its_instruction() {
    let (brct, brctg) = ([0xa7, 0x16, 0xff, 0xfe, 0, 0], [0xa7, 0x17, 0xff, 0xfe, 0, 0]);
    for (branch, before, after, address) in [
        (brct, 0x5_0000_0001, 0x5_0000_0000, AT + 4),
        (brct, 0x5_0000_0000, 0x5_ffff_ffff, AT - 4),
        (brctg, 0x5_0000_0001, 0x5_0000_0000, AT - 4),
        (brctg, 1, 0, AT + 4),
    ] {
        let mut cpu = cpu(0, before, 0);
        assert!(pass(branch, AT, &mut cpu));
        assert_eq!((cpu.general[1], cpu.address), (after, address));
        go_back(branch, &mut cpu, AT);
        assert_eq!((cpu.general[1], cpu.address), (before, AT));
    }
}

#[test]
fn a_thread_that_came_from_elsewhere_is_not_taken_back() {
    let mut cpu = Cpu { address: AT + 0x1000, ..cpu(0, 9, 0) };
    go_back([0xa7, 0x17, 0xff, 0xfe, 0, 0], &mut cpu, AT);
    assert_eq!((cpu.general[1], cpu.address), (9, AT + 0x1000));
}

#[test]
fn a_comparison_has_the_sign_and_width_of_its_instruction() {
    // Each branches if r1 is lower than r2, or than the byte 0xff.
    let with_register = |code| [0xec, 0x12, 0, 8, 0x40, code];
    let with_byte = |code| [0xec, 0x14, 0, 8, 0xff, code];
    let (cgrj, clgrj, crj, cgij, clgij) = (0x64, 0x65, 0x76, 0x7c, 0x7d);
    assert_eq!(distance(with_register(cgrj), cpu(0, u64::MAX, 1)), Some(16));
    assert_eq!(distance(with_register(clgrj), cpu(0, u64::MAX, 1)), Some(6));
    assert_eq!(distance(with_register(cgrj), cpu(0, 1 << 32, 1)), Some(6));
    assert_eq!(distance(with_register(crj), cpu(0, 1 << 32, 1)), Some(16));
    assert_eq!(distance(with_byte(cgij), cpu(0, 0, 0)), Some(6));
    assert_eq!(distance(with_byte(clgij), cpu(0, 0, 0)), Some(16));
}
