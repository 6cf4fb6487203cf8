// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A probe on a conditional exit fires when the CPU takes it, and only then.
//!
//! Each function is `compare; branch to yes; return 0`. A program runs them, natively or emulated,
//! and prints what they returned and the flags that the comparison left.

use runwind_core::fetch::{run, Machine, Space, VALUE_BYTES};
use runwind_probe::SiteKind;

use crate::debugger::Keys;
use crate::support::build;

struct AtBranch {
    /// The numbers of the first two arguments' registers, with their values.
    arguments: [(u64, u64); 2],
    flags: u64,
}

impl Machine for AtBranch {
    fn register(&self, number: u64) -> Option<u64> {
        self.arguments.iter().find(|(register, _)| *register == number).map(|&(_, value)| value)
    }

    fn address(&self) -> u64 {
        0
    }

    fn flags(&self) -> u64 {
        self.flags
    }

    fn read(&self, _: Space, _: u64, _: &mut [u8]) -> bool {
        false
    }
}

/// `end` is the functions `no`, `yes` and `flags`. Each of `branches` gets its target appended.
fn check(cpu: &str, registers: [u64; 2], branches: &[String], jump: &str, end: &str) {
    let (mut assembly, mut table) = (String::new(), String::new());
    for (index, branch) in branches.iter().enumerate() {
        assembly += &format!(".globl f{index}; .type f{index}, %function; f{index}: {branch} yes; {jump} no; .size f{index}, . - f{index}\n");
        table += &format!("{{ long f{index}(long, long); printf(\"{index} %lx %lx %lx %ld\\n\", a, b, flags(a, b), f{index}(a, b)); }}\n");
    }
    let main = format!(
        "#include <stdio.h>
         long flags(long, long), all[] = {{ 0, 1, 3, 4, -1, -3, 200, 1L << 31, 1L << 32, 1L << 40, 1UL << 63, (1UL << 63) - 1 }};
         int main(void) {{ for (int i = 0; i < 144; i++) {{ long a = all[i / 12], b = all[i % 12]; {table} }} }}"
    );
    let (program, output) = build(&format!(
        "cat >main.c <<'END'\n{main}\nEND\ncat >code.s <<'END'\n{assembly}.globl flags\n{end}\nEND\n\
         {cpu}-linux-gnu-gcc -static -z noexecstack main.c code.s -o out; qemu-{cpu} ./out"
    ));
    let plans: Vec<_> = (0..branches.len())
        .map(|index| program.plan(&format!("./out:f{index}:return").parse().unwrap()).unwrap())
        .collect();
    assert_eq!(output.lines().count(), 144 * branches.len());
    for line in output.lines() {
        let fields: Vec<_> = line.split(' ').collect();
        let [a, b, flags, is_taken] =
            [1, 2, 3, 4].map(|at| u64::from_str_radix(fields[at], 16).unwrap());
        let index: usize = fields[0].parse().unwrap();
        let [branch, _] = &plans[index].probes[..] else {
            panic!("{}: {:?}", branches[index], plans[index])
        };
        let machine = AtBranch { arguments: [(registers[0], a), (registers[1], b)], flags };
        let fires = run(&branch.steps, &machine, &Keys::default(), &mut [0; VALUE_BYTES]).is_some();
        assert_eq!(
            (branch.kind, fires),
            (SiteKind::TailCall, is_taken == 1),
            "{}: {line}",
            branches[index]
        );
    }
}

fn each(form: &str, parts: &str) -> Vec<String> {
    parts.split(' ').map(|part| form.replace('_', part)).collect()
}

#[test]
fn x86_64() {
    let mut branches = each("cmp %rsi, %rdi; j_", "o no b ae e ne be a s ns p np l ge le g");
    // These reach only so far.
    branches.extend(each("mov %rdi, %rcx; _", "jrcxz jecxz loop"));
    let end = "yes: mov $1, %eax; ret\nno: xor %eax, %eax; ret\nflags: cmp %rsi, %rdi; pushf; pop %rax; ret";
    check("x86_64", [2, 4], &branches, "jmp", end);
}

#[test]
fn arm64() {
    let mut branches = each("cmp x0, x1; b._", "eq ne cs cc mi pl vs vc hi ls ge lt gt le");
    branches.extend(
        ["cbz x0,", "cbnz x1,", "cbz w0,", "cbnz w0,", "tbz x0, 40,", "tbnz w1, 2,"]
            .map(String::from),
    );
    let end = "yes: mov x0, 1; ret\nno: mov x0, 0; ret\nflags: cmp x0, x1; mrs x0, nzcv; ret";
    check("aarch64", [0, 1], &branches, "b", end);
}

#[test]
fn s390x() {
    let mut branches = each("agr %r2, %r3; brc _,", "1 2 3 4 5 6 7 8 9 10 11 12 13 14");
    for mask in [2, 4, 6, 8, 10, 12] {
        branches.extend(each(&format!("_ %r2, %r3, {mask},"), "crj cgrj clrj clgrj"));
        branches.extend(each(&format!("_ %r2, -3, {mask},"), "cij cgij"));
        branches.extend(each(&format!("_ %r2, 200, {mask},"), "clij clgij"));
    }
    branches.extend(each("_ %r2,", "brct brctg"));
    let end = "yes: lghi %r2, 1; br %r14\nno: lghi %r2, 0; br %r14\n\
               flags: agr %r2, %r3; epsw %r2, %r3; sllg %r2, %r2, 32; br %r14";
    check("s390x", [2, 3], &branches, "j", end);
}
