// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The stack of words, and the steps that probes and interpreters share.

use super::values::Source;
use super::{Machine, Operation, Space, Step, MAX_HEIGHT};

/// The words beneath the top of a [`Stack`].
pub(crate) type Beneath = [Option<u64>; MAX_HEIGHT];

/// `None` is a fault. The rest is apart from the top and the height, so that those can be registers.
pub(crate) struct Stack<'a> {
    top: Option<u64>,
    height: usize,
    beneath: &'a mut Beneath,
}

impl<'a> Stack<'a> {
    #[inline(always)]
    pub(crate) fn new(beneath: &'a mut Beneath) -> Self {
        Self { top: None, height: 0, beneath }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, word: Option<u64>) {
        let covered = core::mem::replace(&mut self.top, word);
        if let Some(slot) = self.beneath.get_mut(self.height.wrapping_sub(1)) {
            *slot = covered;
        }
        self.height = self.height.wrapping_add(1);
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<u64> {
        let word = self.top;
        self.height = self.height.wrapping_sub(1);
        if let Some(&uncovered) = self.beneath.get(self.height.wrapping_sub(1)) {
            self.top = uncovered;
        }
        word
    }

    #[inline(always)]
    pub(crate) fn change_top(&mut self, change: impl FnOnce(Option<u64>) -> Option<u64>) {
        self.top = change(self.top);
    }

    /// `left` and `right`, unless one is a fault.
    #[inline(always)]
    pub(crate) fn pop_pair(&mut self) -> Option<(u64, u64)> {
        let right = self.pop();
        self.pop().zip(right)
    }

    #[inline(always)]
    fn combine(&mut self, compute: impl FnOnce(u64, u64) -> u64) {
        let right = self.pop();
        self.change_top(|left| Some(compute(left?, right?)));
    }

    /// Takes a step that computes a word, or one that names the next value, which it returns.
    #[inline(always)]
    pub(crate) fn take(&mut self, step: Step, machine: &impl Machine) -> Option<Source> {
        use Operation::*;
        let Step { operation, operand } = step;
        let distance = |right: u64| right.min(64) as u32;
        let space = |of_kernel| if operation == of_kernel { Space::Kernel } else { Space::User };
        match operation {
            Constant => self.push(Some(operand)),
            Register => self.push(machine.register(operand)),
            Address => self.push(Some(machine.address())),
            Flags => self.push(Some(machine.flags())),
            Add => self.combine(u64::wrapping_add),
            Subtract => self.combine(u64::wrapping_sub),
            Multiply => self.combine(u64::wrapping_mul),
            And => self.combine(|left, right| left & right),
            Or => self.combine(|left, right| left | right),
            Xor => self.combine(|left, right| left ^ right),
            ShiftLeft => self.combine(|left, right| left.checked_shl(distance(right)).unwrap_or(0)),
            ShiftRight => {
                self.combine(|left, right| left.checked_shr(distance(right)).unwrap_or(0))
            }
            ShiftRightSigned => self
                .combine(|left, right| (left as i64).wrapping_shr(distance(right).min(63)) as u64),
            Below => self.combine(|left, right| (left < right).into()),
            LoadUser | LoadKernel => {
                self.change_top(|address| load(machine, space(LoadKernel), address?, operand))
            }
            Number => return Some(Source::Number(self.pop())),
            UserString | KernelString => {
                let (space, address) = (space(KernelString), self.pop());
                return Some(Source::String { space, address, most: operand });
            }
            UserBytes => {
                let (address, length) = self.pop_pair().unzip();
                return Some(Source::Bytes { address, length: length.unwrap_or(1), most: operand });
            }
            _ => {}
        }
        None
    }
}

/// The number of `size` bytes at `address`.
#[inline(always)]
pub(crate) fn load(machine: &impl Machine, space: Space, address: u64, size: u64) -> Option<u64> {
    if size == 8 && space == Space::User {
        return machine
            .word_at_hand(address)
            .or_else(|| load_slowly(machine, space, address, size));
    }
    // An aligned word lies in one page, so all of it can be read if any part can.
    let (before, end) = (address % 8, (address % 8).wrapping_add(size));
    let word =
        if space == Space::User && end <= 8 { machine.word_at_hand(address & !7) } else { None };
    let Some(word) = word else { return load_slowly(machine, space, address, size) };
    let above = if cfg!(target_endian = "big") { before } else { 8u64.wrapping_sub(end) };
    let bits = |bytes: u64| bytes.wrapping_mul(8) as u32;
    Some(word.wrapping_shl(bits(above)).wrapping_shr(bits(8u64.wrapping_sub(size))))
}

#[inline(never)]
fn load_slowly(machine: &impl Machine, space: Space, address: u64, size: u64) -> Option<u64> {
    let (mut bytes, size) = ([0; 8], size as usize);
    let start = if cfg!(target_endian = "big") { bytes.len().checked_sub(size)? } else { 0 };
    let low_end = bytes.get_mut(start..)?.get_mut(..size)?;
    machine.read(space, address, low_end).then(|| u64::from_ne_bytes(bytes))
}
