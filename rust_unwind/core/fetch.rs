// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps that fetch a probe's arguments: a stack machine without jumps.
//!
//! A word on the stack is a number or a fault, and whatever is computed from a fault is one too.

/// The most steps of one probe.
pub const MAX_STEPS: usize = 512;
/// The most values of one hit.
pub const MAX_VALUES: usize = 32;
/// The most bytes of one string.
pub const MAX_STRING: u64 = 1024;
/// The most words on the stack.
pub const MAX_HEIGHT: usize = 8;
/// The room for all the values of one hit. Strings are cut so that every value fits.
pub const VALUE_BYTES: usize = 1280;

const HEADER_SIZE: usize = 8;
const NUMBER_SIZE: usize = HEADER_SIZE + 8;
/// A string is read in aligned blocks of this size, so that no read crosses into another page.
const BLOCK_SIZE: u64 = 64;

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident = $code:literal,)*) => {
        /// What a step does. An operation on two words pops `right` and then `left`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub enum Operation {
            $($(#[$doc])* $name = $code,)*
        }

        impl Operation {
            /// The operation that has this number in the ioctl ABI.
            pub fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

operations! {
    /// Pushes the operand.
    Constant = 1,
    /// Pushes the general register whose DWARF number is the operand.
    Register = 2,
    /// Pushes the address of the probed instruction.
    Address = 3,
    /// Pushes the register that holds the condition code.
    Flags = 4,
    /// `left + right`, wrapping.
    Add = 5,
    /// `left - right`, wrapping.
    Subtract = 6,
    /// `left * right`, wrapping.
    Multiply = 7,
    /// `left & right`.
    And = 8,
    /// `left | right`.
    Or = 9,
    /// `left ^ right`.
    Xor = 10,
    /// `left << right`.
    ShiftLeft = 11,
    /// `left >> right`, unsigned.
    ShiftRight = 12,
    /// `left >> right`, signed.
    ShiftRightSigned = 13,
    /// 1 if `left < right`, unsigned, or else 0.
    Below = 14,
    /// Replaces a user address by the number there, whose size in bytes is the operand.
    LoadUser = 15,
    /// Like `LoadUser`, for a kernel address.
    LoadKernel = 16,
    /// Pops a word, as the next value.
    Number = 17,
    /// Pops a user address. The next value is the string there, cut at the operand's length.
    UserString = 18,
    /// Like `UserString`, for a kernel address.
    KernelString = 19,
    /// Pops a word. If that is 0 or a fault, there is no hit.
    Require = 20,
}

/// One step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// What it does.
    pub operation: Operation,
    /// 0, unless the operation says otherwise.
    pub operand: u64,
}

/// Whose memory an address names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The current process's.
    User,
    /// The kernel's.
    Kernel,
}

/// What became of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Status {
    /// It was read.
    Whole = 0,
    /// Memory that it depends on could not be read.
    Fault = 1,
    /// It is the start of a longer string.
    Cut = 2,
}

/// Why steps may not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    /// There are too many steps, values or words on the stack.
    TooLarge,
    /// An operand is out of range, or the steps take more or fewer words than they push.
    Malformed,
    /// They read the kernel's memory, where that is not allowed.
    ReadsKernel,
}

/// A thread at a probe.
pub trait Machine {
    /// A general register, by its DWARF number.
    fn register(&self, number: u64) -> Option<u64>;
    /// Where the probed instruction is.
    fn address(&self) -> u64;
    /// The register that holds the condition code.
    fn flags(&self) -> u64;
    /// Fills `buffer`, and says whether that worked.
    fn read(&self, space: Space, address: u64, buffer: &mut [u8]) -> bool;
}

/// Checks `steps` for a machine with `register_count` registers.
pub fn validate(steps: &[Step], register_count: u64, may_read_kernel: bool) -> Result<(), Invalid> {
    use Operation::*;
    let mut height = 0usize;
    for &Step { operation, operand } in steps {
        let (takes, gives, is_in_range) = match operation {
            Constant => (0, 1, true),
            Register => (0, 1, operand < register_count),
            Address | Flags => (0, 1, operand == 0),
            LoadUser | LoadKernel => (1, 1, (1..=8).contains(&operand)),
            Number | Require => (1, 0, operand == 0),
            UserString | KernelString => (1, 0, (1..=MAX_STRING).contains(&operand)),
            _ => (2, 1, operand == 0),
        };
        let rest = height.checked_sub(takes).filter(|_| is_in_range).ok_or(Invalid::Malformed)?;
        height = rest.saturating_add(gives);
        if height > MAX_HEIGHT {
            return Err(Invalid::TooLarge);
        }
        if !may_read_kernel && matches!(operation, LoadKernel | KernelString) {
            return Err(Invalid::ReadsKernel);
        }
    }
    if steps.len() > MAX_STEPS || value_count(steps) > MAX_VALUES {
        return Err(Invalid::TooLarge);
    }
    if height != 0 {
        return Err(Invalid::Malformed);
    }
    Ok(())
}

/// How many values each hit has.
pub fn value_count(steps: &[Step]) -> usize {
    use Operation::*;
    let values =
        steps.iter().filter(|step| matches!(step.operation, Number | UserString | KernelString));
    // `count` would check for overflow, which is a way to panic.
    values.fold(0, |count, _| count.wrapping_add(1))
}

