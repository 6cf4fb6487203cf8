// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Go's function table, judged by what the Go runtime reads from it and by nm.

use runwind_core::goroutine::GoRegister;
use runwind_core::sframe::Dialect;
use runwind_elf::{convert, Elf, GoTable};

use crate::support::{convert_as, rule_at, Workshop};

/// Prints its own stack: for each return address, the offset in its function and every frame.
const PROGRAM: &str = r#"package main

import "runtime"

//go:noinline
func report() {
	var addresses [16]uintptr
	frames := runtime.CallersFrames(addresses[:runtime.Callers(2, addresses[:])])
	for is_first := true; ; is_first = false {
		frame, _ := frames.Next()
		if is_first {
			println(frame.PC - frame.Entry)
		}
		println(frame.Function, frame.File, frame.Line)
		if frame.Func != nil {
			return
		}
	}
}

func inner() { report() }

func outer() {
	inner()
}

func main() {
	outer()
}
"#;

/// Builds the program as `symbols`, and again without symbols as `stripped`.
fn build(environment: &str, options: &str, link: &str) -> Workshop {
    let workshop = Workshop::new();
    workshop.write("main.go", PROGRAM);
    workshop.run(&format!(
        "export {environment}; go build {options} -ldflags '{link} -w' -o symbols main.go
        $STRIP -o stripped symbols"
    ));
    workshop
}

/// What the program would print, according to `file`.
fn stack_according_to(file: &Elf, main: u64, offset: u64) -> String {
    let table = GoTable::read(file).unwrap();
    let function = table.function(main + offset).unwrap();
    assert_eq!((function.name, function.code.start), (&b"main.main"[..], main));
    let lines = function.source_frames(file, main + offset).into_iter().map(|frame| {
        let (file, line) = frame.position.unwrap();
        format!("{} {} {line}\n", frame.function.escape_ascii(), file.escape_ascii())
    });
    format!("{offset}\n{}", lines.collect::<String>())
}

fn agrees_with_the_runtime(workshop: &Workshop, emulator: &str) {
    let printed = workshop.run(&format!("{emulator} ./stripped 2>&1"));
    assert_eq!(printed.lines().count(), 4, "{printed}");
    let offset = printed.lines().next().unwrap().parse().unwrap();
    let main =
        workshop.run("nm -t d symbols | sed -n 's/ [Tt] main.main$//p'").trim().parse().unwrap();
    assert_eq!(stack_according_to(&workshop.elf("stripped"), main, offset), printed);

    // The section headers are gone too, as after sstrip.
    let mut bytes = workshop.bytes("stripped");
    bytes[0x28..0x30].fill(0);
    bytes[0x3c..0x40].fill(0);
    assert_eq!(stack_according_to(&Elf::from_bytes(bytes).unwrap(), main, offset), printed);
}

#[test]
fn a_stripped_program_has_names_lines_and_inlined_calls() {
    agrees_with_the_runtime(&build("CGO_ENABLED=0 STRIP=strip", "", ""), "");
    for (name, cpu) in [("arm64", "aarch64"), ("s390x", "s390x")] {
        let environment = format!("CGO_ENABLED=0 GOARCH={name} STRIP={cpu}-linux-gnu-strip");
        agrees_with_the_runtime(&build(&environment, "", ""), &format!("qemu-{cpu}"));
    }
}

#[test]
fn only_an_extended_table_crosses_the_switches_of_stack() {
    use GoRegister::*;
    for (name, cpu, cgo, vdso) in [
        ("amd64", "x86_64", CgoDepthFirst, Some(Chained)),
        ("arm64", "aarch64", CgoDepthLast, Some(Chained)),
        ("s390x", "s390x", CgoDepthFirst, None),
    ] {
        let environment = format!("CGO_ENABLED=0 GOARCH={name} STRIP={cpu}-linux-gnu-strip");
        let elf = build(&environment, "", "").elf("stripped");
        let (extended, standard) =
            (convert(&elf).unwrap(), convert_as(&elf, Dialect::Standard).unwrap().0);
        let code = |name: &str| {
            let functions = elf.go_table().unwrap().functions();
            let named = functions.filter(|function| function.name == name.as_bytes());
            named.flat_map(|function| function.code).collect::<Vec<_>>()
        };
        let base = |table, name| {
            code(name).into_iter().find_map(|pc| GoRegister::of(rule_at(table, pc)?.cfa))
        };
        for (function, expected) in [
            ("main.main", None),
            ("runtime.systemstack", Some(Goroutine)),
            ("runtime.morestack", Some(Resumed)),
            ("runtime.goschedImpl", Some(Idle)),
            ("runtime.asmcgocall", Some(cgo)),
            ("runtime.nanotime1", vdso),
        ] {
            assert!(rule_at(&extended, code(function)[0]).is_some(), "{name} {function}");
            let bases = (base(&extended, function), base(&standard, function));
            assert_eq!(bases, (expected, None), "{name} {function}");
        }
        for function in ["runtime.goexit", "runtime.mcall"] {
            let mut rules = code(function).into_iter().filter_map(|pc| rule_at(&standard, pc));
            assert!(rules.any(|rule| rule.is_outermost()), "{name} {function}");
        }
    }
}

#[test]
fn the_table_is_found_after_any_linker_has_made_a_pie() {
    for link in ["", "-linkmode external", "-linkmode external -extldflags -fuse-ld=lld"] {
        agrees_with_the_runtime(&build("CGO_ENABLED=1 STRIP=strip", "-buildmode pie", link), "");
    }
}

#[test]
fn a_go_program_that_is_only_embedded_as_data_lends_no_table() {
    let workshop = build("CGO_ENABLED=0 STRIP=strip", "", "");
    workshop
        .write("blob.s", ".data\n.incbin \"stripped\"\n.section .go.buildinfo,\"a\"\n.byte 0\n");
    workshop.run("gcc -z noexecstack -o host main.c blob.s");
    assert!(GoTable::read(&workshop.elf("host")).is_none());
}

#[test]
fn a_damaged_table_causes_no_panic() {
    let workshop = build("CGO_ENABLED=0 STRIP=strip", "", "");
    let (whole, table) =
        (workshop.bytes("stripped"), workshop.file_range("stripped", ".gopclntab"));
    let mut random = fastrand::Rng::with_seed(15);
    let mut frames = 0;
    for _ in 0..20 {
        let mut bytes = whole.clone();
        for _ in 0..2000 {
            bytes[random.usize(table.start + 8..table.end)] = random.u8(..);
        }
        // The starts must stay in order, or the table is refused at once.
        let count = u64::from_le_bytes(whole[table.start + 8..][..8].try_into().unwrap()) as usize;
        let entries =
            u64::from_le_bytes(whole[table.start + 64..][..8].try_into().unwrap()) as usize;
        for start in (table.start + entries..).step_by(8).take(count + 1) {
            bytes[start..][..4].copy_from_slice(&whole[start..][..4]);
        }
        let file = Elf::from_bytes(bytes).unwrap();
        let Some(table) = GoTable::read(&file) else { continue };
        for function in table.functions() {
            let address = random.u64(function.code.start..=function.code.end);
            assert!(function.frame_sizes().all(|(code, _)| code.end <= function.code.end));
            frames += function.source_frames(&file, address).len();
            frames += function.inlined_callees(&file).len();
        }
    }
    assert!(frames > 10_000, "{frames}");
}
