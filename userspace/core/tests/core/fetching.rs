// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps of a probe, on a machine with one page of user memory.

use runwind_core::fetch::Operation::{self, *};
use runwind_core::fetch::{run, validate, value_count, History, Invalid, Machine, Space, Step};
use runwind_core::fetch::{validate_interpreter, MAX_STRING, MAX_VALUES, VALUE_BYTES};

const PAGE: u64 = 0x1000;
const FAULT: (u32, Vec<u8>) = (1, Vec::new());

struct OnePage(Vec<u8>);

impl OnePage {
    /// It is full of `x`, and ends in `tail`.
    fn ending_in(tail: &[u8]) -> Self {
        Self([&vec![b'x'; PAGE as usize - tail.len()], tail].concat())
    }
}

impl Machine for OnePage {
    fn register(&self, number: u64) -> Option<u64> {
        Some(100 + number)
    }

    fn address(&self) -> u64 {
        0x40_0000
    }

    fn flags(&self) -> u64 {
        0x246
    }

    fn read(&self, space: Space, address: u64, buffer: &mut [u8]) -> bool {
        let rest = address.checked_sub(PAGE).and_then(|at| self.0.get(at as usize..));
        let bytes = rest.and_then(|rest| rest.get(..buffer.len())).filter(|_| space == Space::User);
        bytes.map(|bytes| buffer.copy_from_slice(bytes)).is_some()
    }
}

/// Only the key 1 has room, and it has the word 7.
impl History for OnePage {
    fn now(&self) -> u64 {
        1234
    }

    fn keep(&self, key: u64, word: u64) -> bool {
        (key, word) == (1, 7)
    }

    fn take(&self, key: u64) -> Option<u64> {
        (key == 1).then_some(7)
    }

    fn sample(&self, stratum: u64, amount: u64, period: u64) -> u64 {
        100 * stratum + 10 * amount + period
    }
}

fn steps(list: &[(Operation, u64)]) -> Vec<Step> {
    list.iter().map(|&(operation, operand)| Step { operation, operand }).collect()
}

/// The status and the bytes of each value.
fn values(machine: &OnePage, list: &[(Operation, u64)]) -> Option<Vec<(u32, Vec<u8>)>> {
    assert_eq!(validate(&steps(list), 16, true), Ok(()));
    let mut out = [0xaa; VALUE_BYTES];
    let size = run(&steps(list), machine, machine, &mut out)?;
    let (mut rest, mut values) = (&out[..size], Vec::new());
    while let Some((header, after)) = rest.split_first_chunk::<8>() {
        let [status, length] =
            [0, 4].map(|at| u32::from_ne_bytes(header[at..][..4].try_into().unwrap()));
        let (padded, after) = after.split_at((length as usize).next_multiple_of(8));
        assert!(padded[length as usize..].iter().all(|&byte| byte == 0), "padding leaks");
        values.push((status, padded[..length as usize].to_vec()));
        rest = after;
    }
    Some(values)
}

fn number(value: u64) -> (u32, Vec<u8>) {
    (0, value.to_ne_bytes().to_vec())
}

#[test]
fn each_operation_computes_what_the_header_says() {
    let minus_eight = -8i64 as u64;
    for (left, operation, right, expected) in [
        (u64::MAX, Add, 2, 1),
        (2, Subtract, 10, minus_eight),
        (u64::MAX, Multiply, 8, minus_eight),
        (12, And, 10, 8),
        (12, Or, 10, 14),
        (12, Xor, 10, 6),
        (3, ShiftLeft, 4, 48),
        (3, ShiftLeft, 64, 0),
        (minus_eight, ShiftRight, 60, 15),
        (minus_eight, ShiftRight, 1 << 32, 0),
        (minus_eight, ShiftRightSigned, 2, -2i64 as u64),
        (minus_eight, ShiftRightSigned, 99, u64::MAX),
        (1, Below, minus_eight, 1),
        (1, Below, 1, 0),
    ] {
        let list = [(Constant, left), (Constant, right), (operation, 0), (Number, 0)];
        assert_eq!(values(&OnePage(vec![]), &list), Some(vec![number(expected)]), "{operation:?}");
    }
}

#[test]
fn a_failed_read_spoils_only_what_depends_on_it() {
    let list = [
        &[(Constant, 0), (LoadUser, 8), (Constant, 0), (And, 0), (Number, 0)][..],
        &[(Constant, PAGE), (LoadKernel, 1), (Number, 0)],
        &[(Constant, 2 * PAGE - 2), (LoadUser, 2), (Number, 0)],
        &[(Constant, 2 * PAGE - 2), (LoadUser, 3), (Number, 0)],
        &[(Register, 3), (Number, 0)],
    ];
    let expected =
        vec![FAULT, FAULT, number(u16::from_ne_bytes([1, 2]).into()), FAULT, number(103)];
    assert_eq!(values(&OnePage::ending_in(&[1, 2]), &list.concat()), Some(expected));
}

#[test]
fn a_requirement_that_fails_or_faults_rules_the_hit_out() {
    let machine = OnePage(vec![]);
    assert_eq!(values(&machine, &[(Flags, 0), (Require, 0)]), Some(vec![]));
    assert_eq!(values(&machine, &[(Constant, 0), (Require, 0)]), None);
    assert_eq!(values(&machine, &[(Address, 0), (LoadUser, 8), (Require, 0)]), None);
}

