// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One call is one entry and one return. The truth is in the programs' sources, or is what they print.

use crate::debugger::{compilers, Built};
use crate::support::build;

/// Each of `hits` is the value that `truth` has in its place, or is unavailable.
#[track_caller]
pub fn assert_right_or_unavailable(hits: &[String], truth: &[&str], case: &str) {
    let is_right =
        |(hit, truth): (&String, &&str)| hit == truth || hit.starts_with('(') && hit != "(fault)";
    assert!(
        hits.len() == truth.len() && hits.iter().zip(truth).all(is_right),
        "{case}: {hits:?}, not {truth:?}"
    );
}

#[test]
fn an_inlined_call_is_an_entry() {
    let trace = Built::new("x86_64", "gcc -DTRACE inlined.c -o out; ./out").output;
    let others = [
        "gcc -O0",
        "gcc -O1 -gdwarf-4",
        "gcc -O3 -flto",
        "gcc -O2 -gsplit-dwarf",
        "clang -O0",
        "clang -O1",
    ];
    let optimised = compilers().map(|(cpu, compiler)| (cpu, compiler + " -O2"));
    for (cpu, compiler) in optimised.chain(others.map(|compiler| ("x86_64", compiler.to_owned()))) {
        let built = Built::new(cpu, &format!("{compiler} -g -static inlined.c -o out"));
        let specs = [
            "lookup:entry key",
            "shifted:entry number",
            "drain:entry left[0]",
            "checked:entry $arg1:s32",
            "from_macro:entry number",
            "unrolled:entry number",
            "fibonacci:entry number",
        ];
        for (spec, hits) in specs.into_iter().zip(built.hits(specs)) {
            let name = spec.split(':').next().unwrap();
            // Only gcc says where each copy of a call begins.
            if name == "unrolled" && compiler.starts_with("clang") {
                assert!(built.plan(spec).warnings[0].contains("may have merged"));
                continue;
            }
            let truth: Vec<_> =
                trace.lines().filter_map(|line| line.strip_prefix(name)).map(str::trim).collect();
            let case = format!("{compiler}, {spec}");
            assert_right_or_unavailable(&hits, &truth, &case);
            // Of the other calls, some compiler has not kept the argument.
            assert!(hits == truth || !["lookup", "checked"].contains(&name), "{case}: {hits:?}");
            assert!(
                hits == truth || name != "shifted" || compiler.starts_with("clang"),
                "{case}: {hits:?}"
            );
        }
    }
}

#[test]
fn inlined_calls_that_are_missed_are_named() {
    let described = Built::new("x86_64", "gcc -O2 -g inlined.c -o out; nm out");
    assert!(described.output.contains("lookup.part.0"));
    let warning = &described.plan("lookup:return").warnings[0];
    assert!(warning.contains("inlined in direct") && warning.contains("missed"), "{warning}");
    let refusal = described.program.plan(&"out:shifted:return".parse().unwrap()).unwrap_err();
    assert!(refusal.to_string().contains("all calls of shifted are inlined in twice"), "{refusal}");
    let plain = described.plan("slow:entry");
    assert!(plain.warnings.is_empty() && !plain.may_miss_inlined);

    for script in
        ["gcc -O2 inlined.c -o out", "gcc -O2 -g -gsplit-dwarf inlined.c -o out; rm *.dwo"]
    {
        let bare = Built::new("x86_64", script).plan("lookup:entry");
        assert!(
            bare.warnings[0].contains("has inlined the start of lookup") && bare.may_miss_inlined
        );
    }
}

#[test]
fn a_loop_at_the_first_instruction_is_no_call() {
    let mut loops_at_start = 0;
    for (cpu, compiler) in compilers() {
        let built = Built::new(cpu, &format!("{compiler} -O2 -g -static calls.c -o out"));
        let [entries, returns, turns] =
            built.hits(["count_down:entry left[0]", "count_down:return", "count_down:+0"]);
        assert_eq!(entries, ["5", "6", "7"], "{compiler}");
        assert_eq!(returns, [""; 3], "{compiler}");
        loops_at_start += usize::from(turns.len() == 5 + 6 + 7);
    }
    assert!(loops_at_start >= 3);
}

#[test]
fn basic_block_sections_are_parts_of_their_function() {
    let squares = (0..11).map(|number| (number * number).to_string());
    let truth: Vec<_> = squares.chain(["-1".to_owned()]).collect();
    for flags in ["-O2", "-O0", "-O2 -Wl,--optimize-bb-jumps", "-O2 -Wl,--shuffle-sections=*=1"] {
        let sections = "-ffunction-sections -fbasic-block-sections=all -fuse-ld=lld";
        let built = Built::new(
            "x86_64",
            &format!("clang {flags} {sections} -g -static calls.c -o out; nm out"),
        );
        assert!(built.output.matches("choose.__part.").count() >= 15, "{flags}");
        let [entries, returns] = built.hits(["choose*:entry", "choose:return $retval"]);
        assert_eq!((entries.len(), &returns), (12, &truth), "{flags}");
    }
}

