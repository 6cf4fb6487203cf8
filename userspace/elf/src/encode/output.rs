// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Integers of either byte order, put one by one into room that has been made for them.

use runwind_core::sframe::{ByteOrder, Width};

pub(super) struct Output<'a> {
    room: &'a mut [u8],
    order: ByteOrder,
    /// How many bytes have been written.
    pub size: usize,
}

impl<'a> Output<'a> {
    #[inline]
    pub(super) fn new(room: &'a mut [u8], order: ByteOrder) -> Self {
        Self { room, order, size: 0 }
    }

    /// Writes a record of at most `LIMIT` bytes if all its fields were of four. The compiler can then tell that
    /// most of its fields are in bounds.
    #[inline(always)]
    pub(super) fn record<const LIMIT: usize>(&mut self, write: impl Fn(&mut Output)) {
        let room = &mut self.room[self.size..][..LIMIT];
        self.size += match self.order {
            ByteOrder::Little => Output::new(room, ByteOrder::Little).size_after(write),
            ByteOrder::Big => Output::new(room, ByteOrder::Big).size_after(write),
        };
    }

    #[inline(always)]
    fn size_after(mut self, write: impl Fn(&mut Output)) -> usize {
        write(&mut self);
        self.size
    }

    #[inline(always)]
    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.room[self.size..self.size + bytes.len()].copy_from_slice(bytes);
        self.size += bytes.len();
    }

    #[inline(always)]
    pub(super) fn field(&mut self, value: u32, width: Width) {
        // Writing four bytes and keeping some is faster than a branch on the width.
        let size = 1 << width as usize;
        self.room[self.size..self.size + 4].copy_from_slice(&match self.order {
            ByteOrder::Little => value.to_le_bytes(),
            ByteOrder::Big => (value << (32 - 8 * size)).to_be_bytes(),
        });
        self.size += size;
    }

    #[inline]
    pub(super) fn i64(&mut self, value: i64) {
        self.bytes(&match self.order {
            ByteOrder::Little => value.to_le_bytes(),
            ByteOrder::Big => value.to_be_bytes(),
        });
    }
}
