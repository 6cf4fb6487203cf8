// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rules that are derived from arm64 instructions, judged by the CFI that compilers write.

use runwind_core::rule::{Base, Recovery, Register, Rule};
use runwind_elf::{convert, TableCache};

use crate::support::{convert_with_coverage, open, rule_at, Workshop};

const SP: Base = Base::Register(Register(31));
const FP: Base = Base::Register(Register(29));

/// Whether a derived rule leads to the same caller as the one that CFI states.
fn agree(derived: Rule, stated: Rule) -> bool {
    // Compilers point FP at its own slot, and either register may then give the CFA.
    let same_cfa = match (derived.cfa, stated.cfa, derived.fp) {
        (Recovery::Value(SP, _), Recovery::Value(FP, offset), Recovery::Saved(_, slot)) => {
            offset == -slot
        }
        _ => derived.cfa == stated.cfa,
    };
    // CFI may mention a store late, and a load early. Meanwhile the register has the value too.
    let same = |derived, stated| derived == stated || stated == Recovery::Retained;
    same_cfa
        && same(derived.ra, stated.ra)
        && same(derived.fp, stated.fp)
        && derived.ra_signed == stated.ra_signed
}

/// The instructions of `path` that get a rule with its CFI hidden, with that rule and the CFI's.
fn rules_with_and_without_cfi(path: &str) -> Vec<(u64, Rule, Rule)> {
    let workshop = Workshop::after(&format!(
        "aarch64-linux-gnu-objcopy --rename-section .eh_frame=.hidden {path} bare"
    ));
    let elf = open(path);
    let (stated, derived) = (convert(&elf).unwrap(), convert(&workshop.elf("bare")).unwrap());
    let described = elf.function_ranges().unwrap().into_iter().flat_map(|code| code.step_by(4));
    described.filter_map(|pc| Some((pc, rule_at(&derived, pc)?, rule_at(&stated, pc)?))).collect()
}

#[test]
fn derived_rules_agree_with_the_cfi_of_whole_libraries() {
    for name in ["libc.so.6", "libm.so.6", "libstdc++.so.6"] {
        let both = rules_with_and_without_cfi(&format!("/usr/aarch64-linux-gnu/lib/{name}"));
        assert!(both.len() > 10_000, "{name} has {} rules", both.len());
        for (pc, derived, stated) in both {
            assert!(agree(derived, stated), "{name} at {pc:#x}: {derived:?}, not {stated:?}");
        }
    }
}

/// A library of the assembly `code`, with padding before it.
fn assemble(code: &str) -> Workshop {
    let workshop = Workshop::new();
    workshop
        .write("code.s", format!(".arch armv8.3-a\n.fill 8, 4, 0\n{}\n", code.replace("; ", "\n")));
    workshop.run("aarch64-linux-gnu-gcc -shared -nostdlib -Wl,--build-id=0x01 code.s -o out");
    workshop
}

/// The rule at each of the `labels` in `code`.
fn rules<const N: usize>(code: &str, labels: [&str; N]) -> [Option<Rule>; N] {
    let workshop = assemble(code);
    let (symbols, table) = (workshop.symbols("out"), convert(&workshop.elf("out")).unwrap());
    labels.map(|label| rule_at(&table, symbols[label].start))
}

fn frameless() -> Rule {
    let (ra, fp) = (Recovery::Retained, Recovery::Retained);
    Rule { cfa: Recovery::Value(SP, 0), ra, fp, ..Rule::OUTERMOST }
}

fn framed(base: Base, size: i32) -> Rule {
    let (ra, fp) = (Recovery::Saved(Base::Cfa, 8 - size), Recovery::Saved(Base::Cfa, -size));
    Rule { cfa: Recovery::Value(base, size), ra, fp, ..Rule::OUTERMOST }
}

