// SPDX-License-Identifier: GPL-2.0 OR MIT

//! All that the converter knows about each architecture.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic};
use runwind_core::rule::Register;
use runwind_core::sframe::Abi;

use crate::{s390x_epilogue, Elf, Error, Machine};

pub(super) struct Target {
    pub abi: Abi,
    /// The register that holds a return address that was not saved.
    pub link: Option<Register>,
    /// The register by which an expression reads the instruction's own address.
    pub pc: Option<Register>,
    /// The register that only functions which install an exception's handler save.
    pub exception_register: Option<Register>,
    /// Rules may read the registers below this number.
    pub register_count: u16,
    /// The caller's stack pointer is `cfa + sp_off`.
    pub sp_off: i32,
    /// Ordinary prologues save SP with other registers, and its value is still `cfa + sp_off`.
    pub saves_sp: bool,
    /// The size of the code at the start of some bytes, up to where it cannot run on.
    pub straight_code_size: fn(&[u8]) -> Option<u64>,
    /// Whether a function loads another's registers, where its CFI gives no sign of that.
    pub switches_context: Option<fn(&[u8]) -> bool>,
    /// Set where some compiler leaves the CFI of an epilogue out.
    pub epilogue_tails: Option<EpilogueTails>,
}

/// The parts of some code at which its function has given up its frame.
pub(super) type EpilogueTails = fn(&[u8]) -> Vec<Range<usize>>;

impl Target {
    pub(super) fn of(elf: &Elf) -> Result<Self, Error> {
        match (elf.machine(), elf.is_little_endian()) {
            (Machine::X86_64, true) => Ok(X86_64),
            (Machine::Aarch64, true) => Ok(AARCH64),
            (Machine::Aarch64, false) => Ok(Self { abi: Abi::Aarch64Big, ..AARCH64 }),
            (Machine::S390x, false) => Ok(S390X),
            (other, _) => Err(Error::UnsupportedMachine(other)),
        }
    }
}

const X86_64: Target = Target {
    abi: Abi::Amd64,
    link: None,
    pc: Some(Register(16)),
    exception_register: Some(Register(0)),
    register_count: 16,
    sp_off: 0,
    saves_sp: false,
    straight_code_size: x86_64_code_size,
    switches_context: None,
    epilogue_tails: None,
};

fn x86_64_code_size(code: &[u8]) -> Option<u64> {
    let mut first_callee = u64::MAX;
    let mut just_aligned = false;
    for instruction in Decoder::new(64, code, DecoderOptions::NONE) {
        let end = instruction.next_ip();
        match (instruction.flow_control(), instruction.mnemonic()) {
            _ if instruction.is_invalid() => return None,
            (_, Mnemonic::Hlt | Mnemonic::Int3 | Mnemonic::Ret | Mnemonic::Jmp)
            | (FlowControl::Exception, _) => return Some(end),
            // musl aligns the stack and makes a call that never returns. Other code comes next.
            (_, Mnemonic::Call) if just_aligned => return Some(end),
            (_, Mnemonic::Call) if instruction.near_branch_target() >= end => {
                first_callee = first_callee.min(instruction.near_branch_target());
            }
            _ => {}
        }
        if end >= first_callee {
            return Some(first_callee);
        }
        just_aligned = instruction.mnemonic() == Mnemonic::And
            && instruction.op0_register() == iced_x86::Register::RSP;
    }
    None
}

const AARCH64: Target = Target {
    abi: Abi::Aarch64Little,
    link: Some(Register(30)),
    pc: None,
    exception_register: Some(Register(0)),
    register_count: 32,
    sp_off: 0,
    saves_sp: false,
    straight_code_size: aarch64_code_size,
    switches_context: None,
    epilogue_tails: None,
};

fn aarch64_code_size(code: &[u8]) -> Option<u64> {
    /// The mask and value of B, BR, RET, BRK and UDF.
    const ENDS: [(u32, u32); 5] = [
        (0xfc00_0000, 0x1400_0000),
        (0xffff_fc1f, 0xd61f_0000),
        (0xffff_fc1f, 0xd65f_0000),
        (0xffe0_001f, 0xd420_0000),
        (0xffff_0000, 0),
    ];
    let mut words = code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let last = words.position(|word| ENDS.iter().any(|&(mask, value)| word & mask == value))?;
    Some(4 * (last as u64 + 1))
}

const S390X: Target = Target {
    abi: Abi::S390x,
    link: Some(Register(14)),
    pc: None,
    exception_register: None,
    register_count: 32,
    sp_off: -160,
    saves_sp: true,
    straight_code_size: s390x_code_size,
    switches_context: Some(s390x_switches_context),
    epilogue_tails: Some(s390x_epilogue::tails),
};

fn s390x_code_size(code: &[u8]) -> Option<u64> {
    let mut size = 0;
    loop {
        let &[opcode, operands] = code.get(size..)?.first_chunk()?;
        size += s390x_epilogue::instruction_size(opcode);
        // An invalid opcode, or BR, J or JG: a branch whose condition mask is 15.
        if matches!((opcode, operands), (0, _) | (0x07, 0xf1..) | (0xa7 | 0xc0, 0xf4)) {
            return Some(size as u64);
        }
    }
}

fn s390x_switches_context(code: &[u8]) -> bool {
    let mut forms = (0..code.len()).step_by(2).filter_map(|at| code[at..].first_chunk::<6>());
    let stores = forms.clone().filter(|it| (it[0], it[1] & 15, it[5]) == (0xe3, 0, 0x24));
    // The base register, and the low bits of the displacement.
    let place = |form: &[u8; 6]| u16::from_be_bytes([form[2], form[3]]);
    forms.any(|form| match form {
        // glibc's longjmp ends with `lgr %r15, %r5; br %r4`.
        [0xb9, 0x04, 0x00, 0xf5, 0x07, 0xf4] => true,
        // libgcc stores a handler's address where `lmg %r6, %r15` will load r14 from.
        [0xeb, 0x6f, _, _, 0, 0x04] => stores
            .clone()
            .any(|store| store[4] == 0 && place(store) == place(form).wrapping_add(64)),
        _ => false,
    })
}
