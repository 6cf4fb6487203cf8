// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rules that compilers seldom write: each is converted exactly, or is a hole.

use runwind_core::rule::Recovery::{Saved, Value};
use runwind_core::rule::{Base, Indirect, Recovery, Register, Rule};
use runwind_core::sframe::{Dialect, Section};
use runwind_elf::{Hole, HoleReason};

use crate::oracle::checked_table;
use crate::support::{convert_as, convert_with_coverage, frame, rule_at, Workshop, RBP, RSP};

/// Links a library whose function `f`, aligned to 16 bytes, has this body.
fn library(body: &str) -> (Workshop, u64) {
    let workshop = Workshop::new();
    workshop.write("f.s", format!(".p2align 4\nf: .cfi_startproc\n{body}\n.cfi_endproc\n"));
    workshop.run("as f.s -o f.o; ld -shared --eh-frame-hdr f.o -o out");
    let start = workshop.symbols("out")["f"].start;
    (workshop, start)
}

/// What becomes of the middle one of three instructions, for which `directives` hold.
fn middle(directives: &str) -> Result<Rule, HoleReason> {
    let body = format!("nop; .cfi_remember_state; {directives}; nop; .cfi_restore_state; nop");
    let (workshop, start) = library(&body);
    let (table, coverage) = convert_with_coverage(&workshop.elf("out")).unwrap();
    assert_eq!([start, start + 2].map(|pc| rule_at(&table, pc)), [Some(frame(8)); 2]);
    rule_at(&table, start + 1).ok_or_else(|| {
        assert_eq!(coverage.holes[0].code, start + 1..start + 2);
        coverage.holes[0].reason
    })
}

#[test]
fn what_sframe_can_express_is_converted() {
    let register = |number| Base::Register(Register(number));
    for (directives, expected) in [
        (".cfi_def_cfa r10, 0", Rule { cfa: Value(register(10), 0), ..frame(8) }),
        (".cfi_escape 0x0f, 3, 0x76, 0x78, 0x06", Rule { cfa: Saved(RBP, -8), ..frame(8) }),
        (
            ".cfi_escape 0x0f, 3, 0x76, 0x78, 0x06, 0x10, 6, 2, 0x76, 0",
            Rule { cfa: Saved(RBP, -8), fp: Saved(RBP, 0), ..frame(8) },
        ),
        (".cfi_escape 0x10, 6, 2, 0x23, 24", Rule { fp: Saved(Base::Cfa, 24), ..frame(8) }),
        (".cfi_escape 0x16, 16, 2, 0x73, 4", Rule { ra: Value(register(3), 4), ..frame(8) }),
        (".cfi_register rip, rdi", Rule { ra: Value(register(5), 0), ..frame(8) }),
        (".cfi_register rbp, r9", Rule { fp: Value(register(9), 0), ..frame(8) }),
        (".cfi_val_offset rbp, -16", Rule { fp: Value(RSP, -8), ..frame(8) }),
        (".cfi_offset rip, -24", Rule { ra: Saved(Base::Cfa, -24), ..frame(8) }),
        (".cfi_undefined rip; .cfi_undefined rbp", Rule::OUTERMOST),
        (".cfi_val_offset rsp, 0; .cfi_undefined rbx", frame(8)),
        (".cfi_escape 0x0f, 3, 0x77, 0, 0x06; .cfi_def_cfa_register rsp", frame(8)),
        (".cfi_def_cfa_offset 0x7ffffff8", frame(0x7fff_fff8)),
    ] {
        assert_eq!(middle(directives), Ok(expected), "{directives}");
    }
}

