// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Frames that break other unwinders.

use crate::support::*;

fn record(name: &str, argument: &str) -> Recording {
    Recording::of(program(&format!("frames/{name}")), argument)
}

const NESTED: &str = "main;midway;*;handler;midway;*;handler;work;spin";

#[test]
fn nested_signal_handlers() {
    let profile = record("signals", "nested").until_warm().finish();
    profile.assert_spins_in(&format!("_start;*;*;{NESTED}"));
    for sample in profile.spinning() {
        assert!(sample.frame("midway").interrupted && !sample.frame("main").interrupted);
    }
}

#[test]
fn signal_handlers_on_an_alternate_stack() {
    let profile = record("signals", "alternate").until_warm().finish();
    profile.assert_spins_in(&format!("_start;*;*;{NESTED}"));
}

#[test]
fn signal_at_the_first_byte_of_a_function() {
    let profile = record("signals", "first-byte").until_warm().finish();
    profile.assert_spins_in(&format!("{MAIN};first_byte;*;handler;work;spin"));
}

#[test]
fn signal_restorer_of_musl() {
    for mode in ["nested", "alternate"] {
        let profile = record("signals-musl", mode).until_spinning().finish();
        profile.assert_spins_in(&format!("**;{NESTED}"));
    }
}

/// With and without SA_SIGINFO, a 32-bit program gets different signal frames.
#[test]
fn signal_frames_of_a_32_bit_program() {
    for mode in ["nested", "alternate"] {
        let profile = record("signals-i386", mode).until_spinning().finish();
        profile.assert_spins_in(&format!("_start;*;*;{NESTED}"));
    }
}

/// Every sample taken while the program was in `repeat` has to lead there.
fn assert_repeats(profile: &Profile) {
    for sample in profile.during("repeat") {
        sample.assert_chain(&format!("{MAIN};repeat;**"));
    }
}

fn is_in_object(sample: &Sample, name: &str) -> bool {
    sample.user.last().is_some_and(|frame| frame.object.ends_with(name))
}

/// PLT stubs are the program's only code without a name.
fn is_in_stub(sample: &Sample) -> bool {
    sample.user.last().is_some_and(|frame| frame.function.starts_with("[calls+"))
}

#[test]
fn plt_stubs() {
    let wanted = |sample: &Sample| is_in_stub(sample) && !sample.handed_off;
    assert_repeats(&record("calls", "plt").until(ENOUGH, wanted).finish());
}

#[test]
fn lazy_binding() {
    // With LD_BIND_NOT, the dynamic linker resolves the function anew for every call.
    let recording = Recording::start(|record| {
        record.args(["--", "env", "LD_BIND_NOT=1"]).arg(program("frames/calls")).arg("plt")
    });
    let binding = |it: &Sample| it.has("use_plt") && is_in_object(it, "ld-linux-x86-64.so.2");
    assert_repeats(&recording.until(10 * ENOUGH, binding).finish());
}

#[test]
fn vdso() {
    let wanted = |sample: &Sample| is_in_object(sample, "[vdso]") && !sample.handed_off;
    assert_repeats(&record("calls", "vdso").until(ENOUGH, wanted).finish());
}

#[test]
fn vdso_of_a_32_bit_program() {
    let wanted = |sample: &Sample| is_in_object(sample, "[vdso]");
    assert_repeats(&record("calls-i386", "vdso").until(ENOUGH, wanted).finish());
}

/// Within vfork, the return address is in a register, on both sides.
#[test]
fn vfork() {
    let profile = record("calls", "vfork")
        .until(ENOUGH, |sample| sample.has_kernel("sys_vfork"))
        .until_spinning()
        .finish();
    // A child has `repeat` in its stack too, so the parent is known by running first.
    let parent = profile.samples[0].pid;
    for sample in profile.select(|it| it.pid == parent && it.has_kernel("sys_vfork")) {
        sample.assert_chain(&format!("{MAIN};repeat;use_vfork;**"));
    }
    assert_repeats(&profile);
    for sample in profile.select(|it| it.pid != parent && it.complete.is_some()) {
        sample.assert_chain(&format!("{MAIN};repeat;use_vfork;**"));
    }
}

