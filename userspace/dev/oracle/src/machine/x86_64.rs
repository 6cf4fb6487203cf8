// SPDX-License-Identifier: GPL-2.0 OR MIT

//! x86-64, and the 32-bit programs that it runs.

use std::ops::RangeInclusive;

use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use nix::sys::ptrace;
use nix::unistd::Pid;
pub use runwind_core::arch::X86_64 as Native;
use runwind_handoff::Architecture;

use super::{Registers, Step};
use crate::process::read;
use crate::programs::{sources, Builds};

pub const REGISTER_COUNT: usize = 16;
pub const RED_ZONE: u64 = 128;
/// Where a mark has the address and the number of its callers: AX and CX.
pub const MARK_REGISTERS: [usize; 2] = [0, 2];

const COMPAT_CODE_SEGMENT: u64 = 0x23;
/// What the kernel leaves in the register of results while it may restart a system call.
const RESTART_CODES: RangeInclusive<i32> = -516..=-512;
const POP_REGISTER: RangeInclusive<u8> = 0x58..=0x5f;
/// The start of `lea 8(%rsp), %rsp`, and `mov` to `(%rsp)` from rax, rdx, rdi and r11.
const RETPOLINES: [[u8; 4]; 5] = [
    [0x48, 0x8d, 0x64, 0x24],
    [0x48, 0x89, 0x04, 0x24],
    [0x48, 0x89, 0x14, 0x24],
    [0x48, 0x89, 0x3c, 0x24],
    [0x4c, 0x89, 0x1c, 0x24],
];

pub fn registers(tid: Pid) -> nix::Result<Registers> {
    let r = ptrace::getregs(tid)?;
    let mut values = [0; 32];
    values[..8].copy_from_slice(&[r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp]);
    values[8..16].copy_from_slice(&[r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15]);
    let (architecture, word) = match r.cs {
        COMPAT_CODE_SEGMENT => (Architecture::I386, 4),
        _ => (Architecture::X86_64, 8),
    };
    let in_call = r.orig_rax as i32 >= 0 && RESTART_CODES.contains(&(r.rax as i32));
    Ok(Registers {
        architecture,
        word,
        pc: r.rip,
        sp: r.rsp,
        link: None,
        values,
        return_address_mask: u64::MAX,
        thread_pointer: r.fs_base,
        vector_length: 0,
        other_resumption: in_call.then(|| r.rip.wrapping_sub(2)),
    })
}

pub fn decode(tid: Pid, &Registers { pc, word, .. }: &Registers) -> Step {
    let code = read(tid, pc..pc.saturating_add(16));
    let instruction = Decoder::with_ip(8 * word as u32, &code, pc, DecoderOptions::NONE).decode();
    // 32-bit code calls the next instruction, a pop, to learn where it is.
    let fetches_own_address = instruction.near_branch_target() == instruction.next_ip()
        && code.get(instruction.len()).is_some_and(|next| POP_REGISTER.contains(next));
    // A retpoline jumps by a call and a return, and in between changes that return address.
    let starts_with = |start: u64, forms: &[[u8; 4]]| {
        forms.iter().any(|form| read(tid, start..start + 4) == form)
    };
    match instruction.mnemonic() {
        Mnemonic::Call
            if instruction.is_call_near()
                && starts_with(instruction.near_branch_target(), &RETPOLINES) =>
        {
            Step::Other
        }
        Mnemonic::Ret if starts_with(pc - 4, &RETPOLINES[1..]) => Step::Jump { untaken: None },
        Mnemonic::Call if !fetches_own_address => {
            Step::Call { return_address: instruction.next_ip() }
        }
        Mnemonic::Ret => Step::Pop,
        Mnemonic::Jmp if instruction.is_jmp_near_indirect() => Step::Jump { untaken: None },
        Mnemonic::Syscall | Mnemonic::Sysenter | Mnemonic::Int => Step::SystemCall,
        Mnemonic::Int3 => Step::Breakpoint,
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
    sources: sources!("x86_64/": "machine.h", "assembly.S", "mark.s"),
    gnu_prefix: "",
    clang_target: "x86_64-linux-gnu",
    go_architecture: "amd64",
    quick: &[
        "calls-clang-lld: clang -O0 -fuse-ld=lld calls.c",
        "calls-mold: gcc -Os -fno-omit-frame-pointer -fuse-ld=mold calls.c",
        "calls-sframe: gcc -O2 -Wa,--gsframe calls.c",
        "calls-debug-frame: musl-gcc -O2 -g -static NO_CFI calls.c",
        "calls-no-cfi: musl-gcc -O2 -static NO_CFI calls.c",
        "calls-retpoline: clang -O2 -mretpoline -fuse-ld=lld -Wl,-z,retpolineplt,-z,now calls.c",
        "calls-thunks: gcc -O2 -mindirect-branch=thunk -mfunction-return=thunk calls.c",
        "calls-i386: gcc -O2 -m32 calls.c",
        "signals-i386: clang -O2 -m32 signals.c",
        "signals-musl: musl-gcc -O2 -static signals.c",
        "children-musl: musl-gcc -O2 -static -s children.c",
    ],
    rare: &[
        "calls-i386-lld: clang -O2 -m32 -fuse-ld=lld calls.c",
        "calls-i386-mold: gcc -O2 -m32 -fuse-ld=mold calls.c",
        "calls-i386-no-cfi: gcc -O2 -m32 NO_CFI calls.c",
        "calls-no-cfi-O0: gcc -O0 NO_CFI calls.c",
        "calls-no-cfi-stripped: clang -O2 -s NO_CFI calls.c",
        "calls-no-pie: gcc -O2 -no-pie -fno-pie -fcf-protection -Wl,-z,ibtplt calls.c",
        "calls-probed: gcc -O2 -fstack-clash-protection NO_CFI calls.c",
        "calls-retpoline-lazy: clang -O2 -mretpoline -fuse-ld=lld -Wl,-z,retpolineplt calls.c",
        "calls-inline-thunks: gcc -O2 -mindirect-branch=thunk-inline -mfunction-return=thunk-inline calls.c",
        "calls-musl: musl-gcc -O2 calls.c",
        "signals-musl-dynamic: musl-gcc -Os signals.c",
        "children-musl-dynamic: musl-gcc -O2 children.c",
        "jumps-musl: musl-gcc -O2 jumps.c",
        "startup-i386: gcc -O2 -m32 startup.c",
        "startup-no-cfi: musl-gcc -O2 -static -s NO_CFI startup.c",
        "crypto: gcc -O2 -Wl,-z,now crypto.c -lcrypto",
        "go-pie: go build -C go -buildmode=pie -ldflags=-s",
    ],
    flavours: &[("-m64", "-m64"), ("-m32", "-m32")],
};
