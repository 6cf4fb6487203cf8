// SPDX-License-Identifier: GPL-2.0 OR MIT

//! s390x.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use nix::libc::{NT_PRFPREG, NT_PRSTATUS};
use nix::sys::ptrace::{self, AddressType};
use nix::unistd::Pid;
pub use runwind_core::arch::S390x as Native;
use runwind_handoff::Architecture;

use super::{register_set, Registers, Step};
use crate::process::{number, read};
use crate::programs::{sources, Builds};

pub const REGISTER_COUNT: usize = 32;
pub const RED_ZONE: u64 = 0;
/// Where a mark has the address and the number of its callers: r2 and r3.
pub const MARK_REGISTERS: [usize; 2] = [2, 3];

/// What the kernel leaves in the register of results while it may restart a system call.
const RESTART_CODES: RangeInclusive<i64> = -516..=-512;
/// Places in `struct user`, which starts with the PSW's mask.
const PC_WORD: usize = 1;
const FIRST_GENERAL_WORD: usize = 2;

pub fn registers(tid: Pid) -> nix::Result<Registers> {
    let [_mask, pc, general @ ..] = register_set::read::<18>(tid, NT_PRSTATUS)?;
    let [_control, float @ ..] = register_set::read::<17>(tid, NT_PRFPREG)?;
    let mut values = [0; 32];
    values[..16].copy_from_slice(&general);
    values[16..].copy_from_slice(&Native::FLOAT_REGISTERS.map(|number| float[usize::from(number)]));
    Ok(Registers {
        architecture: Architecture::S390x,
        word: 8,
        pc,
        sp: general[15],
        link: Some(general[14]),
        values,
        return_address_mask: u64::MAX,
        thread_pointer: 0,
        vector_length: 0,
        other_resumption: RESTART_CODES.contains(&(general[2] as i64)).then(|| pc.wrapping_sub(2)),
    })
}

pub fn decode(tid: Pid, &Registers { pc, .. }: &Registers) -> Step {
    let call = |size| Step::Call { return_address: pc + size };
    let jump = |size| Step::Jump { untaken: Some(pc + size) };
    match read(tid, pc..pc.saturating_add(6))[..] {
        // BASR, BAS, BRAS and BRASL, if they link r14.
        [0x0d, 0xe1..=0xef, ..] => call(2),
        [0x4d, 0xe0..=0xef, ..] | [0xa7, 0xe5, ..] => call(4),
        [0xc0, 0xe5, ..] => call(6),
        // BCR and BC; BIC; the comparisons that branch to a computed address.
        [0x07, ..] => jump(2),
        [0x47, ..] => jump(4),
        [0xe3, .., 0x47] | [0xec, .., 0xe4 | 0xe5 | 0xf6 | 0xf7 | 0xfc..=0xff] => jump(6),
        [0x0a, ..] => Step::SystemCall,
        [0, 1, ..] => Step::Breakpoint,
        _ => Step::Other,
    }
}

/// A breakpoint has been passed when it stops the thread.
pub fn pass_breakpoint(_: Pid) -> nix::Result<()> {
    Ok(())
}

