// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names in compiled programs, against what binutils says of them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::Range;
use std::sync::Arc;

use runwind_core::trace::Frame;
use runwind_elf::Elf;
use runwind_profile::{
    pack_frame, unpack_frame, Method, Omission, PackedFrame, RawSample, Symbolizer,
};

use crate::interpreted_frames::mark;
use crate::program::{hex, shell};
use crate::support::{interrupted, names, object_id, returning, BLANK};

const PROGRAM: &str = r#"
int puts(const char *);
static int hidden(int x) { return x * 3; }
int __impl(int x) { return hidden(x) + 1; }
int impl(int) __attribute__((weak, alias("__impl")));
int main(int count, char **words) { return puts(words[0]) + impl(count); }
"#;

const ASSEMBLY: &str = "
    .text
    .globl sized, next, label, outer, inner
    .type sized, %function
sized: .skip 8
loop_in_sized: .skip 8
    .size sized, 16
    .type next, %function
next: .skip 16
    .size next, 16
    .skip 16
    .type outer, %function
    .type inner, %function
outer: .skip 8
inner: .skip 8
    .size inner, 8
    .skip 8
    .size outer, 24
label: .skip 16
    .cfi_startproc
    .skip 16
    .cfi_endproc
    .skip 16
";

struct Program {
    folder: tempfile::TempDir,
    symbolizer: Symbolizer,
    /// File offsets, according to `nm` and `readelf`.
    symbols: HashMap<String, Range<u64>>,
}

impl Program {
    /// Runs `command`, which makes `prog` from the file `name`.
    fn build(name: &str, source: &str, command: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(name), source).unwrap();
        let mut program =
            Self { folder, symbolizer: Symbolizer::default(), symbols: HashMap::new() };
        program.run(&format!("{command} {name} -o prog"));

        let load = program.run("readelf -lW prog | grep 'LOAD.* R E'");
        let load: Vec<_> = load.split_whitespace().collect();
        let bias = hex(load[2]) - hex(load[1]);
        for line in program.run("nm -P --defined-only prog").lines() {
            let fields: Vec<_> = line.split_whitespace().collect();
            if "TtWi".contains(fields[1]) {
                let (start, size) =
                    (hex(fields[2]) - bias, fields.get(3).map_or(0, |size| hex(size)));
                program.symbols.insert(fields[0].to_owned(), start..start + size);
            }
        }
        program.load();
        program
    }

    fn run(&self, script: &str) -> String {
        shell(self.folder.path(), script)
    }

    fn load(&mut self) {
        let elf = Elf::open(File::open(self.folder.path().join("prog")).unwrap()).unwrap();
        self.symbolizer.add_object(
            object_id(1),
            b"/bin/prog (deleted)".to_vec(),
            Some(Arc::new(elf)),
        );
    }

    fn stack(&mut self, user: &[PackedFrame]) -> Vec<String> {
        names(&mut self.symbolizer, RawSample { user, ..BLANK })
    }

    fn at(&mut self, offset: u64) -> String {
        self.stack(&[interrupted(1, offset)]).remove(0)
    }

    fn inside(&mut self, symbol: &str, distance: u64) -> String {
        self.at(self.symbols[symbol].start + distance)
    }
}

fn unnamed(offset: u64) -> String {
    format!("[prog+{offset:#x}]")
}

#[test]
fn every_function_that_nm_lists_is_found_at_both_ends() {
    for compiler in ["gcc", "gcc -no-pie", "gcc -static", "clang -fuse-ld=lld"] {
        let mut program = Program::build("a.c", PROGRAM, compiler);
        let symbols = program.symbols.clone();
        assert!(!symbols["hidden"].is_empty());
        for (name, range) in symbols.iter().filter(|(_, range)| !range.is_empty()) {
            for offset in [range.start, range.end - 1] {
                let found = program.at(offset);
                let covers = symbols.get(&found).is_some_and(|range| range.contains(&offset));
                assert!(covers, "{compiler}: {found} in place of {name}");
            }
        }
        assert_eq!(program.inside("__impl", 0), "impl");
    }
}

#[test]
fn stripped_functions_are_named_by_their_start() {
    let mut program = Program::build("a.c", PROGRAM, "gcc -no-pie -rdynamic");
    assert_eq!(program.inside("hidden", 5), "hidden");
    program.run("strip prog");
    program.load();
    let hidden = program.symbols["hidden"].clone();
    assert_eq!(program.inside("hidden", 5), unnamed(hidden.start));
    assert_eq!(program.stack(&[returning(1, hidden.end)]), [unnamed(hidden.start)]);
    assert_eq!(program.inside("main", 5), "main");
}

