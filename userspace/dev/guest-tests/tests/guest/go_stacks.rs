// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Go, across its switches between a goroutine's stack and the system stack.

use crate::support::*;

const MIDDLE: &str = "*;runtime.main;main.main;main.outer;main.middle";

fn record(name: &str, kind: &str, count: usize, wanted: impl Fn(&Sample) -> bool) -> Profile {
    Recording::of(program(name), kind).until(count, wanted).finish()
}

fn count_of(sample: &Sample, function: &str) -> usize {
    sample.user.iter().filter(|frame| frame.function == function).count()
}

#[test]
fn an_ordinary_chain() {
    let spinning = |sample: &Sample| sample.is_in("main.spin");
    let in_module = |sample: &Sample| spinning(sample) && !sample.handed_off;
    for sample in record("frames/go-chain", "", 2 * ENOUGH, in_module).select(spinning) {
        sample.assert_chain(&format!("{MIDDLE};main.spin"));
    }
}

#[test]
fn work_on_the_system_stack_is_beneath_its_goroutine_once() {
    let traces = |sample: &Sample| sample.has("runtime.tracebackPCs");
    let in_module = |sample: &Sample| traces(sample) && !sample.handed_off;
    for sample in record("frames/go-chain", "callers", 2 * ENOUGH, in_module).select(traces) {
        sample.assert_chain(&format!(
            "{MIDDLE};runtime.callers;*;runtime.callers.func1;runtime.tracebackPCs;**"
        ));
        assert_eq!(count_of(sample, "runtime.systemstack"), 1, "{sample}");
    }
}

#[test]
fn a_stack_that_grows_keeps_its_goroutine() {
    // In a few instructions of copystack itself, the goroutine is between its two stacks.
    let copies =
        |sample: &Sample| sample.has("runtime.copystack") && !sample.is_in("runtime.copystack");
    let in_module = |sample: &Sample| copies(sample) && !sample.handed_off;
    for sample in record("frames/go-chain", "grow", ENOUGH, in_module).select(copies) {
        sample.assert_chain("*;**;*;runtime.newstack;**");
        assert_eq!(
            count_of(sample, "runtime.goexit") + count_of(sample, "runtime.morestack"),
            2,
            "{sample}"
        );
    }
}

#[test]
fn the_vdso_is_beneath_its_goroutine() {
    let in_vdso = |sample: &Sample| sample.user.iter().any(|frame| frame.object == "[vdso]");
    let profile =
        record("frames/go-chain", "clock", ENOUGH, |it| in_vdso(it) && it.has("main.middle"));
    for sample in profile.select(in_vdso) {
        assert_eq!(sample.complete, Some(true), "{sample}");
    }
}

#[test]
fn a_stripped_pie_goes_from_go_to_c_and_back() {
    // The C functions have no names, and none of them is in the C library.
    let in_c = |sample: &Sample| {
        sample.user.last().is_some_and(|frame| frame.function.starts_with("[cgo+"))
            && sample.user.len() > 1
    };
    let profile = Recording::of(program("frames/cgo"), "")
        .until(ENOUGH, |sample| in_c(sample) && sample.has("main.large"))
        .until(1, |sample| in_c(sample) && sample.has("main.outer") && !sample.handed_off)
        .until(1, |sample| sample.is_in("main.spin"))
        .finish();
    let from_go = "runtime.goexit;**;main.outer;main._Cfunc_c_outer;runtime.cgocall;**";
    for sample in profile.select(|sample| sample.is_in("main.spin")) {
        sample.assert_chain(&format!("{from_go};runtime.asmcgocall;**;crosscall2;runtime.cgocallback;**;main.large;main.spin"));
    }
    for sample in profile.select(in_c) {
        assert_eq!(sample.complete, Some(true), "{sample}");
        if sample.has("main.large") {
            sample
                .assert_chain(&format!("{from_go};crosscall2;**;main.large;main._Cfunc_c_spin;**"));
        }
    }
}

#[test]
fn a_c_program_is_beneath_the_go_that_it_calls() {
    let spinning = |sample: &Sample| sample.is_in("main.spin");
    for sample in record("frames/from_c", "", 2 * ENOUGH, spinning).select(spinning) {
        sample.assert_chain(&format!(
            "{MAIN};outer;Spin;crosscall2;runtime.cgocallback;**;main.spin"
        ));
    }
}
