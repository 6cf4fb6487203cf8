// SPDX-License-Identifier: GPL-2.0 OR MIT

//! On x86-64, the instructions of prologues and epilogues show where the return address is.

use super::super::address::Address;
use super::super::pattern::{pattern, Pattern};
use super::super::rule::Register;
use super::super::step::Memory;
use super::ReturnAddress;

/// Each function starts at a multiple of this, and builds its frame within as many bytes.
pub const CODE_ALIGNMENT: u64 = 64;
/// `push %rbp; mov %rsp, %rbp`.
pub const PROLOGUE: u32 = u32::from_le_bytes([0x55, 0x48, 0x89, 0xe5]);
/// `mov $SIZE, %ebx; movabs $BYTECODE, %r12`, with which baseline code starts. It then calls a builtin
/// to build its frame.
pub const BASELINE_START: Pattern = pattern(0x00ff_ff00_0000_00ff, 0x00bc_4900_0000_00bb);
/// Where that call is.
pub const BASELINE_CALL: u64 = 15;
const JUMP: u8 = 0xe9;
/// The prologue, `push $MARKER; push %rdi; push %rsi`. A regular expression has this after its body.
const REGEXP_ENTRY: Pattern = pattern(0xffff_00ff_ffff_ffff, 0x5657_006a_e589_4855);

/// The instructions that show it. A function that was given spare arguments drops them beneath its
/// return address.
pub const EDGES: [(Pattern, ReturnAddress); 11] = [
    // `mov %rsp, %rbp`
    (pattern(0xff_ffff, 0xe5_8948), ReturnAddress::Stack(8)),
    // `ret` and `ret $N`
    (pattern(0xfe, 0xc2), ReturnAddress::Stack(0)),
    // `jg; ret $N`, and the `cmp` before
    (pattern(0xff_00ff, 0xc2_007f), ReturnAddress::Stack(0)),
    (pattern(0xff_00ff_00f8_fffe, 0xc2_007f_00f8_8348), ReturnAddress::Stack(0)),
    // The same with a long `jg`
    (pattern(0xff_ffff_ffff_ffff, 0xc2_0000_0003_8f0f), ReturnAddress::Stack(0)),
    (pattern(0xffff_ffff_00f8_fffe, 0x0003_8f0f_00f8_8348), ReturnAddress::Stack(0)),
    // `pop; lea (%rsp,...), %rsp`
    (pattern(0xff_fff9_f8ff, 0x24_8d48_5841), ReturnAddress::Stack(0)),
    // `lea (%rsp,...), %rsp; push; ret` from Maglev and from TurboFan, and their last two
    (pattern(0xff_ffff_00ff_fff9, 0xc3_5141_0024_8d48), ReturnAddress::Popped(Register(9))),
    (pattern(0xff_ffff_00ff_fff9, 0xc3_5241_0024_8d48), ReturnAddress::Popped(Register(10))),
    (pattern(0xff_ffff, 0xc3_5141), ReturnAddress::Popped(Register(9))),
    (pattern(0xff_ffff, 0xc3_5241), ReturnAddress::Popped(Register(10))),
];

pub(super) fn return_address(pc: Address, memory: &impl Memory) -> Option<ReturnAddress> {
    let word = |address: u64| {
        let mut code = [0; 8];
        memory.read(Address(address), &mut code).ok().map(|()| u64::from_le_bytes(code))
    };
    let code = word(pc.0)?;
    if let Some(&(_, place)) = EDGES.iter().find(|(pattern, _)| pattern.matches(code)) {
        return Some(place);
    }
    let is_prologue = |address| word(address).is_some_and(|code| code as u32 == PROLOGUE);
    let (start, offset) = (pc.0 & !(CODE_ALIGNMENT - 1), pc.0 % CODE_ALIGNMENT);
    let mut block = [0; CODE_ALIGNMENT as usize];
    let rest = block.get_mut(offset as usize..)?;
    memory.read(pc, rest).ok()?;
    // Regular expressions and WebAssembly's functions are entered through a jump.
    let target = pc.0.wrapping_add(5).wrapping_add_signed(((code >> 8) as i32).into());
    let prologue = rest.windows(4).position(|code| code == PROLOGUE.to_le_bytes());
    let follows_body = |distance: usize| {
        distance > 0
            && word(pc.0.wrapping_add(distance as u64)).is_some_and(|at| REGEXP_ENTRY.matches(at))
    };
    let is_starting = prologue.is_some_and(|distance| !follows_body(distance))
        || (offset <= BASELINE_CALL && word(start).is_some_and(|at| BASELINE_START.matches(at)))
        || (code as u8 == JUMP && is_prologue(target));
    is_starting.then_some(ReturnAddress::Stack(0))
}
