// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `.dwo` and `.dwp` files. The truth is what addr2line says of the same program when it is whole.

use std::path::Path;

use runwind_symbols::dwarf::{LineIndex, Purpose};
use runwind_symbols::find_debug_files;

use crate::debug_info::{Built, PROGRAM};

/// A program that was compiled in `/build`, with its `.dwo` file there.
fn split(prefix: &str, compiler: &str, flags: &str) -> Built {
    let truth = Built::new("a.c", PROGRAM, prefix, &format!("{compiler} -gdwarf-4")).truth;
    let command = format!("{compiler} {flags} -fdebug-prefix-map=$PWD=/build -c a.c; {prefix}{compiler} a.o -o prog; :");
    let built = Built::compile("a.c", PROGRAM, prefix, &command);
    built.root.run("mkdir build bin; mv a.o build; [ ! -e a.dwo ] || mv a.dwo build");
    Built { truth, ..built }
}

fn usual() -> Built {
    split("", "gcc -O2", "-g -gsplit-dwarf")
}

#[test]
fn inlined_functions_come_from_the_dwo_file() {
    for (prefix, compiler, flags) in [
        ("", "gcc -O2", "-gdwarf-5 -gsplit-dwarf"),
        ("", "gcc -O2", "-gdwarf-4 -gsplit-dwarf"),
        ("", "gcc -O2", "-g -gsplit-dwarf -fdebug-types-section -gz"),
        ("", "clang -O1", "-gdwarf-5 -gsplit-dwarf"),
        ("", "clang -O1", "-gdwarf-4 -gsplit-dwarf"),
        ("", "clang -O1", "-g -gsplit-dwarf=single"),
        ("aarch64-linux-gnu-", "gcc -O2", "-g -gsplit-dwarf"),
        ("s390x-linux-gnu-", "gcc -O2", "-g -gsplit-dwarf"),
    ] {
        split(prefix, compiler, flags).assert_found(&format!("{prefix}{compiler} {flags}"));
    }
}

#[test]
fn a_dwo_file_is_found_beside_the_program_in_its_root_and_through_a_debug_file() {
    let built = usual();
    built.root.run("mv build/a.dwo bin");
    built.assert_found("beside the program");
    built.root.run("install -D bin/a.dwo proc/42/root/build/a.dwo; rm bin/a.dwo; mkfifo bin/a.dwo");
    built.assert_found("in the root of the process");
    let built = built.split();
    built.root.run("mv prog.debug bin");
    built.assert_found("with the skeleton in a debug file");
}

#[test]
fn a_dwo_file_outlasts_the_container_that_had_it() {
    let built = usual();
    built.root.run("mkdir -p proc/42/root; mv build proc/42/root");
    let (elf, roots) =
        (built.root.elf("prog"), ["proc/42/root", ""].map(|root| built.root.path(root)));
    let files = find_debug_files(&elf, Path::new("/bin/prog"), &roots);
    built.root.run("rm -r proc");
    let index = LineIndex::new(files.dwarf(&elf, Purpose::Lines).unwrap().unwrap());
    for (&address, truth) in built.addresses.iter().zip(&built.truth) {
        assert_eq!(index.frames(address, &mut Vec::new()).len(), truth.split(" < ").count());
    }
}

#[test]
fn a_dwo_file_that_is_missing_or_from_another_build_is_named() {
    let built = usual();
    for (damage, problem) in [
        (
            "sed s/inner/other/ a.c >build/a.c; cd build; gcc -O2 -g -gsplit-dwarf -c a.c",
            "/build/a.dwo is from another build",
        ),
        ("rm build/a.dwo", "part of it is in /build/a.dwo, which was not found"),
    ] {
        built.root.run(damage);
        let (found, warnings) = built.found();
        assert!(
            found.iter().all(|line| line.contains(" a.c:") && !line.contains(" < ")),
            "{found:#?}"
        );
        assert_eq!(warnings, [format!("/bin/prog: cannot read its DWARF: {problem}")]);
    }
}

/// rustc is the one tool here that makes packages.
#[test]
fn inlined_functions_come_from_the_dwp_file() {
    let source = "#![no_std]
        #[inline(always)] fn inner(x: &mut u32) { *x ^= 5; }
        #[no_mangle] pub fn hidden(x: &mut u32) { inner(x) }
        #[panic_handler] fn stop(_: &core::panic::PanicInfo) -> ! { loop {} }";
    for version in [4, 5] {
        let flags = format!(
            "-Cpanic=abort --crate-type cdylib -Csplit-debuginfo=packed -Cdwarf-version={version}"
        );
        let built = Built::compile("a.rs", source, "", &format!("rustc -O -g {flags}"));
        assert!(built.found().1[0].contains("which was not found"));
        built.root.run("mkdir bin; mv prog.dwp bin");
        let (found, warnings) = built.found();
        assert_eq!((found[0].as_str(), warnings), ("a::inner a.rs:2 < hidden a.rs:3", Vec::new()));
    }
}