#[test]
fn a_cfa_that_is_loaded_and_then_adjusted_is_indirect() {
    for (expression, base, index, offset, addend) in [
        ("5, 0x77, 16, 0x06, 0x23, 8", 7, None, 16, 8),
        ("7, 0x76, 0x78, 0x06, 0x0a, 0, 1, 0x1c", 6, None, -8, -256),
        ("10, 0x77, 8, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8", 7, Some(9), 8, 8),
        ("8, 0x70, 2, 0x33, 0x24, 0x77, 8, 0x22, 0x06", 7, Some(0), 24, 0),
    ] {
        let (base, index) = (Register(base), index.map(Register));
        let cfa = Recovery::Indirect(Indirect { base, index, offset, addend });
        let directives = format!(".cfi_escape 0x0f, {expression}; .cfi_offset rbp, -24");
        assert_eq!(middle(&directives), Ok(Rule { cfa, fp: Saved(Base::Cfa, -24), ..frame(8) }));
    }
}

#[test]
fn the_rest_is_a_hole_in_the_function() {
    for (directives, reason) in [
        (".cfi_escape 0x0f, 6, 0x77, 16, 0x06, 0x23, 8, 0x06", HoleReason::Cfa),
        (".cfi_escape 0x0f, 8, 0x77, 8, 0x79, 0, 0x34, 0x1e, 0x22, 0x06", HoleReason::Cfa),
        (".cfi_escape 0x0f, 7, 0x77, 8, 0x79, 0, 0x38, 0x1e, 0x22", HoleReason::Cfa),
        (".cfi_escape 0x16, 6, 5, 0x77, 16, 0x06, 0x23, 8", HoleReason::FramePointer),
        (".cfi_escape 0x16, 16, 5, 0x77, 16, 0x06, 0x23, 8", HoleReason::ReturnAddress),
        (".cfi_escape 0x0f, 5, 0x77, 0, 0x73, 0, 0x22", HoleReason::Cfa),
        (".cfi_def_cfa_offset 0x80000000", HoleReason::Cfa),
        (".cfi_register rsp, r8", HoleReason::StackPointer),
        (".cfi_offset rsp, -16", HoleReason::StackPointer),
        (".cfi_val_offset rsp, -8", HoleReason::StackPointer),
        (".cfi_undefined rbp", HoleReason::FramePointer),
        (".cfi_escape 0x10, 6, 3, 0x77, 0, 0x06", HoleReason::FramePointer),
        (".cfi_same_value rip", HoleReason::ReturnAddress),
        (".cfi_register rip, xmm0", HoleReason::ReturnAddress),
    ] {
        assert_eq!(middle(directives), Err(reason), "{directives}");
    }
}

#[test]
fn a_rule_that_depends_on_the_cfa_follows_its_offset() {
    let (workshop, start) = library(".cfi_val_offset rbp, -8; nop; .cfi_def_cfa_offset 32; nop");
    let (table, ..) = checked_table(&workshop.elf("out"));
    assert_eq!(rule_at(&table, start + 1).unwrap().fp, Value(RSP, 24));
}

#[test]
fn a_table_that_would_be_too_large_gets_short_rows() {
    let changes = [8, 112, -248, -8, 136, 8, -8, 4, -4, 16, -16];
    let mut body = String::from(".cfi_def_cfa_offset 4096; .cfi_offset rbp, -16\n");
    for change in changes.into_iter().chain([8, -8].repeat(200)) {
        body += &format!(".skip 20; .cfi_adjust_cfa_offset {change}\n");
    }
    let elf = library(&format!("{body} nop")).0.elf("out");
    let (extended, ..) = checked_table(&elf);
    let (standard, coverage) = convert_as(&elf, Dialect::Standard).unwrap();
    assert_eq!(Section::parse(&standard.bytes).unwrap().validate(), Ok(()));
    assert_eq!(coverage.holes, []);
    let limit = elf.eh_frame().unwrap().unwrap().bytes.len() * 5 / 4;
    assert!(extended.bytes.len() < limit && limit < standard.bytes.len());
}

