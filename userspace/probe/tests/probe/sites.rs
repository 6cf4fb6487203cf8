// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which instructions leave a function.

use std::collections::BTreeMap;

use runwind_probe::{ExitKind, Program};

use crate::support::{build, symbols, TESTS};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../dev/guest-tests/programs");

/// Whether each exit of the functions is a return, by its address.
fn exits(program: &Program, functions: &str) -> BTreeMap<u64, bool> {
    let sites = program
        .select(functions)
        .unwrap()
        .functions
        .into_iter()
        .map(|function| program.sites(&function).unwrap());
    let exits =
        sites.inspect(|sites| assert_eq!(sites.unread(), [0; 0])).flat_map(|sites| sites.exits);
    exits.map(|exit| (exit.instruction.address, exit.kind == ExitKind::Return)).collect()
}

fn labelled(listing: &str) -> BTreeMap<u64, bool> {
    let labels = symbols(listing)
        .filter(|(_, name)| name.starts_with("return_") || name.starts_with("tail_"));
    labels.map(|(address, name)| (address, name.starts_with("return_"))).collect()
}

#[test]
fn x86_with_symbols_and_stripped() {
    for strip in [":", "strip out"] {
        let (program, listing) = build(&format!(
            "gcc -shared -nostdlib -Wl,-Bsymbolic {TESTS}/x86.s -o out; nm out; {strip}"
        ));
        assert_eq!(labelled(&listing).len(), 9);
        assert_eq!(exits(&program, "*"), labelled(&listing), "{strip}");
    }
}

#[test]
fn arm_and_thumb_with_mapping_symbols_and_without() {
    let tool = "arm-linux-gnueabihf";
    for strip in [
        ":".into(),
        format!("{tool}-objcopy -w -N '$*' out; ! {tool}-nm --special-syms out | grep -F '$'"),
    ] {
        let (program, listing) = build(&format!(
            "{tool}-as {TESTS}/arm.s -o in; {tool}-ld in -o out; {tool}-nm out; {strip}"
        ));
        assert_eq!(labelled(&listing).len(), 22);
        let mut found = exits(&program, "arm_*");
        found.extend(exits(&program, "thumb_*"));
        assert_eq!(found, labelled(&listing), "{strip}");
        assert_eq!(program.select("thumb_returns").unwrap().functions[0].code.start % 4, 2);
    }
}

/// The assembler's marks say which bytes are data. Without them, the same exits must be found.
#[test]
fn no_literal_pool_of_the_arm_c_library_is_read_as_an_exit() {
    let tool = "arm-linux-gnueabihf";
    let link = format!(
        "echo 'int main;' | {tool}-gcc -xc - -static -o out -Wl,--whole-archive -lc -Wl,--no-whole-archive \
         -Wl,-z,muldefs,--unresolved-symbols=ignore-all"
    );
    let [marked, unmarked] = [":".into(), format!("{tool}-objcopy -w -N '$*' out")].map(|strip| {
        let (program, _) = build(&format!("{link}; {strip}"));
        let sites = program
            .select("*")
            .unwrap()
            .functions
            .into_iter()
            .map(|function| (program.sites(&function).unwrap(), function.name));
        let named = sites.flat_map(|(sites, name)| {
            sites.exits.into_iter().map(move |exit| (exit.instruction.address, name.clone()))
        });
        named.collect::<BTreeMap<_, _>>()
    });
    let only = |one: &BTreeMap<u64, String>, other: &BTreeMap<u64, String>| {
        one.iter()
            .filter(|(address, _)| !other.contains_key(address))
            .map(|exit| format!("{exit:x?}"))
            .collect::<Vec<_>>()
    };
    assert!(marked.len() > 5000, "{}", marked.len());
    assert_eq!((only(&unmarked, &marked), only(&marked, &unmarked)), (vec![], vec![]));
}

/// The source says how each of these functions ends.
#[test]
fn a_compiled_switch_is_no_exit_and_a_call_through_a_pointer_is_one() {
    let arm = "arm-linux-gnueabihf-gcc";
    let clang = |cpu| format!("clang --target={cpu}-linux-gnu");
    let compilers = [
        "gcc",
        "gcc -no-pie -fno-pic",
        "gcc -fcf-protection",
        "gcc -m32",
        "aarch64-linux-gnu-gcc",
        "s390x-linux-gnu-gcc",
        arm,
    ];
    let others = [format!("{arm} -marm"), clang("x86_64"), clang("aarch64"), clang("s390x")];
    for compiler in compilers.map(String::from).into_iter().chain(others) {
        let flags =
            format!("-O2 -D_GNU_SOURCE -w -I{PROGRAMS} -Wl,--unresolved-symbols=ignore-all");
        let (program, _) = build(&format!("{compiler} {flags} {PROGRAMS}/probes/flow.c -o out"));
        let exits_of =
            |name| program.sites(&program.select(name).unwrap().functions[0]).unwrap().exits;
        let indirect_calls = |name| {
            exits_of(name)
                .iter()
                .filter(|exit| exit.kind == ExitKind::TailCall && exit.instruction.is_indirect())
                .count()
        };
        assert_eq!(
            (indirect_calls("probed_switch"), indirect_calls("probed_pointer")),
            (0, 1),
            "{compiler}"
        );
        assert!(
            exits_of("probed_switch").iter().any(|exit| exit.kind == ExitKind::Return),
            "{compiler}"
        );
    }
}

#[test]
fn names_may_be_mangled_or_not_and_globs_leave_out_pieces() {
    let source = "namespace n { int f(int x) { return x; } int f(long x) { return x + 1; } int g() { return 2; } }
        extern \"C\" { int h() __asm__(\"h.constprop.0\"); int h() { return 3; }
                       int i() __asm__(\"h.part.0\"); int i() { return 4; } }";
    let (program, _) = build(&format!("echo '{source}' | g++ -xc++ -shared - -o out"));
    let count = |name| program.select(name).map_or(0, |found| found.functions.len());
    assert_eq!(
        ["n::f", "n::f(long)", "_ZN1n1fEi", "n::*", "_ZN1n*", "?::g", "f"].map(count),
        [2, 1, 1, 3, 3, 1, 0]
    );
    assert_eq!(["h", "h*", "h.part.0"].map(count), [1, 1, 1]);
}

#[test]
fn an_indirect_function_stands_for_its_choices() {
    let source = "static int one(void) { return 1; } static int two(void) { return 2; } int wide;
        static void *choose(void) { return wide ? one : two; } int f(void) __attribute__((ifunc(\"choose\")));";
    for compiler in ["gcc", "aarch64-linux-gnu-gcc", "s390x-linux-gnu-gcc"] {
        let (program, _) =
            build(&format!("echo '{source}' | {compiler} -O2 -xc -fPIC -shared - -o out"));
        let mut names: Vec<_> = program
            .select("f")
            .unwrap()
            .functions
            .into_iter()
            .map(|function| function.name)
            .collect();
        names.sort();
        assert_eq!(names, ["one", "two"], "{compiler}");
    }
}
