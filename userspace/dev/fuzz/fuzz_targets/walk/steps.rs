// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A probe's steps: those that pass the check give all their values, and leak nothing.

use runwind_core::fetch::{self, History, Machine, Operation, Space, Status, Step, VALUE_BYTES};

use crate::choices::Choices;

const REGISTERS: u64 = 17;
const PAGE: u64 = 4096;
/// What the buffer holds before a run. No memory does.
const STALE: u8 = 0xee;

struct Probed {
    may_read_kernel: bool,
    /// Memory has a NUL at each multiple of this.
    string_length: u64,
}

impl Machine for Probed {
    fn register(&self, number: u64) -> Option<u64> {
        assert!(number < REGISTERS);
        Some(number * (PAGE - 1))
    }

    fn address(&self) -> u64 {
        u64::MAX - 3
    }

    fn flags(&self) -> u64 {
        0
    }

    fn read(&self, space: Space, address: u64, buffer: &mut [u8]) -> bool {
        assert!(space == Space::User || self.may_read_kernel);
        assert!(buffer.len() <= 8 || address % PAGE + buffer.len() as u64 <= PAGE);
        for (index, byte) in (0..).zip(buffer) {
            *byte = u8::from(!address.wrapping_add(index).is_multiple_of(self.string_length));
        }
        address / PAGE % 4 != 2
    }
}

/// Only even keys have room.
impl History for Probed {
    fn now(&self) -> u64 {
        u64::MAX
    }

    fn keep(&self, key: u64, _: u64) -> bool {
        key.is_multiple_of(2)
    }

    fn take(&self, key: u64) -> Option<u64> {
        key.is_multiple_of(2).then_some(!key)
    }

    fn sample(&self, _: u64, amount: u64, period: u64) -> u64 {
        assert!(period > 0);
        amount
    }
}

/// The codes of a probe's operations have a gap, for those of interpreters.
fn operation(choices: &mut Choices) -> Option<Operation> {
    let code = choices.below(27) as u32;
    Operation::from_code(if code > Operation::Set as u32 { code + 19 } else { code })
}

pub fn check(choices: &mut Choices) {
    let may_read_kernel = choices.of([true, false]);
    let machine = Probed { may_read_kernel, string_length: 1 + 9 * u64::from(choices.byte()) };
    let mut steps = Vec::new();
    while let Some(operation) = operation(choices) {
        let operand = match choices.byte() {
            small @ ..0xc0 => u64::from(small / 8),
            large @ 0xc0..0xf0 => 32 * u64::from(large - 0xc0),
            _ => choices.word(),
        };
        steps.push(Step { operation, operand });
    }
    let steps = steps.repeat(choices.of([1, 2, 16, 32]));
    let mut out = [STALE; VALUE_BYTES];
    if fetch::validate(&steps, REGISTERS, may_read_kernel).is_err() {
        return;
    }
    let Some(size) = fetch::run(&steps, &machine, &machine, &mut out) else {
        return assert!(steps
            .iter()
            .any(|step| matches!(step.operation, Operation::Require | Operation::Keep)));
    };
    let mut rest = &out[..size];
    for &Step { operation, operand } in &steps {
        let most = match operation {
            Operation::Number => 8,
            Operation::UserString | Operation::KernelString => operand as usize,
            _ => continue,
        };
        let mut field = || u32::from_ne_bytes(rest.split_off(..4).unwrap().try_into().unwrap());
        let (status, length) = (field(), field() as usize);
        let (value, padding) =
            rest.split_off(..length.next_multiple_of(8)).unwrap().split_at(length);
        assert!(status <= Status::Cut as u32 && length <= most);
        assert!(status != Status::Fault as u32 || length == 0);
        assert!(operation == Operation::Number || value.iter().all(|&byte| byte == 1));
        assert!(padding.iter().all(|&byte| byte == 0));
    }
    assert!(rest.is_empty());
}
