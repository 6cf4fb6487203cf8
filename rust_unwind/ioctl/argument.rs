// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Ioctl arguments, which carry their size so that they can grow. Sleeping contexts only.

use kernel::alloc::Allocator;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::transmute::{AsBytes, FromBytes};
use kernel::uaccess::UserSlice;

use crate::arch::Native;
use crate::runwind_core::arch::Arch;
use crate::runwind_core::fetch::{Invalid, Operation, Step};
use crate::sys::charged;
use crate::uapi;

/// The user's buffer at `address`.
pub(super) fn user_slice(address: u64, size: usize) -> UserSlice {
    UserSlice::new(UserPtr::from_addr(address as usize), size)
}

/// Reads the user's array at `address` through `parse`. The caller has bounded `count`.
pub(super) fn read_array<T: FromBytes, U, A: Allocator>(
    address: u64,
    count: u32,
    mut parse: impl FnMut(T) -> Result<U>,
) -> Result<Vec<U, A>> {
    let mut reader = user_slice(address, size_of::<T>().saturating_mul(count as usize)).reader();
    let mut values = Vec::with_capacity(count as usize, charged())?;
    for _ in 0..count {
        values.push(parse(reader.read()?)?, charged())?;
    }
    Ok(values)
}

/// Reads the user's steps, of which there may be `most`. `validate` is also given the number of registers.
pub(super) fn read_steps(
    address: u64,
    count: u32,
    most: usize,
    validate: impl FnOnce(&[Step], u64) -> Result<(), Invalid>,
) -> Result<KVec<Step>> {
    if count as usize > most {
        return Err(ERANGE);
    }
    let steps: KVec<_> = read_array(address, count, |step: uapi::rust_unwind_step| {
        reserved(step.reserved)?;
        let operation = Operation::from_code(step.operation).ok_or(EINVAL)?;
        Ok(Step { operation, operand: step.operand })
    })?;
    match validate(&steps, Native::CONVENTION.general_registers.into()) {
        Ok(()) => Ok(steps),
        Err(Invalid::TooLarge) => Err(ERANGE),
        Err(Invalid::Malformed | Invalid::ReadsKernel) => Err(EINVAL),
    }
}

/// Refuses a reserved field that is set, so that it can get a meaning later.
pub(super) fn reserved(field: u32) -> Result {
    if field != 0 {
        return Err(EINVAL);
    }
    Ok(())
}

/// Where the user's argument is.
#[derive(Clone, Copy)]
pub(super) struct Argument(pub(super) u64);

impl Argument {
    /// Reads a `T` whose flags are among `known_flags`.
    pub(super) fn read<T: AsBytes + FromBytes + Default>(self, known_flags: u32) -> Result<T> {
        Ok(self.read_grown(size_of::<T>(), known_flags)?.0)
    }

    /// Reads a `T` that was released with `first_size` bytes. Returns it, with zeros for the fields
    /// that the caller does not know, and how many of its bytes the caller has.
    pub(super) fn read_grown<T: AsBytes + FromBytes + Default>(
        self,
        first_size: usize,
        known_flags: u32,
    ) -> Result<(T, usize)> {
        let mut start = user_slice(self.0, 8).reader();
        let (size, flags) = (start.read::<u32>()? as usize, start.read::<u32>()?);
        if size > PAGE_SIZE {
            return Err(E2BIG);
        }
        if size < first_size || flags & !known_flags != 0 {
            return Err(EINVAL);
        }
        let (mut value, known) = (T::default(), size.min(size_of::<T>()));
        let mut reader = user_slice(self.0, size).reader();
        reader.read_slice(value.as_bytes_mut().get_mut(..known).ok_or(EINVAL)?)?;
        // A newer program may send more, as long as it asks for nothing new.
        while !reader.is_empty() {
            if reader.read::<u8>()? != 0 {
                return Err(E2BIG);
            }
        }
        Ok((value, known))
    }

    /// Reads a `T`, lets `serve` fill in the answer, and writes it back.
    pub(super) fn update<T: AsBytes + FromBytes + Default>(
        self,
        known_flags: u32,
        serve: impl FnOnce(&mut T) -> Result,
    ) -> Result {
        let mut value = self.read(known_flags)?;
        serve(&mut value)?;
        self.write(&value, size_of::<T>())
    }

    /// Writes the first `size` bytes of `value`.
    pub(super) fn write<T: AsBytes>(self, value: &T, size: usize) -> Result {
        user_slice(self.0, size).writer().write_slice(value.as_bytes().get(..size).ok_or(EINVAL)?)
    }
}
