// SPDX-License-Identifier: GPL-2.0 OR MIT

//! arm64.

use std::io::IoSlice;

use nix::libc::{c_int, NT_PRSTATUS};
use nix::sys::ptrace;
use nix::sys::uio::{process_vm_writev, RemoteIoVec};
use nix::unistd::Pid;
use runwind_handoff::Architecture;

use super::{register_set, Registers, Step};
use crate::process::read_word;
use crate::programs::{sources, Builds};

pub type Native = runwind_core::arch::Arm64;

pub const REGISTER_COUNT: usize = 32;
pub const RED_ZONE: u64 = 0;
/// Where a mark has the address and the number of its callers: x0 and x1.
pub const MARK_REGISTERS: [usize; 2] = [0, 1];

/// The bits that a signature takes in a pointer to data, and in one to code.
const NT_ARM_PAC_MASK: c_int = 0x406;
/// It begins with two sizes, and then the length of a vector.
const NT_ARM_SVE: c_int = 0x405;
const SVC: u32 = 0xd400_0001;

fn instruction_at(tid: Pid, pc: u64) -> u32 {
    read_word(tid, pc, 4) as u32
}

pub fn registers(tid: Pid) -> nix::Result<Registers> {
    let [values @ .., pc] = register_set::read::<33>(tid, NT_PRSTATUS)?;
    let [_, signature] = register_set::read(tid, NT_ARM_PAC_MASK).unwrap_or_default();
    let [_, vector_header] = register_set::read(tid, NT_ARM_SVE).unwrap_or_default();
    Ok(Registers {
        architecture: Architecture::Arm64,
        word: 8,
        pc,
        // The top byte is a tag.
        sp: values[31] << 8 >> 8,
        link: Some(values[30]),
        values,
        return_address_mask: !signature,
        thread_pointer: 0,
        vector_length: vector_header & 0xffff,
        // The kernel goes back to the call first, and may then think better of it.
        other_resumption: (instruction_at(tid, pc) == SVC).then_some(pc + 4),
    })
}

pub fn decode(tid: Pid, &Registers { pc, .. }: &Registers) -> Step {
    match instruction_at(tid, pc) {
        // BL; BLR, with or without authentication.
        it if it >> 26 == 0b100101 || it & 0xfeff_0000 == 0xd63f_0000 => {
            Step::Call { return_address: pc + 4 }
        }
        // BR and RET, likewise.
        it if it & 0xfebf_0000 == 0xd61f_0000 => Step::Jump { untaken: None },
        SVC => Step::SystemCall,
        it if it & 0xffe0_001f == 0xd420_0000 => Step::Breakpoint,
        _ => Step::Other,
    }
}

/// A breakpoint stops the thread at its own address.
pub fn pass_breakpoint(tid: Pid) -> nix::Result<()> {
    let mut registers = ptrace::getregs(tid)?;
    registers.pc += 4;
    ptrace::setregs(tid, registers)
}

/// Does the work of STXR or STLXR, which would fail after every step. Returns whether it was one.
/// The store is not atomic, so this suits only a word that no other thread is writing.
pub fn emulate(tid: Pid, &Registers { pc, values, .. }: &Registers) -> nix::Result<bool> {
    let instruction = instruction_at(tid, pc);
    if instruction & 0x3fe0_0000 != 0x0800_0000 {
        return Ok(false);
    }
    let [source, base, status] = [0, 5, 16].map(|lowest| (instruction >> lowest & 31) as usize);
    let value = if source == 31 { 0 } else { values[source] }.to_le_bytes();
    let place = RemoteIoVec { base: values[base] as usize, len: 1 << (instruction >> 30) };
    process_vm_writev(tid, &[IoSlice::new(&value[..place.len])], &[place])?;
    let mut registers = ptrace::getregs(tid)?;
    registers.pc += 4;
    if let Some(status) = registers.regs.get_mut(status) {
        *status = 0;
    }
    ptrace::setregs(tid, registers).map(|()| true)
}

pub const BUILDS: Builds = Builds {
    sources: sources!("arm64/": "machine.h", "assembly.S", "mark.s", "vectors.c"),
    gnu_prefix: "aarch64-linux-gnu-",
    clang_target: "aarch64-linux-gnu",
    go_architecture: "arm64",
    quick: &[
        "calls-clang-lld: clang -O0 -fuse-ld=lld -mbranch-protection=standard calls.c",
        "calls-sframe: gcc -O2 -Wa,--gsframe -mbranch-protection=standard calls.c",
        "calls-debug-frame: gcc -O2 -g -mbranch-protection=pac-ret+b-key NO_TABLES calls.c",
        "calls-no-cfi: gcc -O2 -s NO_TABLES calls.c",
        "signals-b-key: gcc -O2 -static -mbranch-protection=pac-ret+leaf+b-key signals.c",
        "vectors: gcc -O2 -march=armv8.2-a+sve -fomit-frame-pointer vectors.c",
    ],
    rare: &[
        "vectors-fp: gcc -O1 -march=armv8.2-a+sve vectors.c",
        "vectors-clang: clang -O2 -march=armv8.2-a+sve -fomit-frame-pointer vectors.c",
        "calls-mold: gcc -Os -B/usr/libexec/mold calls.c",
        "calls-retaa: gcc -O2 -march=armv8.3-a -mbranch-protection=standard calls.c",
        "calls-no-cfi-O0: gcc -O0 NO_TABLES calls.c",
        "calls-no-cfi-clang: clang -O2 -s NO_TABLES calls.c",
        "calls-no-cfi-signed: gcc -Os -fomit-frame-pointer -mbranch-protection=standard NO_TABLES calls.c",
        "signals-sframe: gcc -O2 -Wa,--gsframe -mbranch-protection=pac-ret+b-key signals.c",
        "exceptions-static: g++ -O2 -static -s exceptions.cc",
        "jumps-static: gcc -O2 -static -s jumps.c",
    ],
    flavours: &[("", "-mbranch-protection=none"), ("-signed", "-mbranch-protection=standard")],
};
