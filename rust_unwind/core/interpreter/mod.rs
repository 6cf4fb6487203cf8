// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The frames of an interpreter, found by the steps that describe it. Nothing here knows a language.
//!
//! A frame is the number of some code, and a position in it. The first walk that meets the code
//! sends its definition, which is whatever the steps copy: names, and a table of lines.

mod chain;
mod known_code;

use core::hint::black_box;
use core::slice::IterMut;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::fetch::stack::{load, Stack};
use super::fetch::values::{Source, HEADER_SIZE};
use super::fetch::{Chain, Field, Machine, Operation, Space, Status, Step, VARIABLES};
use known_code::Key;
pub use known_code::{KnownCode, Slot};

/// The steps that a walk may repeat, and how many more for each frame that it has room for. A word
/// of a digest counts as one.
const WORK: u64 = 1 << 18;
const WORK_PER_FRAME: u64 = 512;
/// A walk asks this often whether it is still wanted, so a killed thread's last sample has its frames
/// unless they are very many. It is a power of two.
const WORK_PER_ROUND: u64 = 1 << 16;
/// A multiplier that spreads bits well.
const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

/// A position and the number of its code; or an anchor's address, and 0.
pub type Entry = [u64; 2];

/// Why there are no more frames. The numbers are those of the ioctl ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Stop {
    /// The steps have come to their end.
    Finished = 0,
    /// There was no room for more frames.
    DepthLimit = 1,
    /// A step needed a word that could not be read.
    Unreadable = 4,
    /// A definition could not be sent.
    NoRoom = 10,
    /// The steps have taken too long, or copied too much.
    WorkLimit = 12,
    /// A requirement does not hold.
    Inconsistent = 14,
}

/// A thread that may be running an interpreter.
pub trait Thread: Machine + Sized {
    /// Where its thread-local variables are.
    fn thread_pointer(&self) -> u64;
    /// Its next instruction.
    fn pc(&self) -> u64;

    /// Whether whoever walks has been killed.
    fn is_dying(&self) -> bool {
        false
    }

    /// For hot loops: a reader of the words that are at hand where the last one was read.
    fn peeker(&self) -> impl Peeker {
        |address| self.word_at_hand(address).unwrap_or(0)
    }
}

/// A reader of the words that are at hand. Others are 0.
pub trait Peeker: Copy {
    /// The word at `address`.
    fn word(&self, address: u64) -> u64;

    /// The words at these offsets from `address`.
    #[inline(always)]
    fn words(&self, address: u64, offsets: [u16; 3]) -> [u64; 3] {
        offsets.map(|offset| self.word(address.wrapping_add(offset.into())))
    }
}

impl<F: Fn(u64) -> u64 + Copy> Peeker for F {
    fn word(&self, address: u64) -> u64 {
        self(address)
    }
}

/// Where definitions go.
pub trait Definitions {
    /// The first `size` bytes of the next definition, of which those that were written stay.
    fn room(&mut self, size: usize) -> Result<&mut [u8], Stop>;
    /// Sends its first `size` bytes, for the code at `address`. Returns a number that no other
    /// definition has, and is not 0.
    fn send(&mut self, address: u64, size: usize) -> Result<u32, Stop>;
}

/// An interpreter in one process.
#[derive(Clone, Copy)]
pub struct Interpreter<'a> {
    /// They have been validated.
    pub steps: &'a [Step],
    /// The code that has been defined.
    pub known: KnownCode<'a>,
    /// What threads have remembered. Its length is a power of two.
    pub hints: &'a [AtomicU64],
    /// No process can match the code of one with another number, whatever it writes to its memory.
    pub process: u32,
    /// It tells this program from others that have had that number.
    pub program: u64,
}

/// Writes up to `depth` frames of `thread`, innermost first, and their anchors. Returns how many
/// `entries` that takes.
pub fn walk(
    interpreter: &Interpreter<'_>,
    thread: &impl Thread,
    definitions: &mut impl Definitions,
    entries: &mut [Entry],
    depth: usize,
) -> (usize, Stop) {
    let capacity = entries.len();
    let mut walk = Walk {
        interpreter,
        thread,
        salt: mix(interpreter.program, 0),
        free: entries.iter_mut(),
        frames_left: depth,
        work_left: WORK_PER_FRAME.saturating_mul(depth as u64).saturating_add(WORK)
            | (WORK_PER_ROUND - 1),
        defined: 0,
        lacks_a_value: false,
    };
    let stop = walk.run(definitions).err().unwrap_or(Stop::Finished);
    (capacity.saturating_sub(walk.free.len()), stop)
}

