// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Files and recordings of arm64 and s390x, on this host.

use crate::sframe::Shell;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

/// The rows of a dump, each as its words.
fn rows(dump: &str) -> Vec<String> {
    let rows = dump.lines().filter(|line| line.starts_with("    0000"));
    rows.map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn arm64_sections_are_dumped_converted_and_checked() {
    let shell = Shell::new();
    for protection in ["none", "standard", "pac-ret+b-key"] {
        let flags = format!("-O2 -mbranch-protection={protection} -Wa,--gsframe");
        shell.run(&format!("aarch64-linux-gnu-gcc {flags} main.c -o out"));
        let expected = shell.run("aarch64-linux-gnu-objdump --sframe out");
        assert_eq!(shell.run("runwind sframe dump out"), expected);
        assert_eq!(expected.contains("[s]"), protection != "none");

        let table =
            rows(&shell.run("runwind sframe convert out -o table; runwind sframe dump table"));
        assert!(rows(&expected).len() >= 8);
        assert_eq!(rows(&expected).iter().find(|row| !table.contains(row)), None);
        let check = shell.run("runwind sframe check out");
        assert!(check.contains(" agree with the table, 0 disagree, 0 are not in it"), "{check}");
    }
}

/// The expected rows are those that objdump 2.46.1 prints for these sections.
#[test]
fn s390x_sections_are_dumped_as_binutils_does() {
    let shell = Shell::new();
    for (version, sum) in [(2, ""), (3, "+0")] {
        let dump = shell.run(&format!(
            r#"perl -ne 's/#.*|\s//g; print pack "H*", $_' {TESTS}/../../core/tests/core/s390x-v{version}.hex >section
               printf '.section .sframe\n.incbin "section"\n' | s390x-linux-gnu-as -o out
               runwind sframe dump out"#
        ));
        assert!(dump.contains("file format elf64-s390"), "{dump}");
        let expected = [
            "sp+160 u u",
            "sp+160 u c-48",
            "sp+1176 c-72 c-48",
            "sp+1184 c-72 c-48",
            "fp+320 c-72 c-48",
            "sp+160 c-72 U",
            &format!("sp+168 r17{sum} r16{sum}"),
            &format!("sp+160 r31{sum} U"),
            &format!("sp+160 u r1{sum}"),
        ];
        let expected =
            (0x1000..).step_by(8).zip(expected).map(|(pc, row)| format!("{pc:016x} {row}"));
        assert_eq!(rows(&dump), Vec::from_iter(expected));
    }
}

#[test]
fn s390x_programs_are_converted_and_checked() {
    let shell = Shell::new();
    let source = "
        .globl _start; _start: .cfi_startproc
        stmg %r11, %r15, 88(%r15); .cfi_offset %r11, -72; .cfi_offset %r14, -48; .cfi_offset %r15, -40
        aghi %r15, -SIZE; .cfi_adjust_cfa_offset SIZE; br %r14; .cfi_endproc
        .cfi_startproc; ldgr %f2, %r14; .cfi_register %r14, 17; br %r14; .cfi_endproc\n";
    std::fs::write(shell.0.path().join("f.s"), source).unwrap();
    let dump = shell.run(
        "for size in 160 168; do
             sed s/SIZE/$size/g f.s | s390x-linux-gnu-as -o f.o
             s390x-linux-gnu-ld -Ttext=0x5000 f.o -o is$size
             runwind sframe convert is$size -o table$size
             s390x-linux-gnu-objcopy --add-section .sframe=table$size is160 with$size
         done
         runwind sframe dump table160",
    );
    let expected = [
        (0x5000, "sp+160 u u"),
        (0x5006, "sp+160 c-72 c-48"),
        (0x500a, "sp+320 c-72 c-48"),
        (0x500c, "sp+160 u u"),
        (0x5010, "sp+160 u r17+0"),
    ];
    assert_eq!(rows(&dump), expected.map(|(pc, row)| format!("{pc:016x} {row}")));
    assert!(shell
        .run("runwind sframe check with160")
        .contains("18 bytes agree with the table, 0 dis"));
    let (status, output, _) = shell.try_run("runwind sframe check with168");
    let difference =
        "0x500a..0x500c: .sframe has CFA sp+328, FP c-72, RA c-48; .eh_frame has CFA sp+320,";
    assert!(status == 1 && output.contains(difference), "{output}");
}

/// Each file is what `runwind record -F 49` made of the stack case `signal`, in a guest.
#[test]
fn recordings_from_other_machines_are_reported() {
    for (architecture, trampoline, system_call) in
        [("arm64", "__kernel_rt_sigreturn", "el0_svc_[k]")]
    {
        let report = format!("runwind report {TESTS}/data/{architecture}.data");
        let (status, folded, summary) = Shell::new().try_run(&format!("{report} --format folded"));
        assert!(status == 0 && summary.contains(" 100.0% complete"), "{summary}");
        let count = |line: &str| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap();
        let total: u32 = folded.lines().map(count).sum();
        assert!(summary.starts_with(&format!("{total} samples")), "{summary}");
        let hottest = folded.lines().max_by_key(|line| count(line)).unwrap();
        assert!(hottest.starts_with("signal;_start;__libc_start_main;"), "{folded}");
        assert!(hottest.contains(&format!(";victim;{trampoline};handler;spin ")), "{folded}");
        assert!(folded.contains(system_call), "{folded}");
        assert!(Shell::new().run(&report).contains("spin"));
    }
}
