// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The records of a block, encoded in place.

use super::varint;

/// A kind and a length, if each takes one byte.
const SHORT_HEADER: usize = 2;

pub(super) struct RecordBuffer {
    /// It is longer than its content, so that room is checked once for many fields.
    bytes: Vec<u8>,
    /// Where the whole records end. The next one's body starts a short header later.
    whole: usize,
    end: usize,
}

impl Default for RecordBuffer {
    fn default() -> Self {
        Self { bytes: Vec::new(), whole: 0, end: SHORT_HEADER }
    }
}

impl RecordBuffer {
    #[inline]
    pub(super) fn records(&self) -> &[u8] {
        &self.bytes[..self.whole]
    }

    pub(super) fn clear(&mut self) {
        (self.whole, self.end) = (0, SHORT_HEADER);
    }

    /// At least `size` bytes after the content.
    #[inline(always)]
    fn room(&mut self, size: usize) -> &mut [u8] {
        if self.bytes.get(self.end..).is_none_or(|room| room.len() < size) {
            self.grow(self.end + size);
        }
        &mut self.bytes[self.end..]
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        self.bytes.resize(2 * size, 0);
    }

    /// Adds numbers to the body of the next record.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        fields: impl IntoIterator<Item = u64, IntoIter: ExactSizeIterator>,
    ) {
        let fields = fields.into_iter();
        if fields.len() <= varint::MOST_IN_ROOM {
            self.push_few(fields);
        } else {
            self.push_many(fields);
        }
    }

    #[inline(always)]
    fn push_few(&mut self, fields: impl Iterator<Item = u64>) {
        let room = self.room(size_of::<varint::Room>()).first_chunk_mut().expect("it is that long");
        let length = fields.fold(0, |position, field| varint::write(room, position, field));
        self.end += usize::from(length);
    }

    #[inline(never)]
    fn push_many(&mut self, mut fields: impl ExactSizeIterator<Item = u64>) {
        while fields.len() > 0 {
            self.push_few(fields.by_ref().take(varint::MOST_IN_ROOM));
        }
    }

    pub(super) fn push_raw(&mut self, bytes: &[u8]) {
        self.room(bytes.len())[..bytes.len()].copy_from_slice(bytes);
        self.end += bytes.len();
    }

    pub(super) fn push_string(&mut self, bytes: &[u8]) {
        self.push([bytes.len() as u64]);
        self.push_raw(bytes);
    }

    /// Makes a record of what has been pushed. `kind` is below 128.
    #[inline(always)]
    pub(super) fn end_record(&mut self, kind: u64) {
        let length = self.end - self.whole - SHORT_HEADER;
        match self.bytes.get_mut(self.whole..self.end) {
            Some([first, second, ..]) if length < 0x80 => {
                (*first, *second) = (kind as u8, length as u8)
            }
            _ => self.write_long_header(kind, length),
        }
        (self.whole, self.end) = (self.end, self.end + SHORT_HEADER);
    }

    #[cold]
    fn write_long_header(&mut self, kind: u64, length: usize) {
        let mut header = [0; size_of::<varint::Room>()];
        let after_kind = varint::write(&mut header, 0, kind);
        let size = varint::write(&mut header, after_kind, length as u64).into();
        self.room(size);
        self.bytes.copy_within(self.whole + SHORT_HEADER..self.end, self.whole + size);
        self.bytes[self.whole..][..size].copy_from_slice(&header[..size]);
        self.end = self.whole + size + length;
    }
}
