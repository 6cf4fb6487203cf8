// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A sample, before and after its frames are named.

use std::fmt;

use runwind_core::trace;

use crate::{EventId, NameId, StackId, Value};

/// Defines an enum from one list of its variants, their numbers and their text.
macro_rules! numbered {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal, $text:literal;)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum $name {
            $($(#[$doc])* $variant = $code,)*
        }

        impl $name {
            /// The value that has this number in the ioctl ABI and in a recording, or `Unknown`.
            #[inline]
            pub fn from_code(code: impl Into<u64>) -> Self {
                match code.into() {
                    $($code => Self::$variant,)*
                    _ => Self::Unknown,
                }
            }

            /// How every output spells it.
            pub fn text(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(self.text())
            }
        }
    };
}

numbered! {
    /// How a frame was found. Numbers below 64 are the module's.
    Method {
        /// It is the topmost user frame.
        Registers = 0, "registers";
        /// Through an SFrame section in the target's memory.
        InPlace = 1, "sframe";
        /// Through an uploaded table.
        Table = 2, "table";
        /// Through the registers saved in a signal frame.
        Signal = 3, "signal";
        /// Through the callee's frame pointer.
        FramePointer = 4, "frame pointer";
        /// Through DWARF CFI, after a hand-off.
        Dwarf = 64, "dwarf";
        /// By reading the callee's instructions, after a hand-off.
        Inferred = 65, "inferred";
        /// By the kernel's own unwinder: it is a kernel frame.
        Kernel = 66, "kernel";
        /// It is no frame, but marks where some may be missing.
        Gap = 80, "gap";
        /// In a way that only a later version knows.
        Unknown = 127, "unknown";
    }
}

impl Method {
    /// Whether no unwind data vouches for the frame.
    pub fn is_guess(self) -> bool {
        matches!(self, Self::FramePointer | Self::Inferred | Self::Unknown)
    }
}

impl From<trace::Method> for Method {
    fn from(method: trace::Method) -> Self {
        Self::from_code(method as u8)
    }
}

numbered! {
    /// Why a user stack ends. Numbers below 64 are the module's.
    End {
        /// The last frame has no caller: the stack is complete.
        Outermost = 0, "outermost frame";
        /// There were more frames than allowed.
        DepthLimit = 1, "depth limit";
        /// Nothing describes the last frame.
        NoUnwindData = 2, "no unwind data";
        /// What describes the last frame is malformed.
        BadTable = 3, "bad table";
        /// The stack or a section could not be read.
        UnreadableMemory = 4, "unreadable memory";
        /// The caller's stack pointer is not above the callee's.
        WrongDirection = 5, "stack went the wrong way";
        /// The caller's stack pointer is not aligned.
        MisalignedStack = 6, "misaligned stack";
        /// The return address is not in executable memory.
        BadReturnAddress = 7, "bad return address";
        /// The rule needs a register whose value is not known.
        UnknownRegister = 8, "unknown register";
        /// A kernel thread, or a thread in exec or exit.
        NoUserStack = 9, "no user stack";
        /// The ring was full, or memory short.
        NoRoom = 10, "no room";
        /// The thread could not be caught at rest.
        NotReached = 11, "thread not reached";
        /// The walk took too many reads of unwind data.
        WorkLimit = 12, "work limit";
        /// The session has too many objects to take in the last frame's.
        ObjectLimit = 13, "object limit";
        /// The walk left the part of the stack that the hand-off carried.
        StackCopyTooShort = 64, "stack copy too short";
        /// A frame pointer was followed that nothing shows to be the frame's own.
        Gap = 65, "frames may be missing";
        /// Some of its frames were defined in a damaged part of the recording.
        Damaged = 66, "damaged recording";
        /// A reason that only a later version knows.
        Unknown = 127, "unknown reason";
    }
}

impl End {
    /// Whether frames are missing. None are from a thread that has no user stack.
    pub fn is_incomplete(self) -> bool {
        !matches!(self, Self::Outermost | Self::NoUserStack)
    }
}

