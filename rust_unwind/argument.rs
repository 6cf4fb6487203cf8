// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Ioctl arguments, which carry their size so that they can grow. Sleeping contexts only.

use core::slice;

use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::uaccess::UserSlice;

use crate::sys::plain::{self, Plain};

/// The user's buffer at `address`.
pub(crate) fn user_slice(address: u64, size: usize) -> UserSlice {
    UserSlice::new(UserPtr::from_addr(address as usize), size)
}

/// Refuses a reserved field that is set, so that it can get a meaning later.
pub(crate) fn reserved(field: u32) -> Result {
    (field == 0).then_some(()).ok_or(EINVAL)
}

/// Where the user's argument is.
#[derive(Clone, Copy)]
pub(crate) struct Argument(pub(crate) u64);

impl Argument {
    /// Reads a `T` whose flags are among `known_flags`.
    pub(crate) fn read<T: Plain>(self, known_flags: u32) -> Result<T> {
        self.read_at_least(size_of::<T>(), known_flags).map(|(value, _)| value)
    }

    /// Returns the `T`, with zeros for the fields that the caller does not know, and how many of its
    /// bytes the caller has.
    fn read_at_least<T: Plain>(self, least_size: usize, known_flags: u32) -> Result<(T, usize)> {
        let mut start = user_slice(self.0, 8).reader();
        let (size, flags) = (start.read::<u32>()? as usize, start.read::<u32>()?);
        if size > PAGE_SIZE {
            return Err(E2BIG);
        }
        if size < least_size || flags & !known_flags != 0 {
            return Err(EINVAL);
        }
        let (mut value, known) = (T::default(), size.min(size_of::<T>()));
        let mut reader = user_slice(self.0, size).reader();
        reader.read_slice(
            plain::bytes_mut(slice::from_mut(&mut value)).get_mut(..known).ok_or(EINVAL)?,
        )?;
        // A newer program may send more, as long as it asks for nothing new.
        while !reader.is_empty() {
            if reader.read::<u8>()? != 0 {
                return Err(E2BIG);
            }
        }
        Ok((value, known))
    }

    /// Reads a `T`, lets `serve` fill in the answer, and writes it back.
    pub(crate) fn update<T: Plain>(
        self,
        known_flags: u32,
        serve: impl FnOnce(&mut T) -> Result,
    ) -> Result {
        self.update_grown(size_of::<T>(), known_flags, serve)
    }

    /// [`Argument::update`], for a `T` that was released with `first_size` bytes and has grown since.
    pub(crate) fn update_grown<T: Plain>(
        self,
        first_size: usize,
        known_flags: u32,
        serve: impl FnOnce(&mut T) -> Result,
    ) -> Result {
        let (mut value, known) = self.read_at_least(first_size, known_flags)?;
        serve(&mut value)?;
        let bytes = plain::bytes(slice::from_ref(&value)).get(..known).ok_or(EINVAL)?;
        user_slice(self.0, known).writer().write_slice(bytes)
    }

    pub(crate) fn write<T: Plain>(self, value: &T) -> Result {
        let bytes = plain::bytes(slice::from_ref(value));
        user_slice(self.0, bytes.len()).writer().write_slice(bytes)
    }
}
