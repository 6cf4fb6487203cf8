// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where the code that V8 generates for x86-64 has no frame.
//!
//! Everywhere else it keeps a frame pointer. Its frames are full of stale return addresses, so a
//! search for those would doubt nearly every one.

use super::address::Address;
use super::rule::{Base, Recovery, Register, Rule};
use super::step::Memory;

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
const SP: Register = Register(7);

/// The next eight bytes of some instructions, as a little-endian word.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    /// The bits that count.
    pub mask: u64,
    /// What they are.
    pub bits: u64,
}

const fn pattern(mask: u64, bits: u64) -> Pattern {
    Pattern { mask, bits }
}

impl Pattern {
    fn matches(self, code: u64) -> bool {
        code & self.mask == self.bits
    }
}

/// Where the return address is, while FP is the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReturnAddress {
    /// This many bytes above SP.
    Stack(i16),
    /// It has been popped. The caller's SP is then only known to be no lower than this one.
    Popped(Register),
}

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

impl ReturnAddress {
    /// Where it is at `pc`, unless the function has its frame there.
    pub fn at(pc: Address, memory: &impl Memory) -> Option<Self> {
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
        let is_starting = rest.windows(4).any(|code| code == PROLOGUE.to_le_bytes())
            || (offset <= BASELINE_CALL
                && word(start).is_some_and(|at| BASELINE_START.matches(at)))
            || (code as u8 == JUMP && is_prologue(target));
        is_starting.then_some(Self::Stack(0))
    }

    /// The rule that it stands for.
    pub fn rule(self) -> Rule {
        let (size, ra) = match self {
            Self::Stack(offset) => {
                (i32::from(offset).wrapping_add(8), Recovery::Saved(Base::Cfa, -8))
            }
            Self::Popped(register) => (0, Recovery::Value(Base::Register(register), 0)),
        };
        let cfa = Recovery::Value(Base::Register(SP), size);
        Rule { cfa, ra, fp: Recovery::Retained, ..Rule::OUTERMOST }
    }
}
