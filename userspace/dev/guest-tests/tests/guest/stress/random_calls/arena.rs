// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Memory for arguments and buffers. It is far from all other, so a damaged pointer does no harm.

use nix::libc;

use crate::ioctl::stub::PAGE;

pub const SIZE: u64 = 64 * PAGE as u64;

pub struct Arena {
    pub start: u64,
}

impl Arena {
    /// It lasts as long as the process. No change of one bit leads from one thread's to another's.
    pub fn new(thread: u64) -> Self {
        let start = (0x11 + 0x0f * thread) << 32;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        // SAFETY: The mapping replaces nothing.
        let mapped = unsafe { libc::mmap(start as _, SIZE as usize, access, flags, -1, 0) };
        assert_eq!(mapped as u64, start);
        Self { start }
    }

    pub fn bytes(&self, address: u64, size: usize) -> &[u8] {
        assert!(address >= self.start && address + size as u64 <= self.start + SIZE);
        // SAFETY: That is in the mapping, which only this thread and its calls write to.
        unsafe { std::slice::from_raw_parts(address as *const u8, size) }
    }

    /// `T` must be a structure of the ABI's, or an integer.
    pub fn get<T: Copy>(&self, address: u64) -> T {
        // SAFETY: The bytes are there, and any make a valid `T`.
        unsafe { self.bytes(address, size_of::<T>()).as_ptr().cast::<T>().read_unaligned() }
    }

    /// Writes as much of `values` at `address` as lies in the arena.
    pub fn put<T: Copy>(&mut self, address: u64, values: &[T]) {
        if let Some(room) = (self.start + SIZE).checked_sub(address).filter(|&room| room <= SIZE) {
            let size = size_of_val(values).min(room as usize);
            // SAFETY: That much is in the mapping, to which there is no reference.
            unsafe { (address as *mut u8).copy_from(values.as_ptr().cast(), size) };
        }
    }
}
