// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a walk produces. The numbers are those of the ioctl ABI.

/// How a frame was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Method {
    /// It is the topmost frame.
    Registers = 0,
    /// Through an SFrame section in the target's memory.
    InPlace = 1,
    /// Through an uploaded table.
    Table = 2,
    /// Through the registers saved in a signal frame.
    Signal = 3,
    /// By assuming that the callee keeps a frame pointer.
    FramePointer = 4,
}

/// Why a walk stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum End {
    /// The last frame has no caller: the stack is complete.
    Outermost = 0,
    /// There was no room for more frames.
    DepthLimit = 1,
    /// Nothing describes the last frame.
    NoUnwindData = 2,
    /// What describes the last frame is malformed.
    BadTable = 3,
    /// The stack or a section could not be read.
    UnreadableMemory = 4,
    /// The caller's stack pointer is not above the callee's.
    WrongDirection = 5,
    /// The caller's stack pointer is not aligned.
    MisalignedStack = 6,
    /// The return address is not in executable memory.
    BadReturnAddress = 7,
    /// The rule needs a register whose value in that frame is not known.
    UnknownRegister = 8,
}

/// One frame of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
}
