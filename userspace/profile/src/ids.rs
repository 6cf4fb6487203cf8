// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The numbers by which samples refer to things.

use std::num::NonZeroU32;

/// A name in the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameId(pub(crate) u32);

/// A frame in the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId(pub(crate) u32);

/// A place in the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PlaceId(pub(crate) u32);

/// A stack in the tables. Two stacks have the same frames exactly if their ids are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(pub(crate) u32);

impl StackId {
    /// The stack without frames.
    pub const EMPTY: Self = Self(0);
}

/// An id in the tables, which count up in order of arrival.
pub(crate) trait Id: Copy + PartialEq {
    /// The id that came `distance` later.
    fn after(self, distance: u32) -> Self;
}

macro_rules! ids {
    ($($type:ty),*) => {
        $(impl Id for $type {
            fn after(self, distance: u32) -> Self {
                Self(self.0 + distance)
            }
        })*
    };
}

ids!(NameId, FrameId, PlaceId, StackId);

/// An index into [`Description::events`](crate::Description::events).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventId(pub u32);

/// A file or the vDSO, as a session numbers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId(NonZeroU32);

impl ObjectId {
    /// `None` for the number of generated code, which is in no object.
    #[inline]
    pub fn new(number: u32) -> Option<Self> {
        NonZeroU32::new(number).map(Self)
    }

    /// The number that the module and the hand-off use.
    #[inline]
    pub fn number(self) -> u32 {
        self.0.get()
    }
}
