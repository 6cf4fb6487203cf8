// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The two wire types of protocol buffers that pprof needs.

use crate::recording::varint;

const NUMBER: u64 = 0;
const BYTES: u64 = 2;

#[derive(Default)]
pub(super) struct Message(Vec<u8>);

impl Message {
    /// From pairs of a field and its number.
    pub(super) fn of(fields: impl IntoIterator<Item = (u64, u64)>) -> Self {
        let mut message = Self::default();
        for (field, value) in fields {
            message.number(field, value);
        }
        message
    }

    pub(super) fn number(&mut self, field: u64, value: u64) -> &mut Self {
        varint::push(&mut self.0, field << 3 | NUMBER);
        varint::push(&mut self.0, value);
        self
    }

    pub(super) fn bytes(&mut self, field: u64, bytes: &[u8]) -> &mut Self {
        varint::push(&mut self.0, field << 3 | BYTES);
        varint::push(&mut self.0, bytes.len() as u64);
        self.0.extend_from_slice(bytes);
        self
    }

    pub(super) fn message(&mut self, field: u64, message: &Self) -> &mut Self {
        self.bytes(field, &message.0)
    }

    pub(super) fn packed(&mut self, field: u64, values: impl Iterator<Item = u64>) -> &mut Self {
        let mut bytes = Vec::new();
        values.for_each(|value| varint::push(&mut bytes, value));
        self.bytes(field, &bytes)
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}
