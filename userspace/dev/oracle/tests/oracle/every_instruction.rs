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
        // One function neither keeps a frame pointer nor shows its way out.
        "generated" => instructions - 20,
        // copystack, between setting the goroutine's bounds and its SP.
        "go-runtime" => instructions - 30,
        _ => instructions,
    }
}

fn assert_right(mut unwinder: Userspace) {
    for (name, run) in RUNS.iter() {
        // A collection goes on for as long as it has to wait for other threads.
        let budget = run.is_go.then_some(40_000);
        let report = check(&Run { budget, ..run.clone() }, &mut unwinder).unwrap();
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
fn the_core_hands_off_few_stacks_of_a_program_that_has_tables() {
    let report = check(&run_of("calls-static"), &mut Userspace::core()).unwrap();
    assert!(report.handed_off * 10 < report.instructions, "{report}");
    let report = check(&run_of("calls-static"), &mut Userspace::finisher()).unwrap();
    assert_eq!(report.handed_off, report.instructions);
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
