// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions that an interpreter runs, and why some of their frames may be missing.

use std::sync::Arc;

/// A language whose frames are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Language {
    Python,
    Ruby,
    Php,
    JavaScript,
    Java,
}

/// A function, a method, a block or the body of a file, as its interpreter names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceFunction {
    /// With its class, where the interpreter has that.
    pub name: Vec<u8>,
    /// It is empty for a function that is built into the interpreter.
    pub file: Vec<u8>,
    /// Where it is defined, or 0.
    pub first_line: u32,
}

/// The functions that one interpreter's frames refer to by number.
pub trait SourceFunctions: Send + Sync {
    /// What they are written in.
    fn language(&self) -> Language;

    /// `None` if it has been forgotten.
    fn get(&self, number: u32) -> Option<Arc<SourceFunction>>;
}

/// Why an interpreter's frames are missing from a stack, or are not in their place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Omission {
    /// The layout of this version or build of the interpreter is not known.
    UnknownVersion,
    /// The module had not yet been told of the interpreter.
    TooEarly,
    /// The interpreter was changing its frames, or they are corrupt.
    HalfMade,
    /// Memory that a frame refers to could not be read.
    Unreadable,
    /// The stack has more frames than were asked for.
    DepthLimit,
    /// Finding the frames or copying their names took too long.
    WorkLimit,
    /// There was no room for the frames or their names.
    NoRoom,
    /// The frames are all there, but their place among the native ones is not known.
    Unplaced,
}

/// What stands in a stack besides native frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InterpretedFrame {
    /// A function that is running.
    Call {
        /// For [`SourceFunctions::get`].
        function: u32,
        /// From 1, or 0 if it is not known.
        line: u32,
    },
    /// A mark.
    Omitted(Omission),
}