#[test]
fn stubs_are_not_taken_for_the_label_before_them() {
    for compiler in ["gcc", "gcc -static", "clang -fuse-ld=lld"] {
        let mut program = Program::build("a.c", PROGRAM, compiler);
        let section = program.run("objdump -h prog | grep ' .plt '");
        let name = program.at(hex(section.split_whitespace().nth(5).unwrap()) + 4);
        assert!(name.starts_with("[prog+0x") || name.ends_with("@plt"), "{compiler}: {name}");
    }
}

#[test]
fn sizes_and_labels_bound_a_name() {
    let mut program = Program::build("a.s", ASSEMBLY, "gcc -shared -nostdlib");
    let (gap, label) = (program.symbols["next"].end, program.symbols["label"].start);
    assert_eq!(program.inside("loop_in_sized", 0), "sized");
    assert_eq!(program.at(gap), unnamed(gap));
    assert_eq!([0, 8, 16].map(|at| program.inside("outer", at)), ["outer", "inner", "outer"]);
    let expected =
        ["label".to_owned(), "label".to_owned(), unnamed(label + 16), unnamed(label + 40)];
    assert_eq!([0, 15, 20, 40].map(|at| program.inside("label", at)), expected);
}

#[test]
fn return_addresses_belong_to_the_call_except_in_a_signal_trampoline() {
    let mut program = Program::build("a.s", ASSEMBLY, "gcc -shared -nostdlib");
    let boundary = program.symbols["next"].start;
    let (top, caller) = (interrupted(1, boundary), returning(1, boundary));
    let signalled = pack_frame(Frame { method: Method::Signal, ..unpack_frame(top) });
    for _ in 0..2 {
        assert_eq!(
            program.stack(&[top, caller, caller, caller]),
            ["next", "sized", "sized", "sized"]
        );
        assert_eq!(
            program.stack(&[top, caller, signalled, caller]),
            ["next", "next", "next", "sized"]
        );
    }
    // Interpreted frames may stand between. The later stacks share all up to those with the one before.
    for trampoline in [caller, returning(1, boundary + 1), caller] {
        let names = program.stack(&[trampoline, mark(Omission::HalfMade), signalled]);
        assert_eq!(names[0], "next");
    }
}

#[test]
fn versions_are_dropped() {
    let source = r#"
        int __new_work(void) { return 2; }
        __asm__(".symver __new_work, work@@V2");
    "#;
    let command =
        "echo 'V2 { global: work; local: *; };' >map && gcc -shared -fPIC -Wl,--version-script=map";
    let mut program = Program::build("a.c", source, command);
    assert_eq!(program.inside("work@@V2", 1), "work");
}

#[test]
fn cpp_and_rust_are_demangled() {
    let cases = [
        ("_ZN5shape6Circle4areaEv", "shape::Circle::area"),
        ("_ZN5shape6Circle4areaEv.cold", "shape::Circle::area"),
        ("_Z5twiceIiET_S0_", "twice<int>"),
        ("_ZN12_GLOBAL__N_14stepEi", "(anonymous namespace)::step"),
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_ZN4core3fmt4read17h0123456789abcdefE.llvm.123", "core::fmt::read"),
        ("_RNvNtCs1234_5hello3net4send", "hello::net::send"),
        ("_Zebra", "_Zebra"),
        ("i", "i"),
    ];
    let source: String = cases.iter().map(|(symbol, _)| format!("{symbol}: .skip 16\n")).collect();
    let mut program = Program::build("a.s", &source, "gcc -shared -nostdlib");
    for (symbol, expected) in cases {
        assert_eq!(program.inside(symbol, 0), expected);
    }
}

#[test]
fn an_object_without_a_file_gives_offsets() {
    let mut symbolizer = Symbolizer::default();
    let user = [interrupted(1, 0x10), returning(1, 0)];
    assert_eq!(names(&mut symbolizer, RawSample { user: &user, ..BLANK }), ["[unknown]"; 2]);
    symbolizer.add_object(object_id(1), b"[vdso]".to_vec(), None);
    assert_eq!(
        names(&mut symbolizer, RawSample { user: &user, ..BLANK }),
        ["[vdso+0x10]", "[vdso+0x0]"]
    );
}