/// Parent and child come back from clone3 to one instruction, with different stacks.
#[test]
fn clone3() {
    let profile = record("calls", "thread")
        .until(ENOUGH, |sample| sample.has_kernel("sys_clone3"))
        .until_spinning()
        .finish();
    assert_repeats(&profile);
    profile.assert_spins_in("*;*;thread;spin");
    for sample in profile.select(|it| it.tid != it.pid && it.complete.is_some()) {
        assert!(sample.complete == Some(true) && !sample.has("main"), "{sample}");
    }
}

/// A walk may stop only in the few instructions in which libgcc moves to the handler's stack.
#[test]
fn exceptions_in_flight() {
    let in_flight = |sample: &Sample| sample.has("_Unwind_RaiseException");
    let profile = record("exceptions", "")
        .until(20 * ENOUGH, in_flight)
        .until(ENOUGH, |sample| sample.has("_Unwind_Resume"))
        .finish();
    let is_cut_at_a_landing = |sample: &&Sample| {
        let top = sample.user.last().map(|frame| frame.function.as_str());
        sample.end != "outermost frame"
            && matches!(top, Some("_Unwind_RaiseException" | "_Unwind_Resume"))
    };
    let (cut, whole): (Vec<_>, Vec<_>) =
        profile.during("repeat").into_iter().partition(is_cut_at_a_landing);
    println!("{} of {} were cut at a landing", cut.len(), cut.len() + whole.len());
    assert!(cut.len() * 50 < whole.len());
    for sample in whole {
        sample.assert_chain(&format!("{MAIN};repeat;**"));
    }
}

/// `frames` are what lies between `outer` and `work`.
fn assert_shape(profile: &Profile, frames: &str) {
    profile.assert_spins_in(&format!("{MAIN};outer;{frames};work;spin"));
}

#[test]
fn stack_realignment() {
    assert_shape(&record("shapes", "with_drap").until_warm().finish(), "with_drap;realigned");
}

#[test]
fn alloca() {
    assert_shape(&record("shapes", "with_alloca").until_warm().finish(), "with_alloca");
}

#[test]
fn cold_part_of_a_function() {
    let profile = record("shapes", "with_cold_part").until_warm().finish();
    assert_shape(&profile, "with_cold_part.cold;rarely");
}

#[test]
fn cfa_in_another_register() {
    let profile = record("shapes", "with_cfa_in_register").until(500, |it| it.is_in("spin"));
    assert_shape(&profile.finish(), "with_cfa_in_register;clobbers_r12");
}

#[test]
fn cfa_in_an_expression() {
    let profile = record("shapes", "with_cfa_in_expression").until(500, |it| it.is_in("spin"));
    assert_shape(&profile.finish(), "with_cfa_in_expression");
}

#[test]
fn makecontext_coroutine() {
    let profile = record("shapes", "with_coroutine").until_spinning().finish();
    profile.assert_spins_in("*;coroutine;work;spin");
}

#[test]
fn assembly_without_cfi_is_labelled_as_inferred() {
    let profile = record("shapes", "without_cfi").until_spinning().finish();
    assert_shape(&profile, "without_cfi");
    for sample in profile.spinning() {
        assert_eq!(sample.frame("outer").method, "inferred", "{sample}");
    }
}

#[test]
fn inferred_return_address_must_follow_a_call() {
    let profile = record("shapes", "with_forged_return").until_spinning().finish();
    for sample in profile.spinning() {
        assert_eq!(sample.complete, Some(false), "{sample}");
        assert_eq!(sample.user[0].function, "without_cfi", "{sample}");
    }
}

#[test]
fn program_of_32_bits() {
    Recording::of(program("files/i386"), "").until_spinning().finish().assert_spins_in(CHAIN);
}

#[test]
fn go_program() {
    let spinning = |sample: &Sample| sample.is_in("main.spin");
    let profile = record("go-chain", "").until(10 * ENOUGH, spinning).finish();
    for sample in profile.select(spinning) {
        sample.assert_chain("*;runtime.main;main.main;main.outer;main.middle;main.spin");
    }
}
