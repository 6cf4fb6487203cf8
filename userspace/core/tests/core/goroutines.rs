// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Steps across Go's switches of stack.

use runwind_core::address::Address;
use runwind_core::arch::{Arch, Arm64, X86_64};
use runwind_core::goroutine::GoRegister;
use runwind_core::rule::{Base, Indirect, Recovery, Rule};
use runwind_core::step::{Context, Cursor};
use runwind_core::trace::End;

use crate::machine::{frame, Thread, STACK};

/// The goroutine's stack is below the system stack, and the runtime's structures come after both.
const SAVED_SP: u64 = STACK + 64;
const GOROUTINE_TOP: u64 = STACK + 256;
const SYSTEM_SP: u64 = STACK + 480;
const M: u64 = STACK + 512;
const G0: u64 = STACK + 1024;
const G: u64 = STACK + 1280;
const CURRENT: u64 = M + 192;

fn go_thread<A: Arch>() -> Thread {
    let mut thread = Thread::new(0x1000, &[0; 256]);
    thread.store(SAVED_SP, &[0xf0, 0x2000]);
    thread.store(M, &[G0]);
    thread.store(CURRENT, &[G]);
    thread.store(G0, &[GOROUTINE_TOP, M, 0, 0, 0, 0, M, SYSTEM_SP]);
    thread.store(G, &[STACK, GOROUTINE_TOP, 0, 0, 0, 0, M, SAVED_SP, 0x3000, G, 0, 0, 0x4000]);
    thread.registers.extend([(A::GO_G.unwrap().0, G0)]);
    thread
}

fn counting_from(base: GoRegister) -> Rule {
    Rule { cfa: Recovery::Value(Base::Register(base.register()), 16), ..frame(16) }
}

fn step<A: Arch>(thread: &Thread, sp: u64, rule: Rule) -> Result<Cursor, End> {
    let (pc, sp, context) = (Address(0x1000), Address(sp), Context::Called);
    Cursor { pc, sp, fp: Some(SAVED_SP), context }.step::<A>(&rule, thread, thread)
}

fn caller(thread: &Thread, sp: u64, rule: Rule) -> Result<(u64, u64), End> {
    step::<X86_64>(thread, sp, rule).map(|caller| (caller.pc.0, caller.sp.0))
}

const HOME: Result<(u64, u64), End> = Ok((0x2000, SAVED_SP + 16));

#[test]
fn the_goroutine_is_beneath_only_the_top_of_the_system_stack() {
    let (mut thread, rule) = (go_thread::<X86_64>(), counting_from(GoRegister::Goroutine));
    assert_eq!([SYSTEM_SP, SAVED_SP].map(|sp| caller(&thread, sp, rule)), [HOME; 2]);
    assert_eq!(caller(&thread, SYSTEM_SP - 8, rule), Err(End::UnknownRegister));
    thread.store(G0 + 48, &[0]);
    assert_eq!(caller(&thread, SYSTEM_SP, rule), Err(End::UnknownRegister));
    assert_eq!(caller(&thread, SYSTEM_SP, counting_from(GoRegister::Chained)), HOME);
}

#[test]
fn morestack_resumes_a_function_that_has_not_saved_its_link_register() {
    let (thread, rule) = (go_thread::<Arm64>(), counting_from(GoRegister::Resumed));
    assert_eq!(step::<Arm64>(&thread, SYSTEM_SP - 32, rule), Err(End::UnknownRegister));
    let resumed = step::<Arm64>(&thread, SYSTEM_SP - 16, rule).unwrap();
    assert_eq!((resumed.pc.0, resumed.sp.0, resumed.interrupted()), (0x3000, SAVED_SP, false));
    let cfa = Recovery::Value(Base::Register(<Arm64>::SP), 0);
    let frameless = Rule { cfa, ra: Recovery::Retained, ..frame(0) };
    let next = resumed.step::<Arm64>(&frameless, &thread, &thread).unwrap();
    assert_eq!((next.pc.0, next.sp.0, next.context), (0x4000, SAVED_SP, Context::Called));
}

#[test]
fn a_preemption_is_passed_only_while_the_thread_has_no_goroutine() {
    let (mut thread, idle) = (go_thread::<X86_64>(), counting_from(GoRegister::Idle));
    thread.store(SYSTEM_SP - 8, &[0x5000]);
    assert_eq!(caller(&thread, SYSTEM_SP - 16, idle), Err(End::UnknownRegister));
    thread.store(CURRENT, &[0]);
    assert_eq!(caller(&thread, SYSTEM_SP - 16, idle), Ok((0x5000, SYSTEM_SP)));
    assert_eq!(caller(&thread, SYSTEM_SP, counting_from(GoRegister::Resumed)), Err(End::Outermost));
}

#[test]
fn c_is_left_by_what_asmcgocall_has_saved() {
    let depth = GOROUTINE_TOP - SAVED_SP;
    for (base, offset, saved) in [
        (GoRegister::CgoDepthFirst, 0, [depth, G]),
        (GoRegister::CgoDepthLast, 8, [G, depth]),
        (GoRegister::CgoDepthFirst, 0, [SAVED_SP, 0]),
    ] {
        let mut thread = go_thread::<X86_64>();
        thread.store(SYSTEM_SP - 16, &saved);
        let cfa =
            Recovery::Indirect(Indirect { base: base.register(), index: None, offset, addend: 16 });
        assert_eq!(caller(&thread, SYSTEM_SP - 16, Rule { cfa, ..frame(16) }), HOME);
    }
}
