// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The input: what the module copied out of a thread.

use std::ops::Range;

pub use runwind_core::arch::Architecture;

use crate::{End, Frame};

/// A run of executable memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Its first byte.
    pub start: u64,
    /// The byte after its last.
    pub end: u64,
    /// Where `start` is in the object's file. It equals `start` when there is no object.
    pub file_offset: u64,
    /// The object mapped there, or [`Frame::NO_OBJECT`] for generated code.
    pub object: u32,
    /// The addresses of the SFrame section that the process registered for this code.
    pub section: Option<Range<u64>>,
}

impl Mapping {
    /// Whether `address` is in it.
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        self.start <= address && address < self.end
    }

    /// Where `address` is in the object's file.
    #[inline]
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.file_offset)
    }
}

/// A copy of some of the process's memory: stack, generated code, a section or Go's state.
#[derive(Clone, Copy, Debug)]
pub struct Chunk<'a> {
    /// Where the first byte was.
    pub address: u64,
    /// The copy.
    pub bytes: &'a [u8],
}

impl<'a> Chunk<'a> {
    /// Its bytes from `address` on.
    #[inline]
    fn bytes_from(&self, address: u64) -> &'a [u8] {
        let skipped = address.checked_sub(self.address).and_then(|size| usize::try_from(size).ok());
        skipped.and_then(|skipped| self.bytes.get(skipped..)).unwrap_or(&[])
    }
}

/// A return address that a uretprobe has replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hijack {
    /// The caller's stack pointer.
    pub sp: u64,
    /// Where the function really returns to.
    pub return_address: u64,
    /// The address that stands in its place.
    pub trampoline: u64,
}

/// How far the module got.
#[derive(Clone, Copy, Debug)]
pub struct Walked<'a> {
    /// Its frames, innermost first.
    pub frames: &'a [Frame],
    /// The virtual address of the last frame.
    pub last_pc: u64,
    /// The last frame's stack pointer.
    pub last_sp: u64,
    /// The last frame's frame pointer register, if it is known.
    pub last_fp: Option<u64>,
}

/// The state of a thread whose walk is to be finished.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot<'a> {
    /// The instruction set that it runs.
    pub architecture: Architecture,
    /// The next instruction to run.
    pub pc: u64,
    /// Its registers, by the 64-bit architecture's DWARF numbers.
    pub registers: [u64; 32],
    /// Bit N is set if `registers[N]` is valid.
    pub known_registers: u32,
    /// The stack pointer that the program started with.
    pub initial_sp: u64,
    /// The bits of a saved return address that are no tag or signature.
    pub return_address_mask: u64,
    /// The return addresses that have been replaced, innermost first.
    pub hijacks: &'a [Hijack],
    /// The stack is larger than its copy.
    pub stack_cut: bool,
    /// What the module found. Without it, the walk starts from the registers.
    pub walked: Option<Walked<'a>>,
    /// The process's executable memory, in any order. Address order is the fastest to search.
    pub mappings: &'a [Mapping],
    /// The memory that was copied, in any order.
    pub memory: &'a [Chunk<'a>],
}

/// The registers of a thread that few stacks need. Each is 0 if it is not known.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SpecialRegisters {
    /// Where its thread-local variables are. Go keeps one there that leads to its other stack.
    pub thread_pointer: u64,
    /// The bytes of a vector on arm64, which the size of a frame with SVE variables depends on.
    pub vector_length: u64,
}

impl<'a> Snapshot<'a> {
    /// A thread of which nothing is known, to take the remaining fields from.
    pub fn blank(architecture: Architecture) -> Self {
        Self {
            architecture,
            pc: 0,
            registers: [0; 32],
            known_registers: 0,
            initial_sp: 0,
            return_address_mask: u64::MAX,
            hijacks: &[],
            stack_cut: false,
            walked: None,
            mappings: &[],
            memory: &[],
        }
    }

    /// Where a call returns to, given the address that it `saved` and the caller's `sp`.
    #[inline]
    pub(crate) fn return_address(&self, saved: u64, sp: u64) -> u64 {
        let address = saved & self.return_address_mask;
        let hijack =
            self.hijacks.iter().find(|hijack| (hijack.trampoline, hijack.sp) == (address, sp));
        hijack.map_or(address, |hijack| hijack.return_address)
    }

    /// The longest run of copied bytes that starts at `address`.
    pub(crate) fn bytes_from(&self, address: u64) -> &'a [u8] {
        let runs = self.memory.iter().map(|chunk| chunk.bytes_from(address));
        runs.max_by_key(|bytes| bytes.len()).unwrap_or(&[])
    }

    /// The number of `size` bytes at `address`, in the architecture's byte order.
    #[inline]
    pub(crate) fn number(&self, address: u64, size: u8) -> Result<u64, End> {
        let has_all = |bytes: &&[u8]| bytes.len() >= size.into();
        let bytes =
            self.memory.iter().map(|chunk| chunk.bytes_from(address)).find(has_all).unwrap_or(&[]);
        let is_big_endian = self.architecture.convention().is_big_endian;
        let append = |high, &low| high << 8 | u64::from(low);
        match bytes.first_chunk::<8>() {
            Some(&word) if size == 8 && is_big_endian => Ok(u64::from_be_bytes(word)),
            Some(&word) if size == 8 => Ok(u64::from_le_bytes(word)),
            _ => match bytes.get(..size.into()) {
                Some(bytes) if is_big_endian => Ok(bytes.iter().fold(0, append)),
                Some(bytes) => Ok(bytes.iter().rfold(0, append)),
                None if self.stack_cut => Err(End::StackCopyTooShort),
                None => Err(End::UnreadableMemory),
            },
        }
    }
}