impl From<trace::End> for End {
    fn from(end: trace::End) -> Self {
        Self::from_code(end as u8)
    }
}

numbered! {
    /// What a probed instruction is to its function.
    SiteKind {
        /// The function's first instruction.
        Entry = 0, "entry";
        /// The function returns.
        Return = 1, "return";
        /// The function goes on in another.
        TailCall = 2, "tail call";
        /// Any other instruction.
        Offset = 3, "offset";
        /// A kind that only a later version knows.
        Unknown = 127, "unknown";
    }
}

/// Where a probe fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The probed function, which need not have a frame of its own.
    pub function: NameId,
    /// From the function's start. A cold part may lie before that.
    pub offset: i64,
    /// What the instruction is to the function.
    pub kind: SiteKind,
}

/// A named value that came with a sample, such as an argument of a probe.
#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    /// What the user calls it.
    pub name: NameId,
    /// What it was when the sample was taken.
    pub value: Value,
}

/// A user frame as an unwinder found it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RawFrame {
    /// The file offset in `object`, or the virtual address if that is 0.
    pub offset: u64,
    /// As given to [`Symbolizer::add_object`](crate::Symbolizer::add_object); 0 for generated code.
    pub object: u32,
    /// How the frame was found.
    pub method: Method,
    /// `offset` is the next instruction to run, not a return address.
    pub interrupted: bool,
}

impl From<trace::Frame> for RawFrame {
    fn from(trace::Frame { offset, object, method, interrupted }: trace::Frame) -> Self {
        Self { offset, object, method: method.into(), interrupted }
    }
}

/// A sample whose frames have no names yet.
#[derive(Clone, Copy, Debug)]
pub struct RawSample<'a> {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    /// The process, in the profiler's PID namespace.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// Where the thread ran.
    pub cpu: u32,
    /// The thread's `comm`. A NUL ends it.
    pub process: &'a [u8],
    /// Kernel addresses, innermost first. All but the first are return addresses.
    pub kernel: &'a [u64],
    /// User frames, innermost first.
    pub user: &'a [RawFrame],
    /// Why `user` ends.
    pub end: End,
    /// Userspace finished the walk.
    pub handed_off: bool,
    /// How much it counts, in the profile's [`Quantity`](crate::Quantity).
    pub weight: u64,
    /// The thread left the CPU with these stacks at `time`, and stayed away for `weight`.
    pub off_cpu: bool,
    /// A probe took the sample.
    pub is_hit: bool,
}

/// A sample whose names and stacks are in [`Tables`](crate::Tables).
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    pub time: u64,
    /// The process, in the profiler's PID namespace.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// Where the thread ran.
    pub cpu: u32,
    /// The thread's `comm`.
    pub process: NameId,
    /// Empty if the thread was in user mode.
    pub kernel: StackId,
    /// As far as it could be walked.
    pub user: StackId,
    /// Why `user` ends.
    pub end: End,
    /// Userspace finished the walk.
    pub handed_off: bool,
    /// How much it counts, in the profile's [`Quantity`](crate::Quantity).
    pub weight: u64,
    /// The thread left the CPU with these stacks at `time`, and stayed away for `weight`.
    pub off_cpu: bool,
    /// What took the sample.
    pub event: EventId,
    /// Where the probe fired, if the sample is a hit.
    pub site: Option<Site>,
    /// The arguments of a hit, in the order in which they were asked for.
    pub attributes: Vec<Attribute>,
}

impl Sample {
    /// `raw` with its names and stacks. Its event is the first, and it has no attributes yet.
    pub fn new(raw: &RawSample<'_>, process: NameId, kernel: StackId, user: StackId) -> Self {
        Self {
            time: raw.time,
            pid: raw.pid,
            tid: raw.tid,
            cpu: raw.cpu,
            process,
            kernel,
            user,
            end: raw.end,
            handed_off: raw.handed_off,
            weight: raw.weight,
            off_cpu: raw.off_cpu,
            event: EventId::default(),
            site: None,
            attributes: Vec::new(),
        }
    }
}
