// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The frames of an interpreter, found by the steps that describe it. Nothing here knows a language.
//!
//! A frame is the number of some code, and a position in it. The first walk that meets the code
//! sends its definition, which is whatever the steps copy: names, and a table of lines.

mod chain;
mod compile;
mod known_code;
mod link;

use core::hint::black_box;
use core::slice::IterMut;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::fetch::values::{Source, HEADER_SIZE};
use super::fetch::{load, Chain, Machine, Operation, Space, Status};
use super::out_of_line;
use super::step::Cursor;
pub use compile::{compile, Instruction};
use compile::{OnFault, BIAS, PC, REGISTERS, THREAD_POINTER};
use known_code::Key;
pub use known_code::{KnownCode, Slot};
pub use link::{Links, LINK};

/// The instructions that a walk may repeat, and how many more for each frame that it has room for. A word
/// of a digest counts as one.
const WORK: u64 = 1 << 18;
const WORK_PER_FRAME: u64 = 512;
/// A walk asks this often whether it is still wanted, so a killed thread's last sample has its frames
/// unless they are very many. It is a power of two.
const WORK_PER_ROUND: u64 = 1 << 16;
/// A multiplier that spreads bits well.
const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

/// A position and the number of its code; an anchor's address, and 0; or a [link](Links).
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

    /// The first of its native frames that no rule describes.
    fn undescribed(&self) -> Option<Cursor> {
        None
    }

    /// A long walk calls this now and then. It may sleep, and returns whether the walk is to end.
    fn pause(&self) -> bool {
        false
    }

    /// The word at `address`.
    fn word(&self, _site: Site, address: u64) -> Option<u64> {
        load(self, Space::User, address, 8)
    }

    /// For hot loops: a reader of the words that are at hand where `site` has read its last.
    fn peeker(&self, site: Site) -> impl Peeker {
        move |address| self.word(site, address).unwrap_or(0)
    }

    /// Has each of two sites go on where the other has read its last.
    fn swap_sites(&self, _: [Site; 2]) {}
}

/// Who reads. The words that one site reads tend to lie in one mapping.
pub type Site = u8;

/// A reader of the words that are at hand. Others are 0.
pub trait Peeker: Copy {
    /// The word at `address`.
    fn word(&self, address: u64) -> u64;