#[inline(always)]
fn mix(state: u64, word: u64) -> u64 {
    let spread = (state ^ word).wrapping_add(ODD).wrapping_mul(ODD);
    (spread ^ spread >> 29).wrapping_mul(ODD).rotate_left(32)
}

struct Walk<'a, 'e, T> {
    interpreter: &'a Interpreter<'a>,
    thread: &'a T,
    /// It is added to each stamp.
    salt: u64,
    free: IterMut<'e, Entry>,
    frames_left: usize,
    work_left: u64,
    /// The bytes of the next definition so far.
    defined: usize,
    lacks_a_value: bool,
}

impl<T: Thread> Walk<'_, '_, T> {
    #[inline(never)]
    fn run(&mut self, definitions: &mut impl Definitions) -> Result<(), Stop> {
        const FAULT: Stop = Stop::Unreadable;
        let (thread, steps) = (self.thread, self.interpreter.steps);
        // A known zero would be written by `memset`, one byte at a time.
        let (mut beneath, mut variables) = (Default::default(), [black_box(0u64); VARIABLES]);
        let (mut stack, mut rest) = (Stack::new(&mut beneath), steps.iter());
        // The operand of each step that names a variable has its number in the lowest byte.
        macro_rules! variable {
            ($operand:expr) => {
                *variables.get_mut($operand as usize % VARIABLES).ok_or(FAULT)?
            };
        }
        macro_rules! jump_if {
            ($is_taken:expr, $target:expr) => {
                if $is_taken {
                    let next = steps.get($target as usize..).unwrap_or_default();
                    self.spend(next.len().saturating_sub(rest.len()) as u64)?;
                    rest = next.iter();
                }
            };
        }
        // Most words that are fetched go straight into a variable or a jump, which then takes no turn.
        macro_rules! fetched {
            ($word:expr) => {
                match ($word, rest.as_slice().first()) {
                    (Some(word), Some(&Step { operation: Operation::Set, operand })) => {
                        (variable!(operand), _) = (word, rest.next());
                    }
                    (Some(word), Some(&Step { operation: Operation::JumpIf, operand })) => {
                        rest.next();
                        jump_if!(word != 0, operand);
                    }
                    (Some(word), Some(&Step { operation: Operation::JumpUnless, operand })) => {
                        rest.next();
                        jump_if!(word == 0, operand);
                    }
                    (word, _) => stack.push(word),
                }
            };
        }
        while let Some(&step) = rest.next() {
            let Step { operation, operand } = step;
            match operation {
                Operation::Get => fetched!(Some(variable!(operand))),
                Operation::Set => variable!(operand) = stack.pop().ok_or(FAULT)?,
                Operation::Field => {
                    let Field { offset, size, .. } = Field::from_operand(operand);
                    let address = variable!(operand).wrapping_add_signed(offset.into());
                    fetched!(load(thread, Space::User, address, size.into()));
                }
                Operation::FaultAsZero => stack.change_top(|word| word.or(Some(0))),
                Operation::ThreadPointer => stack.push(Some(thread.thread_pointer())),
                Operation::ProgramCounter => stack.push(Some(thread.pc())),
                Operation::Jump => jump_if!(true, operand),
                Operation::JumpIf => jump_if!(stack.pop().ok_or(FAULT)? != 0, operand),
                Operation::JumpUnless => jump_if!(stack.pop().ok_or(FAULT)? == 0, operand),
                Operation::Require => {
                    stack.pop().filter(|&word| word != 0).ok_or(Stop::Inconsistent)?;
                }
                Operation::Recall => {
                    let hint = stack.pop().and_then(|key| self.hint(key));
                    stack.push(hint.map(|hint| hint.load(Relaxed)));
                }
                Operation::Remember => {
                    let (key, word) = stack.pop_pair().ok_or(FAULT)?;
                    self.hint(key).inspect(|hint| hint.store(word, Relaxed));
                }
                Operation::Digest => {
                    let (bytes, seed) = (stack.pop_pair().ok_or(FAULT)?, stack.pop().ok_or(FAULT)?);
                    stack.push(Some(self.digest(seed, bytes)?));
                }
                Operation::Scope => {
                    self.salt = mix(self.interpreter.program, stack.pop().ok_or(FAULT)?)
                }
                Operation::FindCode => {
                    let key = stack.pop_pair().map(|(address, stamp)| self.key(address, stamp));
                    stack.push(key.map(|key| self.interpreter.known.find(key).into()));
                }
                Operation::DefineCode => {
                    let (address, stamp) = stack.pop_pair().ok_or(FAULT)?;
                    stack.push(Some(self.define(self.key(address, stamp), definitions)?.into()));
                }
                Operation::Frame => {
                    let (code, position) = stack.pop_pair().ok_or(FAULT)?;
                    if code == 0 {
                        return Err(Stop::Inconsistent);
                    }
                    self.frames_left = self.frames_left.checked_sub(1).ok_or(Stop::DepthLimit)?;
                    *self.free.next().ok_or(Stop::DepthLimit)? = [position, code];
                }
                Operation::Anchor => {
                    let address = stack.pop().ok_or(FAULT)?;
                    *self.free.next().ok_or(Stop::DepthLimit)? = [address, 0];
                }
                Operation::Follow => {
                    variable!(operand) =
                        self.follow(Chain::from_operand(operand), variable!(operand))
                }
                _ => {
                    if let Some(value) = stack.take(step, thread) {
                        self.add_value(value, definitions)?;
                    }
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn spend(&mut self, work: u64) -> Result<(), Stop> {
        let left = self.work_left.checked_sub(work).ok_or(Stop::WorkLimit)?;
        let is_new_round = (core::mem::replace(&mut self.work_left, left) ^ left) >= WORK_PER_ROUND;
        if is_new_round && self.thread.is_dying() {
            return Err(Stop::WorkLimit);
        }
        Ok(())
    }

    #[inline(never)]
    fn word(&self, address: u64) -> Option<u64> {
        self.thread.word_at_hand(address).or_else(|| load(self.thread, Space::User, address, 8))
    }

    #[inline(always)]
    fn key(&self, address: u64, stamp: u64) -> Key {
        Key { process: self.interpreter.process, address, stamp: stamp.wrapping_add(self.salt) }
    }

    #[inline(always)]
    fn hint(&self, key: u64) -> Option<&AtomicU64> {
        let Interpreter { hints, program, .. } = *self.interpreter;
        let hash = mix(program.wrapping_add(key), self.thread.thread_pointer());
        hints.get(hash as usize & hints.len().wrapping_sub(1))
    }

    #[inline(never)]
    fn digest(&mut self, seed: u64, (start, length): (u64, u64)) -> Result<u64, Stop> {
        self.spend(length / 8)?;
        let (mut peek, mut digest) = (self.thread.peeker(), mix(seed, length));
        let mut address = start;
        for _ in 0..length / 8 {
            let mut word = peek.word(address);
            if word == 0 {
                word = self.word(address).ok_or(Stop::Unreadable)?;
                peek = self.thread.peeker();
            }
            digest = mix(digest, word);
            address = address.wrapping_add(8);
        }
        match length % 8 {
            0 => Ok(digest),
            size => Ok(mix(
                digest,
                load(self.thread, Space::User, address, size).ok_or(Stop::Unreadable)?,
            )),
        }
    }

    #[inline(never)]
    fn add_value(&mut self, value: Source, definitions: &mut impl Definitions) -> Result<(), Stop> {
        let size = value.most().saturating_add(7) & !7;
        self.spend(size as u64 / 8)?;
        let room =
            definitions.room(self.defined.saturating_add(size).saturating_add(HEADER_SIZE))?;
        let written = room.get_mut(self.defined..).and_then(|out| value.write(self.thread, out));
        let (size, status) = written.ok_or(Stop::NoRoom)?;
        self.defined = self.defined.saturating_add(size);
        self.lacks_a_value |= status == Status::Fault;
        Ok(())
    }

    #[inline(never)]
    fn define(&mut self, key: Key, definitions: &mut impl Definitions) -> Result<u32, Stop> {
        let number = definitions.send(key.address, core::mem::take(&mut self.defined))?;
        // The next walk may be able to read it.
        if !core::mem::take(&mut self.lacks_a_value) {
            self.interpreter.known.insert(key, number);
        }
        Ok(number)
    }
}
