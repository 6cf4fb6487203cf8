// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The length, class, condition and target of each instruction of a C library, against objdump.

use std::collections::BTreeMap;

use runwind_instructions::Class::{self, *};
use runwind_instructions::{Image, Mode};

use crate::listing::{listing, rare_x86, x86_libc, Line, TESTS};

/// The class and whether it is conditional, from objdump's text alone.
type Reading = fn(&Line, previous: &Line) -> (Class, bool);

fn jump(is_conditional: bool) -> (Class, bool) {
    (if is_conditional { ConditionalJump } else { Jump }, is_conditional)
}

/// Returns how many instructions of each class there were.
fn compare(
    (lines, image): (Vec<Line>, Image),
    least: usize,
    read: Reading,
) -> BTreeMap<String, usize> {
    let (mut counts, mut wrong, mut run, mut next) = (BTreeMap::new(), Vec::new(), None, None);
    for (index, line) in lines.iter().enumerate() {
        if next != Some((line.address, line.mode)) {
            run = Some(image.instructions(line.mode, line.address));
        }
        let decoded = run.as_mut().unwrap().next().unwrap().ok();
        next = decoded.as_ref().map(|ours| (ours.end(), line.mode));
        let (class, is_conditional) = read(line, &lines[index.saturating_sub(1)]);
        let target = line.target().filter(|_| matches!(class, Call | Jump | ConditionalJump));
        let expected = (line.bytes.len(), class, is_conditional, target);
        let ours = decoded.as_ref().map(|ours| {
            let is_near = !matches!(ours.class, FarCall | FarJump);
            let is_conditional = ours.condition.is_some() && ours.target.is_some();
            (
                ours.length.into(),
                ours.class,
                is_conditional,
                ours.direct_target().filter(|_| is_near),
            )
        });
        // objdump shows a wait and the x87 instruction after it as one.
        let is_joined = line.bytes[0] == 0x9b && line.mnemonic.starts_with('f');
        if ours != Some(expected) && !is_joined {
            wrong.push(format!("{line:x?}: {ours:x?}, not {expected:x?}"));
        }
        *counts.entry(format!("{class:?}")).or_default() += 1;
    }
    println!("{} instructions: {counts:?}", lines.len());
    assert!(
        wrong.is_empty(),
        "{} differ:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(30)].join("\n")
    );
    assert!(lines.len() >= least, "only {} instructions", lines.len());
    counts
}

fn x86(line: &Line, _: &Line) -> (Class, bool) {
    let is = |stem: &str| {
        line.mnemonic.strip_prefix(stem).is_some_and(|suffix| ["", "w", "l", "q"].contains(&suffix))
    };
    let stems = [
        ("call", Call),
        ("jmp", Jump),
        ("ret", Return),
        ("lcall", FarCall),
        ("ljmp", FarJump),
        ("lret", FarReturn),
        ("iret", InterruptReturn),
        ("sysret", SystemReturn),
        ("sysexit", SystemReturn),
    ];
    let class = stems.iter().find(|entry| is(entry.0)).map(|entry| entry.1).unwrap_or(
        match line.mnemonic.as_str() {
            "syscall" | "sysenter" => SystemCall,
            "int" | "int1" | "int3" | "into" | "icebp" => Interrupt,
            "vmlaunch" | "vmresume" => VmEntry,
            "vmcall" => VmCall,
            "mov" if line.operands.ends_with(",%cr3") => Cr3Write,
            name if name.starts_with('j') || name.starts_with("loop") => ConditionalJump,
            _ => Other,
        },
    );
    (class, class == ConditionalJump)
}

