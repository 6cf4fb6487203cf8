// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Files as compilers, linkers and strippers leave them.

use runwind_core::rule::Rule;
use runwind_elf::{convert, Architecture, Binding, Elf, Error};

use crate::oracle::checked_table;
use crate::support::{convert_with_coverage, frame, rule_at, Workshop};

const FUNCTIONS: [&str; 3] = ["main", "worker", "distant"];

/// Checks the symbols and FDEs that `elf` has against nm's view of `out`.
fn assert_has_functions(workshop: &Workshop, elf: &Elf) {
    let (expected, symbols) = (workshop.symbols("out"), elf.symbols().unwrap());
    for name in FUNCTIONS {
        let symbol = symbols.iter().find(|symbol| symbol.name == name.as_bytes()).unwrap();
        assert_eq!(symbol.address..symbol.address + symbol.size, expected[name]);
        assert!(elf.function_ranges().unwrap().contains(&expected[name]), "{name}");
    }
}

#[test]
fn programs_of_every_linker_convert_with_and_without_section_headers() {
    for compiler in [
        "gcc",
        "gcc -no-pie",
        "gcc -static",
        "gcc -static-pie",
        "gcc -Wl,--no-eh-frame-hdr",
        "gcc -Wl,-z,noseparate-code",
        "gcc -fcf-protection -Wl,-z,ibtplt",
        "gcc -fuse-ld=lld",
        "gcc -fuse-ld=mold",
        "musl-gcc -static -Wl,--strip-debug",
    ] {
        println!("{compiler}");
        let workshop = Workshop::after(&format!(
            "{compiler} -O2 -Wl,--build-id=0x0123abcd main.c -o out; strip out -o stripped"
        ));
        let elf = workshop.elf("out");
        assert!(elf.is_program());
        assert_eq!(elf.build_id(), Some(&[0x01, 0x23, 0xab, 0xcd][..]));
        assert_has_functions(&workshop, &elf);
        let (table, ..) = checked_table(&elf);
        assert_eq!(rule_at(&table, elf.entry()), Some(Rule::OUTERMOST));
        assert!(convert(&workshop.elf("stripped")).unwrap() == table);

        let mut bare = workshop.bytes("out");
        bare[0x28..0x30].fill(0);
        bare[0x3c..0x40].fill(0);
        assert!(convert(&Elf::from_bytes(bare).unwrap()).unwrap() == table);
    }
}

#[test]
fn each_executable_segment_has_its_own_addresses() {
    let workshop = Workshop::after("gcc -O2 -Wl,--section-start=faraway=0x900000 main.c -o out");
    let elf = workshop.elf("out");
    assert_eq!(elf.segments().iter().filter(|segment| segment.executable).count(), 2);
    let range = workshop.file_range("out", "faraway");
    assert_eq!(elf.address_of(range.start as u64), Some(0x90_0000));
    assert_eq!(elf.address_of(u64::MAX), None);
    assert!(elf.read(0x90_0000, 1 << 20).unwrap().starts_with(&workshop.bytes("out")[range]));
    assert!(matches!(elf.read(0x80_0000, 1), Err(Error::Unmapped(0x80_0000))));
    assert_eq!(rule_at(&checked_table(&elf).0, 0x90_0000), Some(frame(8)));
}

#[test]
fn dynamic_symbols_are_found_through_either_hash_table() {
    for flags in ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv", "-m32"] {
        let workshop = Workshop::after(&format!(
            "gcc -O2 -rdynamic {flags} main.c -o out; objcopy --strip-section-headers out bare"
        ));
        let bare = workshop.elf("bare");
        assert_has_functions(&workshop, &bare);
        let main = bare.symbols().unwrap().into_iter().find(|symbol| symbol.name == b"main");
        assert_eq!(main.unwrap().binding, Binding::Global);
    }
}

#[test]
fn a_32_bit_program_is_read_but_not_converted() {
    let workshop = Workshop::after("gcc -O2 -m32 main.c -o out");
    let elf = workshop.elf("out");
    assert_has_functions(&workshop, &elf);
    assert!(matches!(convert(&elf), Err(Error::UnsupportedMachine(name)) if name == "32-bit x86"));
}

#[test]
fn other_architectures_convert_in_either_byte_order() {
    for (target, machine, little_endian) in [
        ("aarch64-linux-gnu -mbranch-protection=standard", Architecture::Arm64, true),
        ("aarch64_be-linux-gnu -fomit-frame-pointer", Architecture::Arm64, false),
        ("s390x-linux-gnu", Architecture::S390x, false),
        ("s390x-linux-gnu -fno-omit-frame-pointer", Architecture::S390x, false),
    ] {
        let workshop = Workshop::after(&format!(
            "clang --target={target} -O2 -fasynchronous-unwind-tables -fPIC -shared -nostdlib \
             -fuse-ld=lld main.c -o out"
        ));
        let elf = workshop.elf("out");
        assert_eq!((elf.architecture(), elf.is_little_endian()), (Some(machine), little_endian));
        assert_has_functions(&workshop, &elf);
        let (_, coverage, row_count) = checked_table(&elf);
        assert!(coverage.holes.is_empty() && row_count >= 6, "{target}");
    }
}

