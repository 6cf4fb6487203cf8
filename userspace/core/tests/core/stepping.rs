// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One step, by each kind of rule.

use runwind_core::address::Address;
use runwind_core::arch::{Arch, X86_64};
use runwind_core::rule::Recovery::{Retained, Saved, Undefined, Value};
use runwind_core::rule::{Base, Indirect, Recovery, Register, Rule};
use runwind_core::step::{Context, Cursor};
use runwind_core::trace::End;

use crate::machine::{frame, register, slot, Biased, Thread, FP, SP, STACK};

/// A step in a thread whose stack word `n` is `1000 + n`, with FP at word 4 and r3 at word 8.
fn step<A: Arch>(context: Context, rule: Rule) -> Result<Cursor, End> {
    let mut thread = Thread::new(0x1000, &Vec::from_iter(1000..1064));
    thread.store(STACK + 24, &[STACK + 80]);
    thread.registers.extend([(6, STACK + 32), (3, STACK + 64), (14, 0x1234), (12, 2)]);
    Cursor { context, ..Cursor::top::<A>(&thread) }.step::<A>(&rule, &thread, &thread)
}

fn top(rule: Rule) -> Result<Cursor, End> {
    step::<X86_64>(Context::Thread, rule)
}

#[test]
fn the_cfa_is_a_sum_or_is_loaded() {
    for (cfa, word) in
        [(Value(SP, 16), 2), (Value(FP, 16), 6), (Value(register(3), -8), 7), (Saved(FP, -8), 10)]
    {
        let (pc, sp) = (Address(999 + word), Address(STACK + 8 * word));
        let caller = Cursor { pc, sp, fp: Some(STACK + 32), context: Context::Called };
        assert_eq!(top(Rule { cfa, ..frame(0) }), Ok(caller));
    }
}

#[test]
fn an_indirect_cfa_is_loaded_and_then_adjusted() {
    let indirect = |index: Option<u16>, offset, addend| {
        let (base, index) = (Register(7), index.map(Register));
        let cfa = Recovery::Indirect(Indirect { base, index, offset, addend });
        Rule { cfa, fp: slot(-24), ..frame(0) }
    };
    let (pc, sp) = (Address(1010), Address(STACK + 88));
    let caller = Ok(Cursor { pc, sp, fp: Some(1008), context: Context::Called });
    assert_eq!(step::<X86_64>(Context::Called, indirect(None, 24, 8)), caller);
    assert_eq!(top(indirect(Some(12), 8, 8)), caller);
    assert_eq!(
        step::<X86_64>(Context::Called, indirect(Some(12), 8, 8)),
        Err(End::UnknownRegister)
    );
    assert_eq!(top(indirect(Some(3), 8, 8)), Err(End::UnreadableMemory));
    assert_eq!(top(indirect(None, 0, -2000)), Err(End::UnreadableMemory));
    assert_eq!(top(indirect(None, 24, -88)), Err(End::WrongDirection));
}

#[test]
fn ra_and_fp_are_recovered_in_each_way() {
    for (recovery, value) in [
        (slot(-16), 1000),
        (Saved(FP, 8), 1005),
        (Saved(register(3), 0), 1008),
        (Value(register(14), 0), 0x1234),
        (Value(SP, 8), STACK + 8),
        (Value(Base::Cfa, 8), STACK + 24),
    ] {
        assert_eq!(top(Rule { ra: recovery, ..frame(16) }).unwrap().pc, Address(value));
        assert_eq!(top(Rule { fp: recovery, ..frame(16) }).unwrap().fp, Some(value));
    }
    assert_eq!(top(Rule { fp: Undefined, ..frame(16) }).unwrap().fp, None);
    assert_eq!(top(Rule { ra: Undefined, ..frame(16) }), Err(End::Outermost));
}

#[test]
fn a_retained_ra_needs_a_link_register_and_a_topmost_frame() {
    let leaf = Rule { ra: Retained, ..frame(224) };
    assert_eq!(step::<Biased>(Context::Thread, leaf).unwrap().pc, Address(0x1234));
    assert_eq!(step::<Biased>(Context::Called, leaf), Err(End::UnknownRegister));
    assert_eq!(top(leaf), Err(End::BadTable));
}

#[test]
fn only_sp_and_fp_are_known_below_the_top() {
    let from = |base| Rule { cfa: Value(base, 8), ..frame(0) };
    for context in [Context::Called, Context::Opaque] {
        assert_eq!(step::<X86_64>(context, from(register(3))), Err(End::UnknownRegister));
        assert_eq!(step::<X86_64>(context, from(FP)).unwrap().sp, Address(STACK + 40));
    }
    assert_eq!(top(from(register(9))), Err(End::UnknownRegister));
}

#[test]
fn sp_is_the_cfa_plus_sp_off_and_slots_count_from_the_cfa() {
    let caller = step::<Biased>(Context::Called, Rule { ra: slot(-48), ..frame(224) }).unwrap();
    assert_eq!((caller.sp, caller.pc), (Address(STACK + 64), Address(1022)));
}

#[test]
fn the_checks_apply_to_sp_and_not_to_the_cfa() {
    // Both CFAs are above the callee's SP, and the second is aligned.
    assert_eq!(step::<Biased>(Context::Thread, frame(96)), Err(End::WrongDirection));
    assert_eq!(step::<Biased>(Context::Thread, frame(256)), Err(End::MisalignedStack));
    assert_eq!(top(frame(12)), Err(End::MisalignedStack));
    assert_eq!(top(frame(-8)), Err(End::WrongDirection));
}

#[test]
fn sp_stays_unchanged_only_in_a_topmost_frame() {
    for context in [Context::Thread, Context::Opaque, Context::Signal(Address(STACK))] {
        assert_eq!(step::<Biased>(context, frame(160)).unwrap().sp, Address(STACK));
    }
    assert_eq!(step::<Biased>(Context::Called, frame(160)), Err(End::WrongDirection));
}

#[test]
fn a_signal_rule_may_lead_to_any_stack() {
    let rule = Rule { ra: Saved(SP, 8), signal: true, ..frame(-4097) };
    let caller = step::<X86_64>(Context::Called, rule).unwrap();
    assert_eq!((caller.sp, caller.lookup_address()), (Address(STACK - 4097), Address(1001)));
}

#[test]
fn a_frame_pointer_that_cannot_be_read_is_unknown_in_the_caller() {
    let caller = step::<X86_64>(Context::Thread, Rule { fp: slot(-4096), ..frame(8) }).unwrap();
    assert_eq!((caller.pc, caller.fp), (Address(1000), None));
}

#[test]
fn faults_and_senseless_rules_end_the_walk() {
    assert_eq!(top(frame(4096)), Err(End::UnreadableMemory));
    assert_eq!(top(Rule { cfa: Saved(SP, i32::MIN), ..frame(8) }), Err(End::UnreadableMemory));
    for cfa in [slot(8), Retained, Undefined] {
        assert_eq!(top(Rule { cfa, ..frame(8) }), Err(End::BadTable));
    }
}