/// Runs validated `steps`. Unless they rule the hit out, returns how many bytes of `out` its values
/// fill. Each is its [`Status`] and its length, as `u32`s, and its bytes padded to a multiple of 8.
pub fn run(steps: &[Step], machine: &impl Machine, out: &mut [u8; VALUE_BYTES]) -> Option<usize> {
    use Operation::*;
    let mut stack = Stack::default();
    let mut values = Values { free: out, to_come: value_count(steps) };
    for &Step { operation, operand } in steps {
        let space = match operation {
            LoadKernel | KernelString => Space::Kernel,
            _ => Space::User,
        };
        match operation {
            Constant => stack.push(Some(operand)),
            Register => stack.push(machine.register(operand)),
            Address => stack.push(Some(machine.address())),
            Flags => stack.push(Some(machine.flags())),
            LoadUser | LoadKernel => {
                let word = stack.pop().and_then(|address| load(machine, space, address, operand));
                stack.push(word);
            }
            Number => {
                let word = stack.pop();
                values.add(8, |room| {
                    *room.first_chunk_mut()? = word?.to_ne_bytes();
                    Some((Status::Whole, 8))
                })?;
            }
            UserString | KernelString => {
                let address = stack.pop();
                values.add(operand as usize, |room| string(machine, space, address?, room))?;
            }
            Require => drop(stack.pop().filter(|&word| word != 0)?),
            _ => {
                let (right, left) = (stack.pop(), stack.pop());
                stack.push(
                    left.zip(right).and_then(|(left, right)| compute(operation, left, right)),
                );
            }
        }
    }
    VALUE_BYTES.checked_sub(values.free.len())
}

fn compute(operation: Operation, left: u64, right: u64) -> Option<u64> {
    let distance = right.min(64) as u32;
    Some(match operation {
        Operation::Add => left.wrapping_add(right),
        Operation::Subtract => left.wrapping_sub(right),
        Operation::Multiply => left.wrapping_mul(right),
        Operation::And => left & right,
        Operation::Or => left | right,
        Operation::Xor => left ^ right,
        Operation::ShiftLeft => left.checked_shl(distance).unwrap_or(0),
        Operation::ShiftRight => left.checked_shr(distance).unwrap_or(0),
        Operation::ShiftRightSigned => (left as i64).wrapping_shr(distance.min(63)) as u64,
        Operation::Below => (left < right).into(),
        _ => return None,
    })
}

fn load(machine: &impl Machine, space: Space, address: u64, size: u64) -> Option<u64> {
    let (mut bytes, size) = ([0; 8], size as usize);
    let start = if cfg!(target_endian = "big") { bytes.len().checked_sub(size)? } else { 0 };
    let low_end = bytes.get_mut(start..)?.get_mut(..size)?;
    machine.read(space, address, low_end).then(|| u64::from_ne_bytes(bytes))
}

fn string(
    machine: &impl Machine,
    space: Space,
    address: u64,
    room: &mut [u8],
) -> Option<(Status, usize)> {
    let mut length = 0;
    while let Some(rest) = room.get_mut(length..).filter(|rest| !rest.is_empty()) {
        let from = address.checked_add(length as u64)?;
        let size = rest.len().min(BLOCK_SIZE.wrapping_sub(from % BLOCK_SIZE) as usize);
        let block = rest.get_mut(..size)?;
        if !machine.read(space, from, block) {
            return None;
        }
        if let Some(end) = block.iter().position(|&byte| byte == 0) {
            return Some((Status::Whole, length.saturating_add(end)));
        }
        length = length.saturating_add(size);
    }
    Some((Status::Cut, length))
}

#[derive(Default)]
struct Stack {
    words: [Option<u64>; MAX_HEIGHT],
    height: usize,
}

impl Stack {
    fn push(&mut self, word: Option<u64>) {
        if let Some(slot) = self.words.get_mut(self.height) {
            *slot = word;
        }
        self.height = self.height.wrapping_add(1);
    }

    fn pop(&mut self) -> Option<u64> {
        self.height = self.height.wrapping_sub(1);
        *self.words.get(self.height)?
    }
}

struct Values<'a> {
    free: &'a mut [u8],
    to_come: usize,
}

impl Values<'_> {
    /// Has `fill` write up to `most` bytes, and say how many. If it fails, the value is a fault.
    fn add(
        &mut self,
        most: usize,
        fill: impl FnOnce(&mut [u8]) -> Option<(Status, usize)>,
    ) -> Option<()> {
        self.to_come = self.to_come.saturating_sub(1);
        let (header, rest) = core::mem::take(&mut self.free).split_first_chunk_mut()?;
        let size = rest.len().checked_sub(self.to_come.saturating_mul(NUMBER_SIZE))?.min(most);
        let (status, length) = fill(rest.get_mut(..size)?).unwrap_or((Status::Fault, 0));
        let ([a, b, c, d], [e, f, g, h]) =
            ((status as u32).to_ne_bytes(), (length as u32).to_ne_bytes());
        *header = [a, b, c, d, e, f, g, h];
        let (used, free) = rest.split_at_mut_checked(length.checked_next_multiple_of(8)?)?;
        // What was read beyond a string's end is nobody's business.
        used.get_mut(length..)?.fill(0);
        self.free = free;
        Some(())
    }
}
