// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The symbolic machine, and the search.

use runwind_core::arch::Architecture;
use runwind_instructions::symbolic::{Machine, Path, Search, Value};
use runwind_instructions::{decode, Mode};

const SP: u16 = 31;

fn run(machine: &mut Machine, word: u32) {
    machine.run(&decode(Mode::Arm64, &word.to_le_bytes(), 0).unwrap());
}

#[test]
fn a_saved_register_comes_back_unless_part_of_its_slot_is_overwritten() {
    // nop, or str w0, [sp, #12]
    for (between, link) in [(0xd503_201f, Value::Register(30, 0)), (0xb900_0fe0, Value::Unknown)] {
        let mut machine = Machine::new(Architecture::Arm64);
        // stp x29, x30, [sp, #-16]!; bl .; and at the end ldp x29, x30, [sp], #16
        for word in [0xa9bf_7bfd, 0x9400_0000, between, 0xa8c1_7bfd] {
            run(&mut machine, word);
        }
        assert_eq!((machine.get(30), machine.sp()), (&link, &Value::Register(SP, 0)));
    }
}

#[test]
fn only_a_search_that_watches_sp_goes_again_through_a_loop_that_moves_it() {
    let start =
        Path { address: 0, machine: Machine::new(Architecture::Arm64), doubt: 0, notes: () };
    let knows_sp = |mut search: Search| {
        let mut known = Vec::new();
        while let Some(mut path) = search.next() {
            known.push(*path.machine.sp() == Value::Register(SP, 0));
            // sub sp, sp, #16
            run(&mut path.machine, 0xd100_43ff);
            search.defer(path);
        }
        known
    };
    assert_eq!(knows_sp(Search::new(start.clone(), 10)), [true]);
    assert_eq!(knows_sp(Search::watching_sp(start, 10)), [true, false]);
}
