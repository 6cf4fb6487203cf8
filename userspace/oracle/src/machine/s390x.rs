// SPDX-License-Identifier: GPL-2.0 OR MIT

//! s390x.

use std::ops::RangeInclusive;

use nix::libc::{NT_PRFPREG, NT_PRSTATUS};
use nix::unistd::Pid;
pub use runwind_core::arch::S390x as Native;
use runwind_handoff::Architecture;

use super::{register_set, Registers, Step};
use crate::process::read;
use crate::programs::{sources, Builds};

pub const REGISTER_COUNT: usize = 32;
pub const RED_ZONE: u64 = 0;
/// Where a mark has the address and the number of its callers: r2 and r3.
pub const MARK_REGISTERS: [usize; 2] = [2, 3];

/// What the kernel leaves in the register of results while it may restart a system call.
const RESTART_CODES: RangeInclusive<i64> = -516..=-512;

pub fn registers(tid: Pid) -> nix::Result<Registers> {
    let [_mask, pc, general @ ..] = register_set::read::<18>(tid, NT_PRSTATUS)?;
    let [_control, float @ ..] = register_set::read::<17>(tid, NT_PRFPREG)?;
    let mut values = [0; 32];
    values[..16].copy_from_slice(&general);
    values[16..].copy_from_slice(&Native::FLOAT_REGISTERS.map(|it| float[usize::from(it)]));
    Ok(Registers {
        architecture: Architecture::S390x,
        word: 8,
        pc,
        sp: general[15],
        link: Some(general[14]),
        values,
        return_address_mask: u64::MAX,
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

/// Every instruction can be stepped.
pub fn emulate(_: Pid, _: &Registers) -> nix::Result<bool> {
    Ok(false)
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
