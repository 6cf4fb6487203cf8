// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Steps: a stack machine that fetches a probe's arguments, or an interpreter's frames.
//!
//! A word on the stack is a number or a fault, and whatever is computed from a fault is one too.
//! A probe's steps have no jumps, so they may run in any context.

mod check;
mod stack;
mod step;
pub mod store;
pub(super) mod values;

pub use check::{validate, validate_interpreter, Invalid};
pub use check::{MAX_BYTES, MAX_INTERPRETER_STEPS, VARIABLES};
use stack::Stack;
pub use step::{Chain, Field, Operation, Step};
pub use values::Status;
use values::NUMBER_SIZE;

/// The most steps of one probe.
pub const MAX_STEPS: usize = 512;
/// The most values of one hit.
pub const MAX_VALUES: usize = 32;
/// The most bytes of one string.
pub const MAX_STRING: u64 = 1024;
/// The most words on the stack.
pub const MAX_HEIGHT: usize = 8;
/// The variables of a probe.
pub const PROBE_VARIABLES: usize = 4;
/// The room for all the values of one hit. Strings are cut so that every value fits.
pub const VALUE_BYTES: usize = 1280;

/// Whose memory an address names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The current process's.
    User,
    /// The kernel's.
    Kernel,
}

/// The thread that steps look at.
pub trait Machine {
    /// A general register, by its DWARF number.
    fn register(&self, number: u64) -> Option<u64>;
    /// Where the probed instruction is, or the interpreter's load bias.
    fn address(&self) -> u64;
    /// The register that holds the condition code.
    fn flags(&self) -> u64;
    /// Fills `buffer`, and says whether that worked.
    fn read(&self, space: Space, address: u64, buffer: &mut [u8]) -> bool;
}

/// What a probe's steps have besides the thread: a clock, and a [`store::Store`].
pub trait History {
    /// The time, in nanoseconds.
    fn now(&self) -> u64;
    /// Returns whether there was room.
    fn keep(&self, key: u64, word: u64) -> bool;
    /// Forgets `key`, and returns its word.
    fn take(&self, key: u64) -> Option<u64>;
    /// The weight of `amount` more units of `stratum`.
    fn sample(&self, stratum: u64, amount: u64, period: u64) -> u64;
}

/// The steps that decide on a hit and fetch its values, and those that run once it is recorded.
pub fn split(steps: &[Step]) -> (&[Step], &[Step]) {
    let mut parts = steps.splitn(2, |step| step.operation == Operation::Afterwards);
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// Whether `steps` need a [`store::Store`].
pub fn needs_store(steps: &[Step]) -> bool {
    use Operation::*;
    steps.iter().any(|step| matches!(step.operation, Keep | Take | Sample))
}

/// The number of `size` bytes at `address`.
#[inline(never)]
pub(super) fn load(machine: &impl Machine, space: Space, address: u64, size: u64) -> Option<u64> {
    let (mut bytes, size) = ([0; 8], size as usize);
    let start = if cfg!(target_endian = "big") { bytes.len().checked_sub(size)? } else { 0 };
    let low_end = bytes.get_mut(start..)?.get_mut(..size)?;
    machine.read(space, address, low_end).then(|| u64::from_ne_bytes(bytes))
}

/// How many values each hit has.
pub fn value_count(steps: &[Step]) -> usize {
    use Operation::*;
    let values =
        steps.iter().filter(|step| matches!(step.operation, Number | UserString | KernelString));
    // `count` would check for overflow, which is a way to panic.
    values.fold(0, |count, _| count.wrapping_add(1))
}

/// Runs one [part](split) of a probe's validated steps. Unless they rule the hit out, returns how many
/// bytes of `out` its values fill. Each is its [`Status`] and its length, as `u32`s, and its bytes padded
/// to a multiple of 8.
pub fn run(
    steps: &[Step],
    machine: &impl Machine,
    history: &impl History,
    out: &mut [u8; VALUE_BYTES],
) -> Option<usize> {
    let mut stack = Stack::default();
    let (mut used, mut to_come) = (0usize, value_count(steps));
    for &step in steps {
        if step.operation == Operation::Require {
            stack.pop().filter(|&word| word != 0)?;
        } else if step.operation == Operation::Keep {
            let (word, key) = (stack.pop()?, stack.pop()?);
            history.keep(key, word).then_some(())?;
        } else if let Some(value) = stack.take(step, machine, history) {
            to_come = to_come.saturating_sub(1);
            let end = VALUE_BYTES.checked_sub(to_come.saturating_mul(NUMBER_SIZE))?;
            used = used.checked_add(value.write(machine, out.get_mut(used..end)?)?.0)?;
        }
    }
    Some(used)
}
