// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Go's conventions, its stack check and its own table. The truth is in programs/calls.go.

use crate::counts::assert_right_or_unavailable;
use crate::debugger::{Built, CPUS};

fn each_architecture(flags: &'static str) -> impl Iterator<Item = (&'static str, Built)> {
    CPUS.into_iter().zip(["amd64", "arm64", "s390x"]).map(move |(cpu, name)| {
        (
            cpu,
            Built::new(
                cpu,
                &format!("CGO_ENABLED=0 GOARCH={name} go build {flags} -o out calls.go"),
            ),
        )
    })
}

fn numbers(numbers: impl Iterator<Item = u32>) -> Vec<String> {
    numbers.map(|number| number.to_string()).collect()
}

#[test]
fn with_dwarf() {
    for (cpu, built) in each_architecture("") {
        let [add, sum, mixed, results, depths, returns, starts, reads, notes] = built.hits([
            "main.add:entry $params name.len $arg2:s64",
            "main.add:return $retval ~r0",
            "main.mixed:entry list[1] flag last count",
            "main.mixed:return $retval[1] pair[0] count ok",
            "main.deep:entry depth",
            "main.deep:return $retval",
            "main.deep:+0",
            "main.(*Conn).Read:entry conn->id",
            "main.note:entry number",
        ]);
        assert_eq!([add, sum], [[r#"41 1000 "hello" 5 1000"#], ["1046 1046"]], "{cpu}");
        assert_eq!([mixed, results], [["-4 1 5 (not set yet)"], ["-4 3 7 1"]], "{cpu}");
        assert_eq!([depths, returns], [numbers((0..=30).rev()), numbers(0..=30)], "{cpu}");
        assert!(starts.len() > 31, "{cpu}: the stack has not grown");
        assert_eq!(reads, ["1"], "{cpu}");
        assert_right_or_unavailable(&notes, &["0", "1", "2", "3"], cpu);
    }
}

#[test]
fn generic_and_deferring_functions_optimised_or_not() {
    for (flags, count) in [("", CPUS.len()), ("-gcflags='-N -l'", 1)] {
        for (cpu, built) in each_architecture(flags).take(count) {
            let [value, number, first, second, arguments, results] = built.hits([
                "main.generic[go.shape.*:entry value",
                "main.generic[go.shape.*:entry number",
                "main.generic[go.shape.*:entry $arg1",
                "main.generic[go.shape.*:return ~r1",
                "main.deferring:entry data:string escaping",
                "main.deferring:return $retval err.tab",
            ]);
            let case = format!("{cpu} {flags}");
            for (hits, truth) in [(value, "6"), (number, "7"), (first, "0x6"), (second, "8")] {
                assert_right_or_unavailable(&hits, &[truth], &case);
            }
            assert_eq!([arguments, results], [[r#""he" 30"#], ["32 0x0"]], "{case}");
        }
    }
}

#[test]
fn stripped() {
    for (cpu, built) in each_architecture("-ldflags='-s -w'") {
        let [add, sum, depths, returns, reads, notes, starts] = built.hits([
            "main.add:entry $arg1:s32 $arg2:s64 $arg4:s64",
            "main.add:return $retval:s64",
            "main.deep:entry $arg1:s64",
            "main.deep:return",
            "main.(*Conn).*:entry",
            "main.note:entry",
            // Assembly calls this once, through a wrapper that has the same name.
            "runtime.schedinit:entry",
        ]);
        assert_eq!(add, ["41 1000 5"], "{cpu}");
        assert_right_or_unavailable(&sum, &["1046"], cpu);
        assert!(cpu == "s390x" || sum == ["1046"], "{cpu}");
        assert_eq!(depths, numbers((0..=30).rev()), "{cpu}");
        assert_eq!(
            [returns, reads, notes, starts],
            [31, 1, 4, 1].map(|count| vec![""; count]),
            "{cpu}"
        );
    }
}