/// Does the work of a conditional branch, since QEMU 10 runs on after one without reporting the
/// step. Returns whether it was one.
pub fn emulate(tid: Pid, registers: &Registers) -> nix::Result<bool> {
    let &Registers { pc, values, other_resumption, .. } = registers;
    let code = read(tid, pc..pc.saturating_add(6));
    let (&[opcode, operands, _, _, extra, last], None) = (&code[..], other_resumption) else {
        return Ok(false);
    };
    let poke =
        |word: usize, value: u64| ptrace::write_user(tid, (8 * word) as AddressType, value as i64);
    let (first, second) = (usize::from(operands >> 4), usize::from(operands & 15));
    let relative = |halfwords: i64| pc.wrapping_add_signed(2 * halfwords);
    let near = relative((number(&code[2..4]) as i16).into());
    let holds = || -> nix::Result<bool> {
        let condition_code = ptrace::read_user(tid, std::ptr::null_mut())? >> 44 & 3;
        Ok(first & (8 >> condition_code) != 0)
    };
    // Adds to all of the first register or to its low half, and gives the sum.
    let add = |amount: u64, wide: bool| {
        let (sum, kept) =
            (values[first].wrapping_add(amount), if wide { 0 } else { u64::MAX << 32 });
        poke(FIRST_GENERAL_WORD + first, (values[first] & kept) | (sum & !kept)).map(|()| sum)
    };
    let (taken, target) = match (opcode, second, last) {
        // BCR, BRC and BRCL.
        (0x07, 1.., _) => (holds()?, values[second]),
        (0xa7, 4, _) => (holds()?, near),
        (0xc0, 4, _) => (holds()?, relative((number(&code[2..]) as i32).into())),
        // BRCT and BRCTG.
        (0xa7, 6 | 7, _) => {
            (compare(add(u64::MAX, second == 7)?, 0, second == 7, true).is_ne(), near)
        }
        // BRXH and BRXLE; BRXHG and BRXLG.
        (0x84 | 0x85, ..) | (0xec, _, 0x44 | 0x45) => {
            let (wide, form) = if opcode == 0xec { (true, last) } else { (false, opcode) };
            let high = compare(add(values[second], wide)?, values[second | 1], wide, true).is_gt();
            (high == (form & 1 == 0), near)
        }
        // The comparisons that branch: with a register, or with an immediate.
        (0xec, _, 0x64 | 0x65 | 0x76 | 0x77 | 0x7c..=0x7f) => {
            let (wide, signed) = (matches!(last, 0x64 | 0x65 | 0x7c | 0x7d), last & 1 == 0);
            let (other, mask) = match last {
                ..0x7c => (values[second], extra >> 4),
                _ if signed => (extra as i8 as u64, operands),
                _ => (extra.into(), operands),
            };
            let bit = match compare(values[first], other, wide, signed) {
                Ordering::Equal => 8,
                Ordering::Less => 4,
                Ordering::Greater => 2,
            };
            (mask & bit != 0, near)
        }
        _ => return Ok(false),
    };
    let next = pc + [2, 4, 4, 6][usize::from(opcode >> 6)];
    poke(PC_WORD, if taken { target } else { next }).map(|()| true)
}

/// Compares whole registers, or their low halves.
fn compare(left: u64, right: u64, wide: bool, signed: bool) -> Ordering {
    let key = |value: u64| (if wide { value } else { value << 32 }) ^ (u64::from(signed) << 63);
    key(left).cmp(&key(right))
}

pub const BUILDS: Builds = Builds {
    sources: sources!("s390x/": "machine.h", "assembly.S", "mark.s"),
    gnu_prefix: "s390x-linux-gnu-",
    clang_target: "s390x-linux-gnu",
    go_architecture: "s390x",
    quick: &[
        "calls-clang: clang -O0 -fno-omit-frame-pointer calls.c",
        "calls-backchain: gcc -Os -mbackchain calls.c",
        "calls-debug-frame: gcc -O2 -g -mpacked-stack NO_TABLES calls.c",
        "calls-no-cfi: gcc -O2 -s NO_TABLES calls.c",
        "signals-static: gcc -O2 -static signals.c",
    ],
    rare: &[
        "calls-lld: clang -O2 -fuse-ld=lld calls.c",
        "calls-mold: gcc -Os -B/usr/libexec/mold calls.c",
        "calls-no-cfi-O0: gcc -O0 NO_TABLES calls.c",
        "calls-no-cfi-clang: clang -O2 -s NO_TABLES calls.c",
        "calls-no-cfi-backchain: gcc -Os -mbackchain NO_TABLES calls.c",
        "exceptions-static: g++ -O2 -static -s exceptions.cc",
        "jumps-static: gcc -O2 -static -s jumps.c",
    ],
    flavours: &[("", "-mno-backchain"), ("-backchain", "-mbackchain")],
};