#[test]
fn entry_code_without_cfi_ends_where_it_cannot_run_on() {
    for (target, code) in [
        ("x86_64", "xor %ebp, %ebp; call after; hlt"),
        ("x86_64", "call _start; jmp *%r12"),
        ("x86_64", "mov %rsp, %rdi; call after"),
        ("x86_64", "and $-16, %rsp; call *%rax"),
        ("x86_64", "jmp 1f; 1: nop; .size _start, . - _start"),
        ("aarch64", "mov x0, sp; bl after; br x16"),
        ("s390x", "lgr %r2, %r15; brasl %r14, after; br %r1"),
    ] {
        let workshop = Workshop::new();
        workshop.write("start.s", format!(".globl _start\n_start: {code}\nafter: nop\nnop\n"));
        workshop
            .run(&format!("clang --target={target}-linux-gnu -c start.s; ld.lld start.o -o out"));
        let symbols = workshop.symbols("out");
        let (table, coverage) = convert_with_coverage(&workshop.elf("out")).unwrap();
        let after = symbols["after"].start;
        assert_eq!(coverage.entry_code, Some(symbols["_start"].start..after), "{code}");
        assert_eq!([after - 1, after].map(|pc| rule_at(&table, pc)), [Some(Rule::OUTERMOST), None]);
    }
}

#[test]
fn a_librarys_entry_point_is_not_an_outermost_frame() {
    let workshop = Workshop::after(
        "gcc -O2 -shared -fPIC -nostdlib -fno-asynchronous-unwind-tables -e worker main.c -o out",
    );
    let elf = workshop.elf("out");
    assert_eq!(elf.entry(), workshop.symbols("out")["worker"].start);
    assert!(!elf.is_program());
    assert_eq!(rule_at(&convert(&elf).unwrap(), elf.entry()), None);
}

#[test]
fn debug_frame_describes_what_eh_frame_lacks() {
    let workshop = Workshop::after(
        "gcc -O2 main.c -o reference; gcc -O2 -g -fno-asynchronous-unwind-tables main.c -o out
         for how in zlib zlib-gnu zstd; do objcopy --compress-debug-sections=$how out $how; done",
    );
    let (expected, ..) = checked_table(&workshop.elf("reference"));
    let symbols = workshop.symbols("out");
    for name in ["out", "zlib", "zlib-gnu", "zstd"] {
        let elf = workshop.elf(name);
        assert_eq!(
            elf.section(".debug_info").unwrap(),
            workshop.elf("out").section(".debug_info").unwrap()
        );
        let table = convert(&elf).unwrap();
        for pc in FUNCTIONS.iter().chain(&["_start"]).flat_map(|&name| symbols[name].clone()) {
            assert_eq!(rule_at(&table, pc).unwrap(), rule_at(&expected, pc).unwrap());
        }
    }
}

#[test]
fn sframe_is_found_by_its_segment_and_stands_in_for_fdes() {
    let workshop = Workshop::after(
        "gcc -O2 -rdynamic -Wa,--gsframe main.c -o out; objcopy --strip-section-headers out bare
         objcopy -R .eh_frame -R .eh_frame_hdr out only",
    );
    let [whole, bare] = ["out", "bare"].map(|name| workshop.elf(name).sframe().unwrap().unwrap());
    assert!(bare.address == whole.address && bare.bytes.starts_with(&whole.bytes));
    let only = workshop.elf("only");
    assert_has_functions(&workshop, &only);
    let (_, coverage) = convert_with_coverage(&only).unwrap();
    assert_eq!(coverage.entry_code, Some(workshop.symbols("out")["_start"].clone()));
}

#[test]
fn an_unlinked_object_is_not_converted() {
    let workshop = Workshop::after("gcc -c main.c");
    assert!(matches!(convert(&workshop.elf("main.o")), Err(Error::Relocatable)));
}

/// The CFI and the epilogues are as clang writes them.
#[test]
fn an_s390x_epilogue_without_cfi_has_no_frame_once_sp_is_restored() {
    for (restore, tail) in [
        ("lmg %r14, %r15, 272(%r15)", "br %r14"),
        ("lmg %r11, %r15, 248(%r11)", "lghi %r2, 0; jg _start"),
        ("aghi %r15, 160", "br %r14"),
    ] {
        let workshop = Workshop::new();
        workshop.write(
            "f.s",
            format!(
                ".globl _start\n_start: .cfi_startproc; stmg %r14, %r15, 112(%r15)
                 .cfi_offset %r14, -48; .cfi_offset %r15, -40
                 aghi %r15, -160; .cfi_def_cfa_offset 320
                 body: nopr %r7; restore: {restore}; tail: {tail}; more: nopr %r7; .cfi_endproc"
            ),
        );
        workshop.run("clang --target=s390x-linux-gnu -c f.s; ld.lld f.o -o out");
        let (symbols, table) = (workshop.symbols("out"), convert(&workshop.elf("out")).unwrap());
        let rule = |name: &str| rule_at(&table, symbols[name].start).unwrap();
        assert_ne!(rule("body"), rule("_start"));
        assert_eq!([rule("restore"), rule("more")], [rule("body"); 2], "{restore}");
        for pc in symbols["tail"].start..symbols["more"].start {
            assert_eq!(rule_at(&table, pc), Some(rule("_start")), "{restore}");
        }
    }
}