fn arm64(line: &Line, _: &Line) -> (Class, bool) {
    let class = match line.mnemonic.as_str() {
        "bl" | "blr" | "blraa" | "blraaz" | "blrab" | "blrabz" => Call,
        "b" | "br" | "braa" | "braaz" | "brab" | "brabz" => Jump,
        "ret" | "retaa" | "retab" => Return,
        "cbz" | "cbnz" | "tbz" | "tbnz" => ConditionalJump,
        "svc" => SystemCall,
        "brk" => Interrupt,
        "eret" | "eretaa" => InterruptReturn,
        "hvc" | "smc" => VmCall,
        "msr" if line.operands.starts_with("ttbr") => Cr3Write,
        name if name.starts_with("b.") || name.starts_with("bc.") => ConditionalJump,
        _ => Other,
    };
    (class, class == ConditionalJump)
}

fn s390x(line: &Line, _: &Line) -> (Class, bool) {
    const CONDITIONS: [&str; 15] =
        ["", "o", "h", "nle", "l", "nhe", "lh", "ne", "e", "nlh", "he", "nl", "le", "nh", "no"];
    let name = line.mnemonic.as_str();
    // Whether it is conditional, if it is `prefix`, a condition and `suffix`.
    let form = |prefix: &str, suffix: &str| {
        let condition = name.strip_prefix(prefix)?.strip_suffix(suffix)?;
        CONDITIONS.contains(&condition).then_some(!condition.is_empty())
    };
    let compares = ["cr", "cgr", "clr", "clgr", "ci", "cgi", "cli", "clgi"];
    let is_comparing = compares
        .iter()
        .any(|stem| ["j", "b"].iter().any(|letter| form(&format!("{stem}{letter}"), "").is_some()));
    let is_counting = ["brct", "brx", "bct", "bx"].iter().any(|stem| name.starts_with(stem));
    let masked = [("j", ""), ("jg", ""), ("b", "r"), ("b", ""), ("bi", "")]
        .iter()
        .find_map(|entry| form(entry.0, entry.1));
    let goes_nowhere = line.operands.ends_with("%r0") || line.target() == Some(line.address + 2);
    let class = match (name, masked.or((is_comparing || is_counting).then_some(true))) {
        ("svc", _) => SystemCall,
        ("lpswe", _) => InterruptReturn,
        ("sie", _) => VmEntry,
        ("diag", _) => VmCall,
        ("lctlg", _) if line.operands.starts_with("%c1,") => Cr3Write,
        _ if goes_nowhere => Other,
        ("brasl" | "bras" | "basr" | "bas" | "balr" | "bassm", _) => Call,
        ("bsm", _) => Jump,
        (_, Some(is_conditional))
            if matches!(line.operands.rsplit(',').next(), Some("%r14" | "0(%r14)")) =>
        {
            return (Return, is_conditional);
        }
        (_, Some(is_conditional)) => return jump(is_conditional),
        _ => Other,
    };
    (class, false)
}