#[test]
fn an_old_version_that_passes_its_call_on_counts_once() {
    let built = Built::new(
        "x86_64",
        "names='global: jumping; calling; by_stub;'
         echo \"OLD { $names }; NEW { $names local: *; } OLD;\" >versions
         gcc -O2 -DLIBRARY -fPIC -shared -s -Wl,--version-script=versions versions.c -o out
         gcc -O2 versions.c ./out -o main",
    );
    for (name, of_old) in [("jumping", "5"), ("calling", "105"), ("by_stub", "5")] {
        let [entries, returns] =
            built.hits([&format!("{name}:entry $arg1:s32"), &format!("{name}:return $retval:s32")]);
        assert_eq!(entries, ["1", "2", "3"], "{name}");
        assert_eq!(returns, ["2", of_old, "4"], "{name}");
    }
}

#[test]
fn the_old_realpath_of_the_c_library_counts_once() {
    let built = Built::new(
        "x86_64",
        r#"cp /usr/lib/x86_64-linux-gnu/libc.so.6 out; ln -s out libc.so.6
           echo '#include <signal.h>
                 #include <stdlib.h>
                 char path[4096], *old(const char *, char *); asm(".symver old, realpath@GLIBC_2.2.5");
                 int main(void) { raise(SIGTRAP); return !old("/.", path) || !realpath("/", path); }' >main.c
           gcc main.c -Wl,-rpath,'$ORIGIN' -o main"#,
    );
    let hits = built.hits(["realpath:entry $arg1:string", "realpath:return $retval:string"]);
    assert_eq!(hits, [[r#""/.""#, r#""/""#], [r#""/""#; 2]]);
}

/// Links the three parts of names.cc.
pub fn names_program(compiler: &str) -> Built {
    let compile = format!("for part in 1 2 3; do {compiler} -g -fno-rtti -fno-exceptions -fno-threadsafe-statics -DPART=$part -c names.cc -o $part.o; done");
    Built::new("x86_64", &format!("{compile}; gcc -no-pie 1.o 2.o 3.o -o out"))
}

#[test]
fn an_exact_name_wins_over_a_glob() {
    let built = names_program("g++ -O2 -DDESTRUCTOR=");
    let count = |name: &str| {
        let plan = built.plan(&format!("{name}:entry"));
        (plan.probes.len(), plan.warnings.len())
    };
    let names = ["f(char*)", "f(char **)", "f(char const*)", "?(char*)", "f(*)", "f"];
    assert_eq!(names.map(count), [(1, 0), (1, 0), (1, 0), (1, 0), (4, 0), (4, 0)]);
    let warning = &built.plan("g(char*):entry").warnings[0];
    assert!(warning.ends_with("it is a glob, which matches g(char const*)"), "{warning}");
}

#[test]
fn a_deleting_destructor_counts_once() {
    for compiler in ["g++ -O0", "g++ -O2", "clang++ -O2"] {
        for attribute in ["", "KEPT"] {
            let built = names_program(&format!("{compiler} -DDESTRUCTOR={attribute}"));
            let [entries, returns] =
                built.hits(["Base::~Base:entry this->id", "Base::~Base:return"]);
            assert_right_or_unavailable(&entries, &["1", "2"], &format!("{compiler} {attribute}"));
            assert_eq!(returns.len(), 2, "{compiler} {attribute}");
        }
    }
}

#[test]
fn shared_code_and_the_vdso_are_named_beforehand() {
    let (libc, _) = build("cp /usr/lib/x86_64-linux-gnu/libc.so.6 out");
    let plan = |spec: &str| libc.plan(&format!("libc:{spec}").parse().unwrap());
    let warnings = plan("memcpy:entry").unwrap().warnings;
    assert!(warnings[0].starts_with("memcpy shares its code with memmove,"), "{warnings:?}");
    assert_eq!(plan("malloc:entry").unwrap().warnings, [""; 0]);
    for name in ["time", "gettimeofday"] {
        let refusal = plan(&format!("{name}:entry")).unwrap_err().to_string();
        assert!(refusal.contains(&format!("{name} go straight to the vDSO")), "{refusal}");
    }
    assert!(plan("tim*:entry").unwrap().warnings.iter().any(|warning| warning.contains("vDSO")));

    let (folded, _) = build(
        "echo 'int f(int n) { return n * 7; } int g(int n) { return n * 7; } int main(void) {}' |
         clang -O2 -ffunction-sections -fuse-ld=lld -Wl,--icf=all -xc - -o out",
    );
    assert!(folded.select("f").unwrap().warnings[0].starts_with("f shares its code with g,"));
}