/// The first FDE of a CIE, and what follows an unusual instruction, are read in another way.
#[test]
fn usual_and_unusual_instructions_mix() {
    let body =
        "nop; .cfi_def_cfa_offset 127; .skip 64; .cfi_def_cfa_offset 128; .cfi_offset rbp, -1024
        .skip 256; .cfi_remember_state; .cfi_def_cfa rbp, 16383; nop; .cfi_restore rbp
        .cfi_def_cfa_register rsp; nop; .cfi_restore_state; nop; .cfi_adjust_cfa_offset 8; nop";
    let mut functions = vec![body.to_owned()];
    for unusual in ["", ".cfi_def_cfa_offset 16384", ".skip 65536", ".cfi_register rbp, r9"] {
        functions.push(format!("{body}; {unusual}; {body}"));
    }
    let (workshop, _) = library(&functions.join("; .cfi_endproc; .cfi_startproc; "));
    assert_eq!(checked_table(&workshop.elf("out")).1.holes, []);
}

#[test]
fn a_signal_cie_marks_its_functions() {
    let (workshop, start) = library(".cfi_signal_frame; nop");
    let (table, ..) = checked_table(&workshop.elf("out"));
    assert_eq!(rule_at(&table, start), Some(Rule { signal: true, ..frame(8) }));
}

#[test]
fn the_plt_expression_repeats_from_any_alignment() {
    for (lead, push_end) in [(16, 11), (16, 9), (5, 11), (13, 10)] {
        let (workshop, start) = library(&format!(
            ".skip {lead}; .cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x30 + {push_end}, \
             0x2a, 0x33, 0x24, 0x22; .skip 1600"
        ));
        let (table, ..) = checked_table(&workshop.elf("out"));
        let entry = start + 160 + push_end;
        assert_eq!(
            [entry - 1, entry].map(|pc| rule_at(&table, pc)),
            [8, 16].map(|size| Some(frame(size)))
        );
        assert!(Section::parse(&table.bytes).unwrap().header().row_count <= 4);
    }
}

#[test]
fn a_bad_instruction_loses_only_the_rest_of_its_function() {
    let (workshop, start) =
        library("nop; .cfi_escape 0x0b; nop; nop; .cfi_endproc; .cfi_startproc; nop");
    let (table, coverage) = convert_with_coverage(&workshop.elf("out")).unwrap();
    let rules = [0, 1, 2, 3].map(|offset| rule_at(&table, start + offset));
    assert_eq!(rules, [Some(frame(8)), None, None, Some(frame(8))]);
    assert_eq!(
        coverage.holes,
        [Hole { code: start + 1..start + 3, reason: HoleReason::Malformed }]
    );
}

#[test]
fn overlapping_and_empty_fdes_do_not_shadow_others() {
    let mut source = String::from(
        "f: .skip 64\n.section .debug_frame\n.long 12, -1; .byte 1, 0, 1, 0x78, 16, 0x90, 1, 0\n",
    );
    for (start, size, cfa) in
        [(8, 8, 16), (0, 40, 24), (8, 0, 32), (20, 0, 32), (36, 12, 40), (0, 2, 48)]
    {
        source += &format!(".long 24, 0; .quad f + {start}, {size}; .byte 0x0c, 7, {cfa}, 0\n");
    }
    let workshop = Workshop::new();
    workshop.write("f.s", source);
    workshop.run("as f.s -o f.o; ld -shared f.o -o out");
    let start = workshop.symbols("out")["f"].start;
    let (table, _) = convert_with_coverage(&workshop.elf("out")).unwrap();
    for (offsets, size) in [(0..2, 48), (2..8, 24), (8..16, 16), (16..36, 24), (36..48, 40)] {
        for offset in offsets {
            assert_eq!(rule_at(&table, start + offset), Some(frame(size)), "at {offset}");
        }
    }
    assert_eq!(rule_at(&table, start + 48), None);
}

