// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The product's unwinders are never wrong, and give up only where the manual says so.

use runwind_oracle::{check, Run, Userspace};

use crate::{run_of, RUNS};

/// The fewest complete answers that `program` may get in `instructions`.
fn least_complete(program: &str, instructions: u64) -> u64 {
    match program {
        // musl's sigsetjmp moves its return address into the jump buffer.
        "signals-musl" => instructions - 25,
        // swapcontext, between loading SP and returning.
        "jumps" => instructions - 60,
        // libgcc overwrites its caller's frame pointer with the handler's.
        "exceptions" => instructions * 97 / 100,
        // All but the vDSO, which runs on the system stack, for as long as the clock makes it retry.
        "go-stripped" => 280,
        _ => instructions,
    }
}

fn assert_right(mut unwinder: Userspace) {
    for (name, run) in RUNS.iter() {
        let report = check(run, &mut unwinder).unwrap();
        assert!(report.instructions >= 20 && report.wrong == 0, "{name}: {report}");
        assert!(report.complete >= least_complete(name, report.instructions), "{name}: {report:#}");
    }
}

#[test]
fn the_finisher_alone() {
    assert_right(Userspace::finisher());
}

#[test]
fn the_core_with_hand_off() {
    assert_right(Userspace::core());
}

#[test]
fn interrupting_runs_a_handler_before_each_instruction() {
    let instructions = |interrupted| {
        let run = Run { interrupted, ..run_of("signals") };
        check(&run, &mut Userspace::finisher()).unwrap().instructions
    };
    // work(2) runs more than 30 instructions, and the handler with its trampoline more than 5.
    assert!(instructions(true) > instructions(false) + 30 * 5);
}

#[test]
fn a_limit_on_repeats_leaves_out_only_checks() {
    let counts = [Some(1), Some(2), None].map(|repeats| {
        let report =
            check(&Run { repeats, ..run_of("calls") }, &mut Userspace::finisher()).unwrap();
        assert_eq!(report.complete, report.instructions, "{report}");
        report.instructions
    });
    assert!(counts[0] > 200 && counts[0] < counts[1] && counts[1] < counts[2], "{counts:?}");
}
