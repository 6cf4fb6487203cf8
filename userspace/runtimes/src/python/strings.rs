// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `str` objects, which have 1, 2 or 4 bytes for each character.

use runwind_steps::{Routine, Variable};

use crate::runtime::Copied;

/// The bytes of a name or a path that are copied.
const MOST_BYTES: u64 = 16 << 10;
/// A byte of a file's name that is not UTF-8 is kept as one of these.
const ESCAPED_BYTES: std::ops::RangeInclusive<u32> = 0xdc80..=0xdcff;

pub(super) struct Strings {
    length: u64,
    state: u64,
    /// Where the characters of an ASCII string are, and those of another or the pointer to them.
    ascii_data: u64,
    other_data: u64,
    /// The positions of bit fields in the state.
    kind_shift: u64,
    compact_bit: u64,
    ascii_bit: u64,
}

impl Strings {
    pub(super) fn new(minor: u8, is_free_threaded: bool) -> Self {
        let length = if is_free_threaded { 32 } else { 16 };
        let (ascii_data, other_data) =
            if minor < 12 { (48, 72) } else { (length + 24, length + 40) };
        let kind = if is_free_threaded && minor >= 14 { 8 } else { 2 };
        // Bit fields are given out from the most significant end on such a machine.
        let shift = |before: u64, width: u64| {
            if cfg!(target_endian = "big") {
                32 - before - width
            } else {
                before
            }
        };
        let (compact_bit, ascii_bit) = (1 << shift(kind + 3, 1), 1 << shift(kind + 4, 1));
        Self {
            length,
            state: length + 16,
            ascii_data,
            other_data,
            kind_shift: shift(kind, 3),
            compact_bit,
            ascii_bit,
        }
    }

    /// Sets `data` and `size` to the characters of `string`.
    pub(super) fn locate(
        &self,
        steps: &mut Routine,
        string: Variable,
        [data, size]: [Variable; 2],
    ) {
        let (state, usual) = (string.field(self.state, 4), self.compact_bit | self.ascii_bit);
        steps.set(data, string.get() + self.ascii_data);
        steps.set(size, string.word(self.length));
        steps.when((state.clone() & usual) ^ usual, |steps| {
            steps.set(size, size.get() * ((state.clone() >> self.kind_shift) & 7));
            steps.set(data, string.get() + self.other_data);
            steps.unless(state & self.compact_bit, |steps| steps.set(data, data.word(0)));
        });
    }

    /// Adds the two values that [`decode`](Self::decode) takes.
    pub(super) fn copy(&self, steps: &mut Routine, string: Variable, [data, size]: [Variable; 2]) {
        self.locate(steps, string, [data, size]);
        steps.copy_number(string.field(self.state, 4));
        steps.copy_bytes(data, size, MOST_BYTES);
    }

    /// The string as UTF-8, but for the bytes that it has escaped.
    pub(super) fn decode(&self, values: &mut Copied<'_>) -> Option<Vec<u8>> {
        let (state, data) = (values.number()?, values.bytes()?);
        let characters: Vec<u32> = match (state >> self.kind_shift) & 7 {
            1 => data.iter().copied().map(u32::from).collect(),
            2 => data.as_chunks().0.iter().map(|&unit| u16::from_ne_bytes(unit).into()).collect(),
            4 => data.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect(),
            _ => return None,
        };
        let mut text = Vec::with_capacity(data.len());
        for code in characters {
            if ESCAPED_BYTES.contains(&code) {
                text.push(code as u8);
            } else {
                let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
                text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        Some(text)
    }
}
