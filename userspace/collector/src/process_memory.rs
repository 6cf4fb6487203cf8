// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The memory of a running process.

use std::io::IoSliceMut;

use nix::sys::uio::{process_vm_readv, RemoteIoVec};
use nix::unistd::Pid;
use runwind_handoff::LiveMemory;

/// The memory of a process, through the thread with this number. The main one may have exited.
pub struct ProcessMemory(pub u32);

impl ProcessMemory {
    /// Returns how much of `buffer` was filled.
    pub fn read_into(&self, address: u64, buffer: &mut [u8]) -> nix::Result<usize> {
        let remote = [RemoteIoVec { base: address as usize, len: buffer.len() }];
        process_vm_readv(Pid::from_raw(self.0 as i32), &mut [IoSliceMut::new(buffer)], &remote)
    }
}

impl LiveMemory for ProcessMemory {
    fn read(&self, address: u64, size: u64) -> Vec<u8> {
        let mut bytes = vec![0; size as usize];
        let length = self.read_into(address, &mut bytes).unwrap_or(0);
        bytes.truncate(length);
        bytes
    }
}