    /// The words at these offsets from `address`, unless any may not be at hand.
    #[inline(always)]
    fn words(&self, address: u64, offsets: [u16; 3]) -> Option<[u64; 3]> {
        let words = offsets.map(|offset| self.word(address.wrapping_add(offset.into())));
        words.iter().all(|&word| word != 0).then_some(words)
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
    /// Its steps, [compiled](compile).
    pub instructions: &'a [Instruction],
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

/// The number of `size` bytes at `address`, which are less than a word.
#[inline(always)]
fn number(thread: &impl Thread, site: Site, address: u64, size: u64) -> Option<u64> {
    let (before, end) = (address % 8, (address % 8).wrapping_add(size));
    if end > 8 {
        return load(thread, Space::User, address, size);
    }
    // An aligned word lies in one page, so all of it can be read if any part can.
    let word = thread.word(site, address & !7)?;
    let above = if cfg!(target_endian = "big") { before } else { 8u64.wrapping_sub(end) };
    let bits = |bytes: u64| bytes.wrapping_mul(8) as u32;
    Some(word.wrapping_shl(bits(above)).wrapping_shr(bits(8u64.wrapping_sub(size))))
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
        use Operation::*;
        let (thread, instructions) = (self.thread, self.interpreter.instructions);
        // A known zero would be written by `memset`, one byte at a time.
        let mut registers = [black_box(0u64); REGISTERS];
        macro_rules! register {
            ($number:expr) => {
                *registers.get_mut(usize::from($number) % REGISTERS).ok_or(Stop::Unreadable)?
            };
        }
        register!(BIAS) = thread.address();
        register!(THREAD_POINTER) = thread.thread_pointer();
        register!(PC) = thread.pc();
        let mut rest = instructions.iter();
        let from = |index: u16| instructions.get(index.into()..).unwrap_or_default().iter();
        while let Some(instruction) = rest.next() {
            let right = register!(instruction.right).wrapping_add(instruction.constant);
            // The kernel has no jump tables, so the commonest kinds are told before the rest.
            if instruction.loads_a_word {
                if let Some(word) = thread.word(instruction.step as Site, right) {
                    register!(instruction.result) = word;
                    continue;
                }
            } else if let Some(on_zero) = instruction.jumps_on_zero {
                if (right == 0) == on_zero {
                    rest = from(instruction.target);
                    if instruction.size != 0 {
                        self.spend(instruction.size.into())?;
                    }
                }
                continue;
            }
            let result = match instruction.operation {
                LoadUser if instruction.loads_a_word => None,
                LoadUser => {
                    number(thread, instruction.step as Site, right, instruction.size.into())
                }
                Add => Some(Add.apply(register!(instruction.left), right)),
                Subtract => Some(Subtract.apply(register!(instruction.left), right)),
                And => Some(And.apply(register!(instruction.left), right)),
                Xor => Some(Xor.apply(register!(instruction.left), right)),
                Below => Some(Below.apply(register!(instruction.left), right)),
                Follow => {
                    let first = register!(Chain::from_operand(instruction.constant).cursor);
                    Some(self.follow(instruction.constant, instruction.step as Site, first))
                }
                _ => {
                    let first = register!(instruction.left.wrapping_sub(1));
                    let words = [first, register!(instruction.left), right];
                    self.perform(instruction, words, definitions)?
                }
            };
            if let Some(word) = result {
                register!(instruction.result) = word;
                continue;
            }
            out_of_line();
            match instruction.on_fault {
                OnFault::Stop => return Err(Stop::Unreadable),
                OnFault::Zero(number) => register!(number) = 0,
                OnFault::Value => self.add_value(Source::Number(None), definitions)?,
            }
            rest = from(instruction.target);
        }
        Ok(())
    }

    /// Performs one of the rarer instructions. `None` is a fault, and any word stands for no result.
    #[inline(always)]
    fn perform(
        &mut self,
        &Instruction { operation, size, step, .. }: &Instruction,
        [first, left, right]: [u64; 3],
        definitions: &mut impl Definitions,
    ) -> Result<Option<u64>, Stop> {
        use Operation::*;
        let (space, most) = (Space::User, size.into());
        match operation {
            Register => return Ok(self.thread.register(right)),
            Undescribed => return Ok(Some(self.undescribed(right).unwrap_or(0))),
            Recall => return Ok(self.hint(right).map(|hint| hint.load(Relaxed))),
            Digest => return self.digest(step as Site, first, (left, right)).map(Some),
            FindCode => return Ok(Some(self.interpreter.known.find(self.key(left, right)).into())),
            DefineCode => return Ok(Some(self.define(self.key(left, right), definitions)?.into())),
            Require if right == 0 => return Err(Stop::Inconsistent),
            Frame if left == 0 => return Err(Stop::Inconsistent),
            Require => {}
            Frame => {
                self.frames_left = self.frames_left.checked_sub(1).ok_or(Stop::DepthLimit)?;
                *self.free.next().ok_or(Stop::DepthLimit)? = [right, left];
            }
            Anchor => *self.free.next().ok_or(Stop::DepthLimit)? = [right, 0],
            Link => *self.free.next().ok_or(Stop::DepthLimit)? = link::entry(left, right),
            Scope => self.salt = mix(self.interpreter.program, right),
            Remember => self.hint(left).into_iter().for_each(|hint| hint.store(right, Relaxed)),
            Number => self.add_value(Source::Number(Some(right)), definitions)?,
            UserString => {
                self.add_value(Source::String { space, address: Some(right), most }, definitions)?
            }
            UserBytes => {
                self.add_value(Source::Bytes { address: left, length: right, most }, definitions)?
            }
            _ => return Ok(Some(operation.apply(left, right))),
        }
        Ok(Some(0))
    }

    #[inline(never)]
    fn undescribed(&self, part: u64) -> Option<u64> {
        let Cursor { pc, sp, fp, .. } = self.thread.undescribed()?;
        *[Some(pc.0), Some(sp.0), fp].get(part as usize)?
    }

    #[inline(always)]
    fn spend(&mut self, work: u64) -> Result<(), Stop> {
        let left = self.work_left.checked_sub(work).ok_or(Stop::WorkLimit)?;
        let is_new_round = (core::mem::replace(&mut self.work_left, left) ^ left) >= WORK_PER_ROUND;
        if is_new_round && self.thread.pause() {
            return Err(Stop::WorkLimit);
        }
        Ok(())
    }

    #[inline(never)]
    fn word(&self, site: Site, address: u64) -> Option<u64> {
        self.thread.word(site, address)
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
    fn digest(&mut self, site: Site, seed: u64, (start, length): (u64, u64)) -> Result<u64, Stop> {
        self.spend(length / 8)?;
        let (mut peek, mut digest) = (self.thread.peeker(site), mix(seed, length));
        let mut address = start;
        for _ in 0..length / 8 {
            let mut word = peek.word(address);
            if word == 0 {
                word = self.word(site, address).ok_or(Stop::Unreadable)?;
                peek = self.thread.peeker(site);
            }
            digest = mix(digest, word);
            address = address.wrapping_add(8);
        }
        match length % 8 {
            0 => Ok(digest),
            size => {
                Ok(mix(digest, number(self.thread, site, address, size).ok_or(Stop::Unreadable)?))
            }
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
