// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind sframe`, on programs built here.

use std::process::Command;

use tempfile::TempDir;

const PROGRAM: &str = "
int puts(const char *);
int worker(int n) { volatile char buffer[70000]; buffer[n] = 0; return puts((char *)buffer) + n; }
int main(int argc, char **argv) { return worker(argc) + 1; }";

const FRAME: &str = "
.globl _start
_start: .cfi_startproc; push %rax; .cfi_def_cfa_offset SIZE; nop; nop; .cfi_def_cfa_offset 8; ret
.cfi_endproc
.ifdef JUMP; .cfi_startproc; nop; .cfi_register rsp, r8; nop; nop; .cfi_endproc; .endif";

/// A folder with the sources above, in which shell commands run with `runwind` at hand.
pub struct Shell(pub TempDir);

impl Shell {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("main.c"), PROGRAM).unwrap();
        std::fs::write(folder.path().join("frame.s"), format!("{FRAME}\n")).unwrap();
        Self(folder)
    }

    /// The status, output and errors of `script`.
    pub fn try_run(&self, script: &str) -> (i32, String, String) {
        let script = format!("runwind() {{ \"$0\" \"$@\"; }}; {script}");
        let mut command = Command::new("sh");
        command.args(["-ec", &script, env!("CARGO_BIN_EXE_runwind")]).current_dir(&self.0);
        let output = command.output().unwrap();
        let [out, errors] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (output.status.code().unwrap(), out, errors)
    }

    pub fn run(&self, script: &str) -> String {
        let (status, output, errors) = self.try_run(script);
        assert_eq!(status, 0, "{script}: {output}{errors}");
        output
    }
}

#[test]
fn dump_prints_what_objdump_prints() {
    let shell = Shell::new();
    for flags in ["-O0", "-O2", "-O2 -no-pie", "-Os -static", "-O2 -shared -fPIC"] {
        shell.run(&format!("gcc {flags} -Wa,--gsframe main.c -o out"));
        assert_eq!(shell.run("runwind sframe dump out"), shell.run("objdump --sframe out"));
    }
}

#[test]
fn dump_applies_the_relocations_of_an_object() {
    let shell = Shell::new();
    let dump = shell.run("gcc -c -Wa,--gsframe main.c; runwind sframe dump main.o");
    let main = shell.run("nm -P main.o | awk '$1 == \"main\" { print $3 }'");
    let mut main = u64::from_str_radix(main.trim(), 16).unwrap();
    // Without the flag, binutils 2.46 shows a start less the position of its field.
    if !dump.contains("PCREL") {
        main -= 28 + 20;
    }
    assert!(dump.contains(&format!("func idx [1]: pc = {main:#x},")), "{dump}");
}

#[test]
fn a_converted_table_has_the_assemblers_rows() {
    let shell = Shell::new();
    let expected = shell.run("gcc -O1 -no-pie -Wa,--gsframe main.c -o out; objdump --sframe out");
    let dump = shell.run("runwind sframe convert out -o table; runwind sframe dump table");
    assert!(dump.contains("Version: SFRAME_VERSION_3"));
    let rows: Vec<_> =
        expected.lines().filter(|line| line.starts_with("    00000000004")).collect();
    assert!(rows.len() >= 8);
    for row in rows {
        assert!(dump.contains(row), "{row} is not in {dump}");
    }
}

#[test]
fn check_fails_where_sframe_disagrees() {
    let shell = Shell::new();
    shell.run(
        "for size in 16 24; do
             sed s/SIZE/$size/ frame.s | as --gsframe -o frame.o; ld -Ttext=0x5000 frame.o -o is$size
         done
         objcopy --dump-section .sframe=wrong is24; objcopy --update-section .sframe=wrong is16 mixed",
    );
    assert!(shell
        .run("runwind sframe check is16")
        .contains("4 bytes agree with the table, 0 disagree"));
    let (status, output, _) = shell.try_run("runwind sframe check mixed");
    assert_eq!(status, 1);
    let difference =
        "0x5001..0x5003: .sframe has CFA sp+24, FP u, RA c-8; .eh_frame has CFA sp+16,";
    assert!(output.contains(difference), "{output}");
}

#[test]
fn check_gives_the_coverage_and_the_reasons_for_holes() {
    let output = Shell::new().run(
        "sed s/SIZE/16/ frame.s | as --defsym JUMP=1 -o frame.o; ld -Ttext=0x5000 frame.o -o out
         runwind sframe check out",
    );
    assert!(output.contains("Converted:  5 bytes (71.42%"), "{output}");
    assert!(
        output.contains("the stack pointer has a rule of its own (0x5005..0x5007)"),
        "{output}"
    );
}

#[test]
fn convert_writes_a_standard_section_unless_asked_to_extend_it() {
    let shell = Shell::new();
    shell.run(
        "sed 's/def_cfa_offset SIZE/escape 15, 5, 0x77, 40, 6, 0x23, 8/; s/cfa_offset 8/cfa rsp, 8/' \
             frame.s | as -o frame.o
         ld -Ttext=0x5000 frame.o -o out",
    );
    let standard = shell.run("runwind sframe convert out -o table; runwind sframe dump table");
    assert!(standard.contains("1 holes") && !standard.contains("EXTENDED"), "{standard}");
    let extended = shell.run("runwind sframe convert --extended out -o t; runwind sframe dump t");
    assert!(extended.contains("0000000000005001  (sp+40)+8 u         f"), "{extended}");
    assert!(shell.run("runwind sframe check out").contains("Extended:"));
}

#[test]
fn bad_input_gets_one_line_with_the_cause_and_the_next_step() {
    let shell = Shell::new();
    shell.run("gcc main.c -o out; gcc -c main.c; echo kept > table; cp out copy; mkfifo pipe");
    for (arguments, message) in [
        ("dump absent", "absent: No such file or directory (os error 2); check the path"),
        ("check main.c", "main.c: not an ELF file; name a compiled program"),
        ("dump main.c", "main.c: not an ELF file; name a compiled program"),
        ("dump pipe", "pipe: not a regular file; name a program"),
        ("dump out", "out: no .sframe section; build with -Wa,--gsframe"),
        ("convert main.o -o table", "main.o: this is a relocatable object; link it first"),
        ("convert out -o ./out", "would overwrite this file; give -o another name"),
        ("convert out -o absent/table", "cannot write absent/table"),
    ] {
        let (status, output, errors) = shell.try_run(&format!("runwind sframe {arguments}"));
        assert_eq!((status, output.as_str(), errors.lines().count()), (1, "", 1), "{errors}");
        assert!(errors.contains(message), "{errors}");
    }
    assert_eq!(shell.run("cmp out copy; cat table"), "kept\n");
}
