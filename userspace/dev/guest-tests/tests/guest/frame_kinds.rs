// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Frames that break other unwinders.

use crate::support::*;

fn record(name: &str, argument: &str) -> Recording {
    Recording::of(program(&format!("frames/{name}")), argument)
}

/// Every sample taken while the program was in `repeat` has to lead there.
fn assert_repeats(profile: &Profile) {
    for sample in profile.during("repeat") {
        sample.assert_chain(&format!("{MAIN};repeat;**"));
    }
}

fn is_in_object(sample: &Sample, name: &str) -> bool {
    sample.user.last().is_some_and(|frame| frame.object.contains(name))
}

fn is_in_stub(sample: &Sample) -> bool {
    sample
        .user
        .last()
        .is_some_and(|frame| frame.function.ends_with("@plt") && frame.object.ends_with("/calls"))
}

/// Only x86-64's have CFI. The others are left by the hand-off.
#[test]
fn plt_stubs() {
    let wanted = |it: &Sample| is_in_stub(it) && it.handed_off == by_arch(false, true, true);
    assert_repeats(&record("calls", "plt").until(ENOUGH, wanted).finish());
}

#[test]
fn lazy_binding() {
    // With LD_BIND_NOT, the dynamic linker resolves the function anew for every call.
    let recording = Recording::start(|record| {
        record.args(["--", "env", "LD_BIND_NOT=1"]).arg(program("frames/calls")).arg("plt")
    });
    let binding = |it: &Sample| it.has("use_plt") && is_in_object(it, "/ld");
    assert_repeats(&recording.until(10 * ENOUGH, binding).finish());
}

/// arm64's has no CFI, so only the hand-off gets out of it.
fn assert_leaves_the_vdso(name: &str) {
    let handed_off = cfg!(target_arch = "aarch64");
    let wanted = |it: &Sample| is_in_object(it, "[vdso]") && it.handed_off == handed_off;
    let profile = record(name, "vdso").until(4 * ENOUGH, wanted).finish();
    assert_repeats(&profile);
    for sample in profile.select(wanted) {
        assert!(sample.has("use_vdso") && sample.has("clock_gettime"), "{sample}");
    }
}

#[test]
fn vdso() {
    assert_leaves_the_vdso("calls");
}

#[test]
fn vdso_of_a_static_program() {
    assert_leaves_the_vdso("calls-static");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn vdso_of_a_32_bit_program() {
    let wanted = |sample: &Sample| is_in_object(sample, "[vdso]");
    assert_repeats(&record("calls-i386", "vdso").until(ENOUGH, wanted).finish());
}

/// A child is sampled only if it lives for a whole period, so these keep the default frequency.
fn record_short_lives(kind: &str) -> Recording {
    Recording::start(|record| record.arg("--").arg(program("frames/calls")).arg(kind))
}

/// Within vfork, the return address is in a register, on both sides.
#[test]
fn vfork() {
    let profile = record_short_lives("vfork")
        .until(ENOUGH, |sample| sample.has_kernel(SYS_VFORK))
        .until_spinning()
        .finish();
    // A child has `repeat` in its stack too, so the parent is known by running first.
    let parent = profile.samples[0].pid;
    for sample in profile.select(|it| it.pid == parent && it.has_kernel(SYS_VFORK)) {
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
    let profile = record_short_lives("thread")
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
        // A saved link register is overwritten earlier: by a callee, through memcpy.
        let mut top = sample.user.iter().rev().take(by_arch(1, 3, 3));
        sample.end != "outermost frame"
            && top.any(|it| matches!(&*it.function, "_Unwind_RaiseException" | "_Unwind_Resume"))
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
pub fn assert_shape(profile: &Profile, frames: &str) {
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
    // Only for x86-64 does gcc split the function.
    let part = by_arch("with_cold_part.cold", "with_cold_part", "with_cold_part");
    assert_shape(&profile, &format!("{part};rarely"));
}

#[test]
fn cfa_in_another_register() {
    let profile = record("shapes", "with_cfa_in_register").until(500, |it| it.is_in("spin"));
    assert_shape(&profile.finish(), "with_cfa_in_register;clobbers_register");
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

/// The function has no CFI and never returns, but it keeps a frame pointer or the back chain.
pub fn assert_leaves_by_its_chain(name: &str) {
    let profile = Recording::of(program(name), "with_chain").until_spinning().finish();
    assert_shape(&profile, "with_chain;call_chained;chained");
    for sample in profile.spinning() {
        let method = by_arch("inferred", "frame pointer", "frame pointer");
        assert_eq!(sample.frame("call_chained").method, method, "{sample}");
    }
}

#[test]
fn assembly_that_never_returns() {
    assert_leaves_by_its_chain("frames/shapes");
}

/// On arm64 a frame record does not give SP, so the module hands off until it has learnt the frame.
fn assert_leaves_generated_code(shape: &str) {
    let wanted =
        |it: &Sample| it.is_in("spin") && (!it.handed_off || cfg!(target_arch = "aarch64"));
    let profile = record("shapes", shape).until(ENOUGH, wanted).finish();
    assert_shape(&profile, &format!("{shape};call_chained;*"));
    for sample in profile.select(wanted) {
        assert_eq!(sample.frame("call_chained").method, "frame pointer", "{sample}");
    }
}

#[test]
fn generated_code_is_left_by_its_frame_pointer_or_back_chain() {
    assert_leaves_generated_code("with_generated_code");
}

/// QEMU's s390x has no huge pages.
#[cfg(not(target_arch = "s390x"))]
#[test]
fn generated_code_in_anonymous_huge_pages() {
    let _pages = huge_pages(2);
    assert_leaves_generated_code("with_generated_huge_page");
}

/// FP is `outer`'s, and would lead past it.
#[test]
fn generated_code_without_a_frame_pointer_loses_no_caller() {
    let profile =
        record("shapes", "with_frameless_generated_code").until(4 * ENOUGH, |it| it.is_in("spin"));
    assert_shape(&profile.finish(), "with_frameless_generated_code;*");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_stack_is_marked_where_a_frame_pointer_may_have_skipped_callers() {
    let profile = record("shapes", "with_opaque_generated_code").until_spinning().finish();
    for sample in profile.spinning() {
        let names: Vec<_> = sample.user.iter().skip(3).map(|frame| &*frame.function).collect();
        assert_eq!(
            names,
            ["main", "[frames may be missing]", "[unknown]", "work", "spin"],
            "{sample}"
        );
        assert_eq!((sample.complete, &*sample.end), (Some(false), "frames may be missing"));
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn retpolines() {
    let in_thunk =
        |sample: &Sample| sample.user.last().is_some_and(|it| it.function.contains("_thunk"));
    let profile = record("calls-thunks", "plt")
        .until(2 * ENOUGH, |it| in_thunk(it) && !it.handed_off)
        .finish();
    assert_repeats(&profile);
    for sample in profile.select(in_thunk) {
        assert_eq!(
            sample.user.iter().filter(|it| it.function.contains("_thunk")).count(),
            1,
            "{sample}"
        );
    }
}

/// Each of its samples is handed off, with a stack that is more than a heap's is taken to be.
#[test]
fn a_thread_whose_stack_shares_a_mapping_with_others() {
    let profile = record("shapes", "with_shared_stack").until(10, |it| it.is_in("spin")).finish();
    profile.assert_spins_in("*;*;large_frame;without_cfi;work;spin");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn program_of_32_bits() {
    Recording::of(program("files/i386"), "").until_spinning().finish().assert_spins_in(CHAIN);
}
