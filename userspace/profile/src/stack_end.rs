// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Why a user stack ends.

use std::fmt;

use crate::End;

/// Where the walk stopped, or why there is no walk to go by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StackEnd {
    /// The walk came to this end.
    Walk(End),
    /// A kernel thread, or a thread in exec or exit.
    NoUserStack,
    /// The ring was full, or memory short.
    NoRoom,
    /// The thread could not be caught at rest.
    NotReached,
    /// The walk took too many reads of unwind data.
    WorkLimit,
    /// The session has too many objects to take in the last frame's.
    ObjectLimit,
    /// A frame pointer was followed that nothing shows to be the frame's own.
    Gap,
    /// Some of its frames were defined in a damaged part of the recording.
    Damaged,
    /// A reason that only a later version knows.
    Unknown,
}

/// Each end, its number in the ioctl ABI and in a recording, and how outputs spell it.
const ENDS: [(StackEnd, u8, &str); 17] = [
    walk(End::Outermost, "outermost frame"),
    walk(End::DepthLimit, "depth limit"),
    walk(End::NoUnwindData, "no unwind data"),
    walk(End::BadTable, "bad table"),
    walk(End::UnreadableMemory, "unreadable memory"),
    walk(End::WrongDirection, "stack went the wrong way"),
    walk(End::MisalignedStack, "misaligned stack"),
    walk(End::BadReturnAddress, "bad return address"),
    walk(End::UnknownRegister, "unknown register"),
    (StackEnd::NoUserStack, 9, "no user stack"),
    (StackEnd::NoRoom, 10, "no room"),
    (StackEnd::NotReached, 11, "thread not reached"),
    (StackEnd::WorkLimit, 12, "work limit"),
    (StackEnd::ObjectLimit, 13, "object limit"),
    walk(End::StackCopyTooShort, "stack copy too short"),
    (StackEnd::Gap, 65, "frames may be missing"),
    (StackEnd::Damaged, 66, "damaged recording"),
];
const UNKNOWN: (StackEnd, u8, &str) = (StackEnd::Unknown, 127, "unknown reason");

const fn walk(end: End, text: &'static str) -> (StackEnd, u8, &'static str) {
    (StackEnd::Walk(end), end as u8, text)
}

impl StackEnd {
    /// The last frame has no caller.
    pub const COMPLETE: Self = Self::Walk(End::Outermost);

    /// The end that has this number in the ioctl ABI and in a recording.
    #[inline(always)]
    pub fn from_code(code: u64) -> Self {
        ENDS.iter().find(|row| u64::from(row.1) == code).unwrap_or(&UNKNOWN).0
    }

    #[inline]
    fn row(self) -> &'static (Self, u8, &'static str) {
        ENDS.iter().find(|row| row.0 == self).unwrap_or(&UNKNOWN)
    }

    #[inline]
    pub(crate) fn code(self) -> u64 {
        self.row().1.into()
    }

    /// How every output spells it.
    pub fn text(self) -> &'static str {
        self.row().2
    }

    /// Whether the stack is complete. `None` if the thread has no user stack.
    pub fn completeness(self) -> Option<bool> {
        (self != Self::NoUserStack).then_some(self == Self::COMPLETE)
    }

    /// Whether frames are missing.
    pub fn is_incomplete(self) -> bool {
        self.completeness() == Some(false)
    }
}

impl From<End> for StackEnd {
    fn from(end: End) -> Self {
        Self::Walk(end)
    }
}

impl fmt::Display for StackEnd {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.text())
    }
}
