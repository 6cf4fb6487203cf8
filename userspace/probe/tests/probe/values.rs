// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A value is the source's, or it is unavailable. The truth is in the programs' sources.

use std::collections::BTreeSet;

use crate::counts::{assert_right_or_unavailable, names_program};
use crate::debugger::{compilers, Built};

#[test]
fn a_copy_that_the_compiler_calls_in_its_own_way() {
    let others =
        ["gcc -O0", "gcc -O2 -flto", "clang -O0", "clang -O3", "clang -O2 -flto -fuse-ld=lld"];
    let optimised = compilers().map(|(cpu, compiler)| (cpu, compiler + " -O2"));
    for (cpu, compiler) in optimised.chain(others.map(|compiler| ("x86_64", compiler.to_owned()))) {
        for debug in
            ["-g", "-g1", "-g0"].into_iter().filter(|&debug| cpu == "x86_64" || debug == "-g")
        {
            let built = Built::new(cpu, &format!("{compiler} {debug} -static copies.c -o out"));
            let cases = [
                ("repeat:entry $arg2:s32", ["100", "200"]),
                ("member:entry $arg2:s64", ["3", "4"]),
                ("ignoring:entry $arg2:s32", ["21", "22"]),
                ("repeat:entry $arg1:s32", ["7", "7"]),
                ("repeat:return $retval:s32", ["300", "600"]),
                ("member:entry +8($arg1):s64", ["20", "20"]),
                ("member:return $retval:s64", ["23", "24"]),
                ("ignoring:entry $arg1:s32", ["11", "12"]),
                ("ignoring:return $retval:s32", ["22", "23"]),
            ];
            let all = built.hits(cases.map(|(spec, _)| spec));
            for (index, (hits, (spec, truth))) in all.iter().zip(cases).enumerate() {
                let case = format!("{compiler} {debug}, {spec}");
                assert_right_or_unavailable(hits, &truth, &case);
                // No compiler can drop the first three.
                let is_known = compiler.ends_with("-O0") || debug == "-g" && index < 3;
                assert!(!is_known || *hits == truth, "{case}: {hits:?}");
            }
        }
    }
}

#[test]
fn a_parameter_at_the_entry_and_pieces_after_bit_fields() {
    for (cpu, compiler) in compilers() {
        let built = Built::new(cpu, &format!("{compiler} -O2 -g -static copies.c -o out"));
        let [number, unused, used, members @ ..] = built.hits([
            "bump:entry number",
            "exported:entry $arg1:s32",
            "exported:entry $arg2:s32",
            "pieces:+* v.low",
            "pieces:+* v.middle",
            "pieces:+* v.x",
            "pieces:+* v.y",
            "pieces:+* v.z",
        ]);
        assert_eq!(number, ["1"], "{compiler}");
        assert_right_or_unavailable(&unused, &["31"], &compiler);
        assert_eq!(used, ["41"], "{compiler}");
        for (hits, truth) in members.iter().zip(1..) {
            let known = BTreeSet::from_iter(hits.iter().filter(|hit| !hit.starts_with('(')));
            assert!(
                known.iter().all(|&hit| *hit == truth.to_string()),
                "{compiler}: {truth} in {hits:?}"
            );
            assert!(truth < 3 || !known.is_empty(), "{compiler}: {truth} in {hits:?}");
        }
    }
}

#[test]
fn types_and_variables_of_one_name_in_several_scopes() {
    for compiler in [
        "g++ -O2",
        "g++ -O2 -flto",
        "g++ -O2 -fdebug-types-section",
        "g++ -O2 -gdwarf-4 -fdebug-types-section",
        "clang++ -O0",
    ] {
        let built = names_program(&format!("{compiler} -w -DDESTRUCTOR="));
        let [members, limit] = built
            .hits(["two::push:entry queue->impl->count state->level", "two::push:entry queue"]);
        assert_eq!((members, limit.len()), (vec!["42 7".to_owned()], 1), "{compiler}");
        if !compiler.contains("lto") {
            assert_eq!(built.hits(["two::push:entry limit"]), [["2"]], "{compiler}");
        }
    }
}

#[test]
fn structs_and_statics_of_one_name_in_several_files() {
    let built = Built::new(
        "x86_64",
        "echo 'struct impl { long pad, count; } other; static int total = 1; int *one = &total;' >1.c
         echo 'struct impl { long count, own; } impl = { 5, 6 }; static int total = 2; int *two = &total;
               void second(void) {}' >2.c
         echo 'extern struct impl impl; void second(void); void use(struct impl *impl) { second(); }
               int main(void) { use(&impl); }' >3.c
         gcc -g -no-pie 1.c 2.c 3.c -o out",
    );
    let ambiguous = "(several have this name, and nothing says which is meant)";
    let specs = [
        "use:entry impl->own",
        "use:entry impl->count",
        "use:entry total",
        "second:entry total @total",
    ];
    assert_eq!(built.hits(specs), [["6"], [ambiguous], [ambiguous], ["2 2"]]);
}

/// The linker gives the function that it drops the address 0, from which it reaches over the others.
#[test]
fn code_that_the_linker_has_dropped_is_not_taken() {
    let built = Built::new(
        "x86_64",
        r#"echo 'volatile int sink; static inline void note(int number) { sink = number; }
                 void dropped(long other, int number) { asm(".skip 0x401000, 0x90"); note(number); asm(".skip 0x8000, 0x90"); }' >1.c
           echo 'extern volatile int sink; __attribute__((noipa)) void kept(int number) { sink = number; }
                 int main(void) { kept(5); }' >2.c
           gcc -O2 -g -ffunction-sections -no-pie -Wl,--gc-sections 1.c 2.c -o out"#,
    );
    assert_eq!(built.hits(["kept:entry number"]), [["5"]]);
    assert!(built.program.select("note").is_err());
}

#[test]
fn rust() {
    let source = r#"
        use std::hint::black_box;
        #[inline(never)]
        fn measure(_unused: u64, name: &str, added: u32) -> u32 { black_box(name).len() as u32 + added }
        #[inline(always)]
        fn note(number: u32) { black_box(number); }
        #[inline(never)]
        fn ignoring(_unused: u64, value: u64) { black_box(value); }
        fn main() {
            for number in 0..black_box(2) {
                note(measure(black_box(9), black_box(&"hello, world"[..5]), number));
                ignoring(black_box(8), black_box(30));
            }
        }"#;
    let compile = |flags| {
        let script = format!("cat >own.rs <<'END'\n{source}\nEND\nrustc -O {flags} -C relocation-model=static own.rs -o out");
        Built::new("x86_64", &script)
    };
    let [names, notes, values] = compile("-g").hits([
        "own::measure:entry name added",
        "own::note:entry number",
        "own::ignoring:entry $arg2:u64",
    ]);
    assert_eq!(names, [r#""hello" 0"#, r#""hello" 1"#]);
    assert_right_or_unavailable(&notes, &["5", "6"], "inlined");
    assert_eq!(values, ["30"; 2]);
    let [first] = compile("").hits(["own::ignoring:entry $arg1:u64"]);
    assert_right_or_unavailable(&first, &["8"; 2], "without DWARF");
}
