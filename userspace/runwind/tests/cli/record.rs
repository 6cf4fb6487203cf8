// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `runwind record` refuses before it needs the module.

use crate::sframe::Shell;

#[test]
fn a_wrong_command_line_names_its_fault_and_nothing_runs() {
    let shell = Shell::new();
    for (flags, words) in [
        ("-e page-fault", "no such event; the nearest is page-faults"),
        ("-e LLC-misses", "no such event"),
        ("-e cycles,instrctions", "the nearest is instructions"),
        ("-e cycles:pp", "the modifiers are :u"),
        ("-c 0", "0 is not in 1.."),
        ("-c 10 -F 99", "cannot be used with"),
        ("--off-cpu -F 99", "cannot be used with"),
        ("--off-cpu --wall", "cannot be used with"),
        ("--wall -e faults", "cannot be used with"),
        ("-a -t 1", "cannot be used with"),
        ("-C 3-1", "such as 0,2-3"),
        ("-C 0,", "such as 0,2-3"),
        ("-C 0-4000000000", "such as 0,2-3"),
        ("--duration 0", "expected a time"),
        ("--duration 5d", "expected a time"),
        ("--duration 1e30", "expected a time"),
    ] {
        let (status, output, errors) =
            shell.try_run(&format!("runwind record {flags} -- echo ran"));
        assert!(status == 2 && output.is_empty() && errors.contains(words), "{flags}: {errors}");
    }
    let (status, _, errors) = shell.try_run("runwind record --duration 1");
    assert!(status == 2 && errors.contains("--all-cpus"), "{errors}");
}