#[test]
fn a_frame_of_any_size_is_found_by_fp_and_a_signature_is_noted() {
    let code = "a: paciasp; b: stp x29, x30, [sp, -64]!; c: mov x29, sp; sub x9, sp, x5; mov sp, x9
        d: mov x30, x1; subs x2, x2, 1; b.ne d; ldr x30, [x29, 8]; mov sp, x29
        e: ldr x29, [sp], 64; f: autiasp; g: ret";
    let signed = |rule| Rule { ra_signed: true, ..rule };
    let (bare, by_sp, by_fp) = (frameless(), signed(framed(SP, 64)), signed(framed(FP, 64)));
    assert_eq!(
        rules(code, ["a", "b", "c", "d", "e", "f", "g"]),
        [bare, signed(bare), by_sp, by_fp, by_sp, signed(bare), bare].map(Some)
    );
}

#[test]
fn a_leaf_may_keep_its_sp_in_a_scratch_register() {
    let code = "stp x29, x30, [sp, -80]!; mov x16, sp; sub x7, sp, 16; umov x7, v0.d[0]; mov sp, x7
        a: nop; mov sp, x16; ldr x29, [sp], 80; ret";
    assert_eq!(rules(code, ["a"]), [Some(framed(Base::Register(Register(16)), 80))]);
}

#[test]
fn a_start_that_does_not_prove_itself_gets_no_rule() {
    for code in [
        // The middle of a function.
        "a: nop; ldp x29, x30, [sp], 16; ret",
        // Paths that disagree, and a loop that moves SP.
        "a: cbz x0, 1f; sub sp, sp, 16; 1: nop; ret",
        "a: sub sp, sp, 16; cbnz x0, a; add sp, sp, 16; ret",
        // A switch of contexts, and a lost FP.
        "a: ldr x30, [x0]; ret",
        "a: mov x29, x0; ret",
        // An overwritten slot.
        "a: str x30, [sp, -16]!; str w0, [sp, 4]; ldr x30, [sp], 16; ret",
        // A switch in a frame, and a jump that may be one.
        "a: sub sp, sp, 16; cbz x0, 1f; br x1; 1: add sp, sp, 16; ret",
        "a: nop; br x1",
        // A clone, and a system call that may be one.
        "a: mov x8, 220; svc 0; ret",
        "a: mov x8, x7; svc 0; ret",
    ] {
        assert_eq!(rules(code, ["a"]), [None], "{code}");
    }
    assert_eq!(rules("a: mov x8, 113; svc 0; ret", ["a"]), [Some(frameless())]);
}

#[test]
fn what_follows_a_call_that_never_returns_does_not_get_its_callers_frame() {
    let code = "stp x29, x30, [sp, -16]!; a: cbz x0, 1f; ldp x29, x30, [sp], 16; ret
        1: bl abort; b: wfe; b b";
    assert_eq!(rules(code, ["a", "b"]), [Some(framed(SP, 16)), None]);
}

#[test]
fn the_plt_has_rules_but_for_its_header() {
    let workshop = assemble("b puts");
    let elf = workshop.elf("out");
    let (table, coverage) = convert_with_coverage(&elf).unwrap();
    let plt = elf.section(".plt").unwrap().unwrap().address;
    assert!((0..20).all(|offset| rule_at(&table, plt + offset).is_none()));
    assert!((32..48).all(|offset| rule_at(&table, plt + offset) == Some(frameless())));
    assert!(coverage.derived_bytes >= 16 && coverage.described_bytes == 0);
}

#[test]
fn other_instructions_get_another_entry_in_the_cache() {
    let home = Workshop::new();
    let cache = TableCache::at(home.path("cache"));
    let tables = ["nop; ret", "mov x29, x0; ret"].map(|code| {
        let workshop = assemble(code);
        workshop.run("aarch64-linux-gnu-objcopy -R .note.gnu.build-id out");
        cache.table(&workshop.elf("out"), &mut |_, _| {}).unwrap()
    });
    assert!(tables[0] != tables[1]);
}
