// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a walk produces. Numbers below 64 are those of the ioctl ABI, and the others are for what
//! userspace has found. A recording has both.

use core::iter::zip;

use super::address::{Address, CodeAddress};

/// How a frame was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Method {
    /// It is the topmost frame.
    Registers = 0,
    /// Through an SFrame section in the target's memory.
    InPlace = 1,
    /// Through an uploaded table, the function table of a Go program, or the fixed rules for a retpoline.
    Table = 2,
    /// Through the registers saved in a signal frame.
    Signal = 3,
    /// Through the frame pointer of a callee whose frame holds no other return address.
    FramePointer = 4,
    /// Through `.eh_frame` or `.debug_frame`.
    Dwarf = 64,
    /// By reading the callee's instructions, for this sample or an earlier one.
    Inferred = 65,
}

/// Why a walk stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum End {
    /// The last frame has no caller: the stack is complete.
    Outermost = 0,
    /// There was no room for more frames.
    DepthLimit = 1,
    /// Nothing describes the last frame, or one before a [`Frame::GAP`].
    NoUnwindData = 2,
    /// What describes the last frame is malformed.
    BadTable = 3,
    /// The stack or a section could not be read.
    UnreadableMemory = 4,
    /// The caller's stack pointer is not above the callee's.
    WrongDirection = 5,
    /// The caller's stack pointer is not aligned.
    MisalignedStack = 6,
    /// The return address is not in executable memory, or no call precedes it.
    BadReturnAddress = 7,
    /// The rule needs a register whose value in that frame is not known.
    UnknownRegister = 8,
    /// The stack goes on beyond its copy.
    StackCopyTooShort = 64,
}

/// One frame of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The file offset in `object`, or the virtual address when that is [`Frame::NO_OBJECT`].
    pub offset: u64,
    /// The object that holds the code.
    pub object: u32,
    /// How the frame was found.
    pub method: Method,
    /// `offset` is the next instruction to run, not a return address.
    pub interrupted: bool,
}

impl Frame {
    /// The object of code that no file backs.
    pub const NO_OBJECT: u32 = 0;
    /// Stands where frames may be missing: a frame pointer led past them, if there are any.
    pub const GAP: Self = Self {
        offset: 0,
        object: Self::NO_OBJECT,
        method: Method::FramePointer,
        interrupted: false,
    };

    /// `offset`, with what kind of address it is.
    #[inline]
    pub fn address(&self) -> CodeAddress {
        CodeAddress::new(self.offset, self.interrupted)
    }
}

/// A frame as the ioctl ABI lays it out, in two words: they take two stores, and its fields five.
pub type FrameWords = [u64; 2];

/// Where the second word has the object, the method and the flags.
const SHIFTS: [u32; 3] = if cfg!(target_endian = "big") { [32, 24, 16] } else { [0, 32, 40] };

impl From<Frame> for FrameWords {
    #[inline(always)]
    fn from(frame: Frame) -> Self {
        let [object, method, flags] = SHIFTS;
        let fields = (u64::from(frame.object) << object)
            | ((frame.method as u64) << method)
            | (u64::from(frame.interrupted) << flags);
        [frame.offset, fields]
    }
}

/// A frame's words and then its stack pointer, by which an interpreter's frames find their place.
pub type PlacedFrame = [u64; 3];

/// What a walk keeps of each frame.
pub trait FrameRecord {
    /// `frame`, whose stack pointer is `sp`.
    fn of(frame: Frame, sp: Address) -> Self;
}

impl<F: From<Frame>> FrameRecord for F {
    #[inline(always)]
    fn of(frame: Frame, _: Address) -> Self {
        frame.into()
    }
}

impl FrameRecord for PlacedFrame {
    #[inline(always)]
    fn of(frame: Frame, sp: Address) -> Self {
        let [offset, fields] = frame.into();
        [offset, fields, sp.0]
    }
}

/// The object and the offset of a frame.
pub fn place_of(&[offset, fields]: &FrameWords) -> (u32, u64) {
    let [object, ..] = SHIFTS;
    ((fields >> object) as u32, offset)
}

/// How many outermost frames two stacks share. `old` starts with its outermost frame, so that those
/// keep their places as it changes, and `new` with its innermost.
#[inline(never)]
pub fn shared_depth<F: PartialEq>(old: &[F], new: &[F]) -> usize {
    /// The loop is unrolled this far.
    const STEP: usize = 8;
    let most = old.len().min(new.len());
    let (old, new) = (old.get(..most), new.get(new.len().wrapping_sub(most)..));
    let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
    let differs = |(old, new): (&F, &F)| old != new;
    let mut depth = 0usize;
    for (old, new) in zip(old.chunks_exact(STEP), new.rchunks_exact(STEP)) {
        match zip(old, new.iter().rev()).position(differs) {
            Some(index) => return depth.wrapping_add(index),
            None => depth = depth.wrapping_add(STEP),
        }
    }
    let mut rest =
        zip(old.chunks_exact(STEP).remainder(), new.rchunks_exact(STEP).remainder().iter().rev());
    rest.position(differs).map_or(most, |index| depth.wrapping_add(index))
}
