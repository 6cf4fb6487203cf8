// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kinds of place at which a probe fires, as probes plan them and outputs show them.

/// What a probed instruction is to its function. The numbers are those of a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SiteKind {
    /// The function's first instruction.
    Entry = 0,
    /// The function returns.
    Return = 1,
    /// The function goes on in another.
    TailCall = 2,
    /// Any other instruction.
    Offset = 3,
    /// A tracepoint of the kernel's, or a USDT probe.
    Tracepoint = 4,
    /// A kind that only a later version knows.
    Unknown = 127,
}

impl SiteKind {
    /// The kind that has this number.
    pub fn from_code(code: u64) -> Self {
        let known = [Self::Entry, Self::Return, Self::TailCall, Self::Offset, Self::Tracepoint];
        known.into_iter().find(|&kind| kind as u64 == code).unwrap_or(Self::Unknown)
    }

    /// How every output spells it.
    pub fn text(self) -> &'static str {
        match self {
            Self::Entry => "entry",
            Self::Return => "return",
            Self::TailCall => "tail call",
            Self::Offset => "offset",
            Self::Tracepoint => "tracepoint",
            Self::Unknown => "unknown",
        }
    }
}
