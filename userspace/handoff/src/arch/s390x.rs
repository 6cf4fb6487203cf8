// SPDX-License-Identifier: GPL-2.0 OR MIT

//! s390x. Registers 0 to 15 are r0 to r15, and 16 to 31 the floating-point ones.

use runwind_core::arch::{Architecture, S390x};
use runwind_elf::quirks::{s390x_epilogue_tail, S390X_EPILOGUE_SIZE, S390X_LONGJMP};
use runwind_instructions::{Effect, Instruction, Sum};

use super::{Arch, Family, GoAbi, LinkAbi};
use crate::code::Code;
use crate::rule::{Rule, Value};

pub static S390X: Arch = Arch {
    go: Some(GoAbi { caller_link: Some(5), callback_slot: 8 }),
    ..Arch::new(Architecture::S390x, Arch::core_signal_rule::<S390x>, Family::LinkRegister(ABI))
};

const ABI: LinkAbi = LinkAbi {
    stack_alignment: 8,
    sizes: &[2, 4, 6],
    number_register: 1,
    has_immediate_number: true,
    clone_numbers: [120, 435],
    chain_rule,
    chains_records: false,
    correction,
    commits_to_handler,
};

fn correction(code: &dyn Code, pc: u64) -> Option<Rule> {
    longjmp_rule(code, pc).or_else(|| is_in_epilogue_tail(code, pc).then(|| S390X.entry_rule()))
}

fn is_in_epilogue_tail(code: &dyn Code, pc: u64) -> bool {
    let mut bytes = [0; 2 * S390X_EPILOGUE_SIZE];
    let distances = (4..S390X_EPILOGUE_SIZE).step_by(2);
    // The first read succeeds, unless the code begins closer to `pc`.
    let window = distances.clone().rev().find_map(|reach| {
        let length = code.read(pc.wrapping_sub(reach as u64), &mut bytes);
        (length > reach).then_some((reach, length))
    });
    let Some((reach, length)) = window else { return false };
    distances.take_while(|&distance| distance <= reach).any(|distance| {
        let tail = s390x_epilogue_tail(&bytes[reach - distance..length]);
        tail.is_some_and(|tail| tail.contains(&distance))
    })
}

/// At the last two instructions of glibc's longjmp, the registers are its target's.
fn longjmp_rule(code: &dyn Code, pc: u64) -> Option<Rule> {
    let rule = Rule::new(Value::Register(5, -S390X.sp_off()), Value::Register(4, 0));
    let jumps = code.holds(pc, &S390X_LONGJMP) || code.holds(pc.wrapping_sub(4), &S390X_LONGJMP);
    jumps.then_some(Rule { switches_stack: true, ..rule })
}

/// A store over the return address, in a frame that has saved every register.
fn commits_to_handler(_: &dyn Code, instruction: &Instruction, rule: &Rule) -> bool {
    let (Value::Register(base, size), Value::Load(slot, 0)) = (&rule.cfa, &rule.ra) else {
        return false;
    };
    let overwrites = |&(to, offset): &Sum| {
        to == *base && offset.checked_sub(*size).is_some_and(|offset| **slot == Value::Cfa(offset))
    };
    matches!(&instruction.effects[..], [Effect::Store(_, place)] if overwrites(place))
        && S390X.callee_saved.iter().all(|&register| rule.saved(register).is_some())
}

/// The word at SP is the caller's SP. Above that, register N is saved at 8 * N, and
/// r14 has the return address.
fn chain_rule() -> Rule {
    let chain = Value::Register(S390X.sp, 0).load();
    let saved = S390X.saving(|_| Value::Unknown);
    let ra = chain.plus(8 * 14).load();
    Rule { saved, ..Rule::new(chain.plus(-S390X.sp_off()), ra) }
}
