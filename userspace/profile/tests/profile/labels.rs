// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Symbols without a size, in stripped code that has no unwind data to bound them.

use runwind_profile::text;

use crate::program::{hex, Root};

/// `exported` is all of its function, and `other` is a function whose symbol is stripped.
const SHAPES: [&str; 6] = [
    "RETURN",
    "WORK; IF 1f; RETURN; 1: WORK; RETURN",
    "JUMP 2f; .p2align 4; 1: WORK; 2: IF 1b; RETURN",
    "WORK; JUMP other",
    "IF 1f; CALL other; 1: WORK; INDIRECT",
    "WORK; CALL stop",
];

/// The prefix of its tools, and its words for WORK, IF, JUMP, CALL, RETURN and INDIRECT.
const MACHINES: [(&str, [&str; 6]); 3] = [
    ("", ["inc %eax", "jne", "jmp", "call", "ret", "jmp *%rax"]),
    ("aarch64-linux-gnu-", ["add x0, x0, 1", "b.ne", "b", "bl", "ret", "br x1"]),
    ("s390x-linux-gnu-", ["ahi %r2, 1", "jne", "j", "brasl %r14,", "br %r14", "br %r1"]),
];

/// The names at the first and last byte of `exported`, and at the first and last of `other`.
fn names(shape: &str, (prefix, words): (&str, [&str; 6]), strip: bool) -> Vec<String> {
    let mut source = format!(
        "stop: JUMP stop; .p2align 5; .globl exported; .type exported, %function
        exported: {shape}; .Lend: .p2align 5; other: WORK; WORK; RETURN; .Llast:
        .data; .quad .Lend - exported, other - exported, .Llast - exported"
    );
    for (name, word) in ["WORK", "IF", "JUMP", "CALL", "RETURN", "INDIRECT"].iter().zip(words) {
        source = source.replace(name, word);
    }
    let root = Root::with(&[("a.s", &format!("{source}\n"))]);
    let start =
        root.run(&format!("{prefix}gcc -shared -nostdlib a.s -o prog; nm prog | grep exported"));
    let (start, elf) = (hex(&start[..16]), root.elf("prog"));
    let data = elf.section(".data").unwrap().unwrap().bytes;
    let number = if elf.is_little_endian() { u64::from_le_bytes } else { u64::from_be_bytes };
    let [end, other, last] =
        [0, 8, 16].map(|at| start + number(data[at..at + 8].try_into().unwrap()));
    if strip {
        root.run(&format!("{prefix}strip prog"));
    }
    let (symbolizer, samples) = root.sample("prog", &[start, end - 1, other, last - 1]);
    let tables = symbolizer.tables();
    let name = |sample| text::frame_name(tables, tables.frames_of(sample).next().unwrap());
    samples.iter().map(name).map(|name| name.split('+').next().unwrap().to_owned()).collect()
}

#[test]
fn a_label_reaches_as_far_as_its_instructions_lead() {
    for machine in MACHINES {
        for shape in SHAPES {
            let found = names(shape, machine, true);
            assert_eq!(found, ["exported", "exported", "[prog", "[prog"], "{}{shape}", machine.0);
        }
    }
}

#[test]
fn the_cases_of_a_jump_table_keep_their_name_where_no_symbol_was_stripped() {
    for machine in MACHINES {
        let found = names("INDIRECT; WORK; RETURN", machine, false);
        assert_eq!(found, ["exported", "exported", "other", "other"], "{}", machine.0);
    }
}