fn arm(line: &Line, previous: &Line) -> (Class, bool) {
    const CONDITIONS: [&str; 15] =
        ["", "eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];
    let name = line.mnemonic.split('.').next().unwrap();
    let stems =
        ["b", "bl", "blx", "bx", "cbz", "cbnz", "tbb", "tbh", "pop", "ldm", "ldmia", "ldmdb"];
    let stems = stems.into_iter().chain(["ldr", "mov", "add", "sub", "svc", "bkpt"]);
    let mut split = stems.filter_map(|stem| {
        Some((stem, name.strip_prefix(stem).filter(|suffix| CONDITIONS.contains(suffix))?))
    });
    let Some((stem, condition)) = split.next() else { return (Other, false) };
    let (operands, sets_pc) = (line.operands.as_str(), line.operands.starts_with("pc,"));
    let class = match stem {
        "svc" => return (SystemCall, false),
        "bkpt" => return (Interrupt, false),
        "cbz" | "cbnz" => return jump(true),
        "bl" | "blx" => Call,
        "bx" if operands == "lr" => Return,
        "b" | "bx" | "tbb" | "tbh" => Jump,
        "pop" | "ldm" | "ldmia" | "ldmdb" if operands.contains("pc}") => Return,
        "ldr" if operands.starts_with("pc, [sp") => Return,
        "mov" if operands == "pc, lr" => Return,
        _ if sets_pc => Jump,
        _ => return (Other, false),
    };
    match class {
        _ if previous.mnemonic.starts_with("mov") && previous.operands == "lr, pc" => {
            (Call, !condition.is_empty())
        }
        Jump => jump(!condition.is_empty()),
        _ => (class, !condition.is_empty()),
    }
}

#[test]
fn x86_64_libc() {
    compare(x86_libc(Mode::X86_64), 300_000, x86);
}

#[test]
fn i386_libc() {
    compare(x86_libc(Mode::X86_32), 300_000, x86);
}

#[test]
fn every_class_of_x86_in_each_mode() {
    for mode in [Mode::X86_16, Mode::X86_32, Mode::X86_64] {
        assert_eq!(compare(rare_x86(mode), 250, x86).len(), 15, "{mode:?}");
    }
}

/// There is no C library for it, so this is what the compiler makes of the oracle's programs.
#[test]
fn compiled_x86_16() {
    let script = format!("gcc -m16 -O2 -fno-pic -fno-reorder-functions -c {TESTS}/../../../dev/oracle/programs/calls.c -I{TESTS}/../../../dev/oracle/programs/x86_64 -o out; objdump -dw -M i8086 out");
    compare(listing(Mode::X86_16, &script), 100, x86);
}

#[test]
fn arm64_libc() {
    compare(
        listing(Mode::Arm64, "aarch64-linux-gnu-objdump -d /usr/aarch64-linux-gnu/lib/libc.so.6"),
        200_000,
        arm64,
    );
    let rare = "x: retaa; retab; ret x1; braa x1, x2; brabz x3; blraa x1, sp; bc.eq x; eret; hvc 0; smc 0; \
                msr ttbr0_el1, x0; msr ttbr1_el1, x1; msr tcr_el1, x1";
    let script = format!("echo '{rare}' | aarch64-linux-gnu-as -march=armv8.8-a -o out; aarch64-linux-gnu-objdump -d out");
    compare(listing(Mode::Arm64, &script), 13, arm64);
}

#[test]
fn s390x_libc() {
    compare(
        listing(Mode::S390x, "s390x-linux-gnu-objdump -d /usr/s390x-linux-gnu/lib/libc.so.6"),
        200_000,
        s390x,
    );
    let rare = "x: cgibe %r2,0,0(%r14); crbl %r1,%r2,8(%r3); bie 8(%r1); bctr %r1,%r2; brxh %r1,%r2,x; \
                lpswe 0(%r1); sie 0(%r1); diag %r1,%r2,0; lctlg %c1,%c1,0(%r1); lctlg %c0,%c0,0(%r1)";
    let script = format!(
        "echo '{rare}' | s390x-linux-gnu-as -march=z14 -o out; s390x-linux-gnu-objdump -d out"
    );
    compare(listing(Mode::S390x, &script), 10, s390x);
}

/// The shared library has lost the marks that tell ARM, Thumb and data apart, so the static one is linked.
#[test]
fn thumb_libc() {
    let link = "echo 'int main;' | arm-linux-gnueabihf-gcc -xc - -static -o out -Wl,--whole-archive -lc -Wl,--no-whole-archive \
                -Wl,-z,muldefs,--unresolved-symbols=ignore-all";
    compare(
        listing(Mode::Arm, &format!("{link}; arm-linux-gnueabihf-objdump -d out")),
        200_000,
        arm,
    );
}

/// Little of the C library is in ARM mode.
#[test]
fn compiled_arm() {
    let sources = format!("{TESTS}/../../../dev/guest-tests/programs");
    for flags in ["-O0", "-O2", "-Os -march=armv4t -mfpu=vfp"] {
        let script = format!(
            "arm-linux-gnueabihf-gcc -marm {flags} -D_GNU_SOURCE -I{sources} -c {sources}/probes/flow.c; \
             arm-linux-gnueabihf-ld --unresolved-symbols=ignore-all flow.o -o out; arm-linux-gnueabihf-objdump -d out"
        );
        compare(listing(Mode::Arm, &script), 150, arm);
    }
}