#[test]
fn strings_end_at_their_terminator_their_limit_or_a_fault() {
    let read = |tail: &[u8], from_end: u64, most| {
        let list = [(Constant, 2 * PAGE - from_end), (UserString, most)];
        values(&OnePage::ending_in(tail), &list).unwrap().remove(0)
    };
    assert_eq!(read(b"last\0", 5, 100), (0, b"last".to_vec()));
    assert_eq!(read(b"ab\0secret", 9, 100), (0, b"ab".to_vec()));
    assert_eq!(read(b"\0", 301, 1000), (0, vec![b'x'; 300]));
    assert_eq!(read(b"abcdef\0", 7, 3), (2, b"abc".to_vec()));
    assert_eq!(read(b"endless", 7, 100), FAULT);
}

#[test]
fn long_strings_leave_room_for_every_later_value() {
    let mut list = [(Constant, PAGE), (UserString, MAX_STRING)].repeat(2);
    list.extend([(Register, 0), (Number, 0)].repeat(MAX_VALUES - 2));
    let values = values(&OnePage::ending_in(&[]), &list).unwrap();
    assert!(values[..2].iter().all(|(status, bytes)| *status == 2 && bytes.len() >= 8));
    assert_eq!(values[2..], vec![number(100); MAX_VALUES - 2]);
}

#[test]
fn bad_steps_are_refused() {
    let check = |list: &[(Operation, u64)]| validate(&steps(list), 16, false).unwrap_err();
    assert_eq!(check(&[(Number, 0)]), Invalid::Malformed);
    assert_eq!(check(&[(Constant, 0)]), Invalid::Malformed);
    assert_eq!(check(&[(Register, 16), (Number, 0)]), Invalid::Malformed);
    assert_eq!(check(&[(Constant, 0), (LoadUser, 9), (Number, 0)]), Invalid::Malformed);
    assert_eq!(check(&[(Constant, 0), (UserString, MAX_STRING + 1)]), Invalid::Malformed);
    assert_eq!(check(&[(Constant, 0), (LoadKernel, 8), (Number, 0)]), Invalid::ReadsKernel);
    assert_eq!(check(&[(Constant, 0), (KernelString, 8)]), Invalid::ReadsKernel);
    assert_eq!(check(&[(Constant, 0); 9]), Invalid::TooLarge);
    assert_eq!(check(&[(Flags, 0), (Number, 0)].repeat(MAX_VALUES + 1)), Invalid::TooLarge);
    assert_eq!(check(&[(Flags, 0), (Require, 0)].repeat(257)), Invalid::TooLarge);
}

#[test]
fn any_steps_that_are_accepted_give_as_many_values_as_they_promise() {
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(6), 0);
    for _ in 0..100_000 {
        let length = random.usize(2..7);
        let mut step = || {
            let operands = [0, 0, 0, 1, 8, PAGE, 2 * PAGE - 1, u64::MAX];
            (Operation::from_code(random.u32(1..20)).unwrap(), random.choice(operands).unwrap())
        };
        let list: Vec<_> = (0..length).map(|_| step()).collect();
        if validate(&steps(&list), 16, true).is_ok() {
            accepted += 1;
            let values = values(&OnePage::ending_in(b"\0"), &list).unwrap();
            assert_eq!(values.len(), value_count(&steps(&list)));
        }
    }
    assert!(accepted > 100, "{accepted}");
}

#[test]
fn only_an_interpreter_jumps_and_only_with_an_empty_stack() {
    let check = |list: &[(Operation, u64)]| validate_interpreter(&steps(list), 16);
    let skip = |target| [(Constant, 1), (JumpIf, target), (Constant, 2), (Anchor, 0)];
    assert_eq!([0, 2, 4].map(|target| check(&skip(target))), [Ok(()); 3]);
    assert_eq!(
        [1, 3, 5, 64, u64::MAX].map(|target| check(&skip(target))),
        [Err(Invalid::Malformed); 5]
    );
    assert_eq!(check(&[(Constant, 1), (Jump, 0), (Anchor, 0)]), Err(Invalid::Malformed));
    let set_beneath = [(Get, 0), (Constant, 1), (Set, 0), (Anchor, 0)];
    assert_eq!(check(&set_beneath), Err(Invalid::Malformed));
    assert_eq!(check(&[(Flags, 0), (Anchor, 0)]), Err(Invalid::Malformed));
    assert_eq!(check(&[(Constant, 0), (KernelString, 8)]), Err(Invalid::ReadsKernel));
    assert_eq!(validate(&steps(&[(Jump, 1)]), 16, true), Err(Invalid::Malformed));
}

#[test]
fn variables_the_clock_and_the_store_are_reached() {
    let machine = OnePage::ending_in(b"");
    let list = [
        [(Time, 0), (Set, 3), (Get, 3), (Number, 0)],
        [(Constant, 1), (Take, 0), (FaultAsZero, 0), (Number, 0)],
        [(Get, 0), (LoadUser, 8), (FaultAsZero, 0), (Number, 0)],
        [(Constant, 4), (Constant, 5), (Sample, 6), (Number, 0)],
    ];
    assert_eq!(values(&machine, list.as_flattened()).unwrap(), [1234, 7, 0, 456].map(number));
    let keep = |key| values(&machine, &[(Constant, key), (Constant, 7), (Keep, 0)]);
    assert_eq!((keep(1), keep(2)), (Some(Vec::new()), None));
    for wrong in [
        &[(Get, 4), (Number, 0)][..],
        &[(Constant, 1), (Constant, 1), (Sample, 0), (Number, 0)],
        &[(Constant, 1), (Afterwards, 0), (Require, 0)],
        &[(Afterwards, 0), (Afterwards, 0)],
    ] {
        assert_eq!(validate(&steps(wrong), 16, true), Err(Invalid::Malformed), "{wrong:?}");
    }
    assert_eq!(validate_interpreter(&steps(&[(Time, 0), (Set, 0)]), 16), Err(Invalid::Malformed));
}