#[test]
fn three_million_rows_make_a_small_table() {
    const PAIRS: usize = 1_500_000;
    let (workshop, start) = library(&format!(".skip {}", 2 * PAIRS));
    // An assembler would take long over so many directives.
    let mut fde =
        [&0u32.to_le_bytes()[..], &start.to_le_bytes(), &(2 * PAIRS).to_le_bytes()].concat();
    fde.extend([0x0e, 8, 0x41, 0x0e, 16, 0x41].repeat(PAIRS));
    let cie = [14, 0, 0, 0, 255, 255, 255, 255, 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1];
    workshop.write("rows", [&cie[..], &(fde.len() as u32).to_le_bytes(), &fde].concat());
    workshop.run("objcopy -R .eh_frame -R .eh_frame_hdr --add-section .debug_frame=rows out");
    let (table, _) = convert_with_coverage(&workshop.elf("out")).unwrap();
    assert_eq!(Section::parse(&table.bytes).unwrap().header().row_count, 3_000_000);
    assert!(table.bytes.len() * 4 <= fde.len() * 5);
    for offset in (0..2 * PAIRS as u64).step_by(997) {
        assert_eq!(rule_at(&table, start + offset), Some(frame(8 + 8 * (offset % 2) as i32)));
    }
}

#[test]
fn cfi_that_is_known_to_mislead_is_left_to_the_hand_off() {
    // gcc's epilogue of a realigned frame, and a function that installs an exception's handler.
    for directives in [".cfi_escape 0x10, 6, 2, 0x76, 0", ".cfi_offset rax, -16"] {
        assert_eq!(middle(directives), Err(HoleReason::Misleading), "{directives}");
    }
    let (workshop, start) = library("swapcontext: nop; .type swapcontext, @function");
    let (table, _) = convert_with_coverage(&workshop.elf("out")).unwrap();
    assert_eq!(rule_at(&table, start), None);
}

#[test]
fn swapcontext_is_found_wherever_its_name_lies() {
    // The names are searched 65,536 bytes at a time.
    for size in (65_510..65_536).step_by(5) {
        let padding = "x".repeat(size);
        let (workshop, start) = library(&format!("{padding}: swapcontext: nop"));
        let (table, _) = convert_with_coverage(&workshop.elf("out")).unwrap();
        assert_eq!(rule_at(&table, start), None, "after {size} bytes");
    }
}

#[test]
fn an_arm64_return_address_above_the_cfa_is_left_to_the_hand_off() {
    let workshop = Workshop::new();
    let body = ".cfi_offset x30, 8; nop; .cfi_def_cfa_offset 16; .cfi_offset x30, -8; nop";
    workshop.write("f.s", format!("f: .cfi_startproc; {body}; .cfi_endproc\n"));
    workshop.run("aarch64-linux-gnu-gcc -shared -nostdlib f.s -o out");
    let (table, coverage) = convert_with_coverage(&workshop.elf("out")).unwrap();
    let [hole] = &coverage.holes[..] else { panic!("{:?}", coverage.holes) };
    assert_eq!((hole.code.end - hole.code.start, hole.reason), (4, HoleReason::Misleading));
    assert_eq!(rule_at(&table, hole.code.end).unwrap().ra, Saved(Base::Cfa, -8));
}

#[test]
fn so_is_the_landing_pad_before_it_and_a_cfa_in_the_argument() {
    for directive in [".cfi_offset x30, 8", ".cfi_def_cfa x0, 16"] {
        let workshop = Workshop::new();
        workshop
            .write("f.s", format!("f: .cfi_startproc; bti c; {directive}; nop; .cfi_endproc\n"));
        workshop.run("aarch64-linux-gnu-gcc -shared -nostdlib f.s -o out");
        let start = workshop.symbols("out")["f"].start;
        let (_, coverage) = convert_with_coverage(&workshop.elf("out")).unwrap();
        assert_eq!(
            coverage.holes,
            [Hole { code: start..start + 8, reason: HoleReason::Misleading }]
        );
    }
}
