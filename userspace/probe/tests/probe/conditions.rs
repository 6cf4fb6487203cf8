// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A condition holds where the same one does in C.

use runwind_probe::Spec;

use crate::debugger::{Built, CPUS};

#[test]
fn numbers_compare_as_the_program_compares_them() {
    for cpu in CPUS {
        let script =
            format!("{cpu}-linux-gnu-gcc -O2 -g -static conditions.c -o out && qemu-{cpu} ./out");
        let built = Built::new(cpu, &script);
        let specs = [
            "small < 0",
            "small>=-5&&small!=7",
            "row->large > 4096",
            "0x8000000000000000 >= row->large",
            "!row->next || row->next->small < 0",
            "row->tiny < $arg3:s32",
            "row->large & 0x1001 == 0 || !(small > 0)",
            "small & 2",
        ]
        .map(|condition| format!("take:entry index if {condition}"));
        for (test, hits) in built.hits(specs.each_ref().map(String::as_str)).iter().enumerate() {
            let rows = built
                .output
                .lines()
                .enumerate()
                .filter(|(_, truths)| truths.as_bytes()[test] == b'1');
            let expected = Vec::from_iter(rows.map(|(index, _)| index.to_string()));
            assert!(*hits == expected && !hits.is_empty(), "{cpu}, {}: {hits:?}", specs[test]);
        }
    }
}

#[test]
fn a_comparison_that_could_mislead_is_refused_at_its_operand() {
    let built = Built::new("x86_64", "gcc -O2 -g conditions.c -o out");
    for (marked, words) in [
        ("|row->large == -1", "never negative"),
        ("0 > |$arg3", "never negative"),
        ("|small < row->large", "never negative"),
        ("index > 0 && |smal > 1", "the nearest is small"),
        ("|row->lagre", "the nearest is large"),
        (r#"|row == "a""#, "add :string"),
        ("|row:string > 1", "a string can only"),
    ] {
        let spec: Spec = format!("out:take:entry if {}", marked.replace('|', "")).parse().unwrap();
        let error = built.program.plan(&spec).unwrap_err();
        assert!(error.to_string().contains(words), "{marked}: {error}");
        assert_eq!(
            error.position_in(&spec),
            marked.find('|').map(|at| at + "out:take:entry if ".len()),
            "{marked}"
        );
    }
}
