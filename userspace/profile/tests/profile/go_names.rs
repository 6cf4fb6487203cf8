// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names, lines and inlined calls in Go programs, against what Go's runtime prints of them.

use runwind_profile::text;

use crate::debug_info::describe;
use crate::program::{hex, Root};

/// Prints where it is called from: the address, and each function that is running there.
const PROGRAM: &str = r#"package main

import "runtime"

//go:noinline
func report() {
	var addresses [16]uintptr
	frames := runtime.CallersFrames(addresses[:runtime.Callers(2, addresses[:])])
	frame, _ := frames.Next()
	println(frame.PC)
	for ; frame.Func == nil; frame, _ = frames.Next() {
		print(frame.Function, " main.go:", frame.Line, " < ")
	}
	print(frame.Function, " main.go:", frame.Line)
}

type queue struct{}

func (*queue) inner() { report() }

func outer() {
	new(queue).inner()
}

func main() {
	outer()
}
"#;

fn build(root: &Root, architecture: &str, flags: &str, name: &str) {
    root.run(&format!(
        "CGO_ENABLED=0 GOARCH={architecture} go build -ldflags='{flags}' -o {name} main.go"
    ));
}

#[test]
fn a_frame_has_the_functions_and_lines_that_the_runtime_prints() {
    let root = Root::with(&[("main.go", PROGRAM)]);
    for (architecture, emulator, flags) in [
        ("amd64", "", "-s -w"),
        ("amd64", "", "-w"),
        ("amd64", "", ""),
        ("arm64", "qemu-aarch64", "-s -w"),
        ("s390x", "qemu-s390x", "-s -w"),
    ] {
        build(&root, architecture, flags, "prog");
        let printed = root.run(&format!("{emulator} ./prog 2>&1"));
        let (address, truth) = printed.trim().split_once('\n').unwrap();
        assert_eq!(truth.matches(" < ").count(), 2, "{truth}");
        let (symbolizer, samples) = root.sample("prog", &[address.parse().unwrap()]);
        assert_eq!(describe(symbolizer.tables(), &samples[0]), truth, "{architecture} {flags}");
    }
}

#[test]
fn each_function_has_the_name_of_its_symbol_whether_or_not_that_is_stripped() {
    let root = Root::with(&[("main.go", PROGRAM)]);
    build(&root, "amd64", "-w", "whole");
    let listing = root.run(
        "strip whole -o stripped; nm -S whole | grep -E '^[0-9a-f]+ [0-9a-f]+ [Tt] (runtime|main)'",
    );
    let (addresses, truth): (Vec<_>, Vec<_>) = (listing.lines())
        // The linker marks assembly functions, and the table does not.
        .map(|line| (hex(&line[..16]), line[36..].trim_end_matches(".abi0")))
        .unzip();
    assert!(truth.len() > 500);
    for file in ["whole", "stripped"] {
        let (symbolizer, samples) = root.sample(file, &addresses);
        let tables = symbolizer.tables();
        for (sample, truth) in samples.iter().zip(&truth) {
            let found = text::frame_name(tables, tables.frames_of(sample).next().unwrap());
            assert_eq!(found.replace('·', "."), *truth, "{file}");
        }
    }
}
