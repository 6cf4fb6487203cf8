// SPDX-License-Identifier: GPL-2.0 OR MIT

//! s390x. Registers 0 to 15 are r0 to r15, and 16 to 31 the floating-point ones.

use gimli::{RunTimeEndian, Vendor};
use runwind_core::arch::{Arch as _, S390x};
use runwind_elf::{s390x_epilogue_tail, Machine, S390X_EPILOGUE_SIZE};
use runwind_instructions::{Effect, Mode, Sum};

use super::{Arch, SAME_NUMBERS};
use crate::code::Code;
use crate::go::{CgoCall, Convention};
use crate::link::{Dialect, Instruction};
use crate::reader::Family;
use crate::rule::{Register, Rule, Value};

const LINK: Register = 14;
const SP: Register = 15;

pub static S390X: Arch = Arch {
    machine: Machine::S390x,
    endian: RunTimeEndian::Big,
    vendor: Vendor::Default,
    word: 8,
    address_mask: u64::MAX,
    sp: SP,
    fp: 11,
    pc: S390x::PC.0,
    result: 2,
    callee_saved: &[6, 7, 8, 9, 10, 11, 12, 13, 24, 25, 26, 27, 28, 29, 30, 31],
    sp_off: S390x::SP_OFF,
    red_zone: 0,
    snapshot_numbers: &SAME_NUMBERS,
    signal_rule: |code, pc, interrupted| S390X.core_signal_rule::<S390x>(code, pc, interrupted),
    vector_granules: None,
    retpoline_frame: |_, _| None,
    go: Some(Convention {
        g: S390x::GO_G,
        thread_locals: &S390x::CONVENTION.first_thread_locals,
        caller_link: Some(5),
        cgo_call: |_| CgoCall {
            size: 176,
            alignment: 8,
            is_counted: true,
            goroutine_slot: 168,
            depth_slot: 160,
        },
        callback_slot: 8,
    }),
    family: Family::Link(Dialect {
        link: LINK,
        stack_alignment: 8,
        sizes: &[2, 4, 6],
        mode: Mode::S390x,
        number_register: 1,
        clone_numbers: [120, 435],
        chain_rule,
        chains_records: false,
        correction,
        commits_to_handler,
    }),
};

fn correction(code: &dyn Code, pc: u64) -> Option<Rule> {
    longjmp_rule(code, pc).or_else(|| is_in_epilogue_tail(code, pc).then(|| S390X.entry_rule()))
}

fn is_in_epilogue_tail(code: &dyn Code, pc: u64) -> bool {
    (4..S390X_EPILOGUE_SIZE).step_by(2).any(|distance| {
        let mut bytes = [0; S390X_EPILOGUE_SIZE];
        let length = code.read(pc.wrapping_sub(distance as u64), &mut bytes);
        s390x_epilogue_tail(&bytes[..length]).is_some_and(|tail| tail.contains(&distance))
    })
}

/// glibc's longjmp has no CFI for its last two instructions, by which the registers are its target's.
fn longjmp_rule(code: &dyn Code, pc: u64) -> Option<Rule> {
    /// `lgr %r15, %r5; br %r4`
    const JUMP: &[u8] = &[0xb9, 0x04, 0x00, 0xf5, 0x07, 0xf4];
    let rule = Rule::new(Value::Register(5, -S390x::SP_OFF), Value::Register(4, 0));
    let jumps = code.holds(pc, JUMP) || code.holds(pc.wrapping_sub(4), JUMP);
    jumps.then_some(Rule { switches_stack: true, ..rule })
}

/// A store over the return address, in a frame that has saved every register.
fn commits_to_handler(_: &dyn Code, _: u64, instruction: &Instruction, rule: &Rule) -> bool {
    let (Value::Register(base, size), Value::Load(slot, 0)) = (&rule.cfa, &rule.ra) else {
        return false;
    };
    let overwrites = |&(to, offset): &Sum| {
        to == *base && offset.checked_sub(*size).is_some_and(|it| **slot == Value::Cfa(it))
    };
    matches!(&instruction.effects[..], [Effect::Store(_, place)] if overwrites(place))
        && S390X.callee_saved.iter().all(|&wanted| rule.saved.iter().any(|it| it.0 == wanted))
}

/// The word at SP is the caller's SP. Above that, register N is saved at 8 * N.
fn chain_rule() -> Rule {
    let chain = Value::Register(SP, 0).load();
    let saved = S390X.callee_saved.iter().map(|&register| (register, Value::Unknown)).collect();
    let ra = chain.plus(8 * i64::from(LINK)).load();
    Rule { saved, ..Rule::new(chain.plus(-S390x::SP_OFF), ra) }
}
