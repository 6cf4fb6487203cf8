// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The output: the core's frames and ends, and those that only userspace produces.

use runwind_core::trace as shared;

/// How a frame was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Method {
    /// It is the topmost frame.
    Registers,
    /// Through an object's `.sframe`, or a section that the process registered.
    InPlace,
    /// Through an uploaded table, or the function table of a Go program.
    Table,
    /// Through the registers saved in a signal frame.
    Signal,
    /// Through the callee's frame pointer, or the back chain.
    FramePointer,
    /// Through `.eh_frame` or `.debug_frame`.
    Dwarf,
    /// By reading the callee's instructions.
    Inferred,
}

impl From<shared::Method> for Method {
    fn from(method: shared::Method) -> Self {
        match method {
            shared::Method::Registers => Self::Registers,
            shared::Method::InPlace => Self::InPlace,
            shared::Method::Table => Self::Table,
            shared::Method::Signal => Self::Signal,
            shared::Method::FramePointer => Self::FramePointer,
        }
    }
}

/// Why a walk stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum End {
    /// The last frame has no caller: the stack is complete.
    Outermost,
    /// There was no room for more frames.
    DepthLimit,
    /// Nothing describes the last frame, or one before a [`Frame::GAP`], and its instructions
    /// leave doubt.
    NoUnwindData,
    /// What describes the last frame is malformed.
    BadTable,
    /// A rule leads to memory that was not copied.
    UnreadableMemory,
    /// The caller's stack pointer is not above the callee's.
    WrongDirection,
    /// The caller's stack pointer is not aligned.
    MisalignedStack,
    /// The return address is not in executable memory, or no call precedes it.
    BadReturnAddress,
    /// The rule needs a register whose value in that frame is not known.
    UnknownRegister,
    /// The stack goes on beyond its copy.
    StackCopyTooShort,
}

impl From<shared::End> for End {
    fn from(end: shared::End) -> Self {
        match end {
            shared::End::Outermost => Self::Outermost,
            shared::End::DepthLimit => Self::DepthLimit,
            shared::End::NoUnwindData => Self::NoUnwindData,
            shared::End::BadTable => Self::BadTable,
            shared::End::UnreadableMemory => Self::UnreadableMemory,
            shared::End::WrongDirection => Self::WrongDirection,
            shared::End::MisalignedStack => Self::MisalignedStack,
            shared::End::BadReturnAddress => Self::BadReturnAddress,
            shared::End::UnknownRegister => Self::UnknownRegister,
        }
    }
}

/// One frame of a stack.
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
    pub const NO_OBJECT: u32 = shared::Frame::NO_OBJECT;
    /// Stands where frames may be missing: a frame pointer led past them, if there are any.
    pub const GAP: Self = Self {
        offset: 0,
        object: Self::NO_OBJECT,
        method: Method::FramePointer,
        interrupted: false,
    };
}

impl From<shared::Frame> for Frame {
    fn from(shared::Frame { offset, object, method, interrupted }: shared::Frame) -> Self {
        Self { offset, object, method: method.into(), interrupted }
    }
}

/// A whole stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finished {
    /// Its frames, innermost first, the module's included.
    pub frames: Vec<Frame>,
    /// Why there are no more.
    pub end: End,
}
