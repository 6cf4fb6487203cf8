// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What each interpreter's folder says of an object.

use std::ops::Range;

use runwind_client::{Value, Values};
use runwind_core::fetch::Step;
use runwind_symbols::Language;

use crate::code::Definition;
use crate::placement::{self, Placement};

/// An interpreter in an object. All addresses are link-time ones.
pub(crate) struct Runtime {
    pub(crate) language: Language,
    /// The native function that runs interpreted frames, with its cold part. Each of its frames
    /// has an anchor.
    pub(crate) evaluator: Vec<Range<u64>>,
    /// The interpreter's own machinery, without any program that embeds it.
    pub(crate) own_code: Vec<Range<u64>>,
    /// The error says what is not known, such as "Python 3.8".
    pub(crate) layout: Result<Box<dyn Layout>, String>,
}

/// How one version of an interpreter keeps its frames.
pub(crate) trait Layout: Send + Sync {
    /// The steps that find a thread's frames.
    fn steps(&self) -> Vec<Step>;

    /// The code at `address`, from the values that the steps have copied. A target may have written
    /// anything there.
    fn decode(&self, address: u64, values: Copied<'_>) -> Option<Definition>;

    /// Puts what the steps have found among the native frames.
    fn placement(&self) -> Placement {
        placement::place
    }
}

/// The values of a definition, in order. Each is `None` if it could not be read.
pub(crate) struct Copied<'a> {
    pub(crate) values: Values<'a>,
    /// Later definitions may refer to this one by its number, and to none before the `oldest`.
    pub(crate) number: u32,
    pub(crate) oldest: u32,
}

impl<'a> Copied<'a> {
    pub(crate) fn number(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(self.bytes()?.try_into().ok()?))
    }

    pub(crate) fn bytes(&mut self) -> Option<&'a [u8]> {
        Some(self.maybe_cut()?.0)
    }

    /// The bytes, and whether they are only the first of more.
    pub(crate) fn maybe_cut(&mut self) -> Option<(&'a [u8], bool)> {
        match self.values.next()? {
            Value::Whole(bytes) => Some((bytes, false)),
            Value::Cut(bytes) => Some((bytes, true)),
            Value::Fault => None,
        }
    }
}
