// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The classes of x86, against the coarser ones of Intel's libipt.

use std::collections::BTreeSet;

use runwind_instructions::{decode, Class, Mode};

use crate::listing::{rare_x86, shell, x86_libc, TESTS};

fn in_libipt(class: Class) -> &'static str {
    match class {
        Class::Other | Class::Cr3Write => "other",
        Class::Call => "call",
        Class::Jump => "jump",
        Class::Return => "return",
        Class::ConditionalJump => "conditional",
        Class::FarCall | Class::SystemCall | Class::Interrupt | Class::VmCall => "far-call",
        Class::FarReturn | Class::SystemReturn | Class::InterruptReturn | Class::VmEntry => {
            "far-return"
        }
        Class::FarJump => "far-jump",
    }
}

#[test]
fn each_distinct_instruction_of_libc_and_each_rare_one() {
    for (mode, bits) in [(Mode::X86_16, 16), (Mode::X86_32, 32), (Mode::X86_64, 64)] {
        let libc = if bits == 16 { Vec::new() } else { x86_libc(mode).0 };
        let all: BTreeSet<_> =
            rare_x86(mode).0.into_iter().chain(libc).map(|line| line.bytes).collect();
        let hexadecimal = |bytes: &Vec<u8>| {
            bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>() + "\n"
        };
        let input = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&input, all.iter().map(hexadecimal).collect::<String>()).unwrap();
        let theirs = shell(&format!(
            "gcc {TESTS}/libipt.c -lipt; ./a.out {bits} <{}",
            input.path().display()
        ));
        assert_eq!(theirs.lines().count(), all.len());

        let differing = all.iter().zip(theirs.lines()).filter_map(|(bytes, theirs)| {
            let ours = decode(mode, bytes, 0x1000)
                .map(|ours| format!("{} {}", in_libipt(ours.class), ours.length));
            (ours.as_deref() != Ok(theirs)).then(|| format!("{bytes:02x?}: {ours:?}, not {theirs}"))
        });
        assert_eq!(differing.take(20).collect::<Vec<_>>(), [""; 0], "{mode:?}");
        println!("{mode:?}: {} distinct instructions", all.len());
    }
}
