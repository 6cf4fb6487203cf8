// SPDX-License-Identifier: GPL-2.0 OR MIT

//! V8's strings. One may be a tree of others, a slice of another, or lie outside the heap.

use runwind_steps::{Expression, Routine, Variable};

use super::objects::{Object, TAG};
use super::routine::Builder;
use crate::runtime::Copied;

const LENGTH: u64 = 12;
/// The characters of a flat string, or the first string that any other refers to.
pub(super) const CONTENT: u64 = 16;
/// The second half of a pair, the start of a slice, or the characters outside the heap.
const MORE: u64 = 24;
/// Bits of a string's type.
const NO_STRING: u64 = 0xff80;
const SHAPE: u64 = 7;
const PAIR: u64 = 1;
const EXTERNAL: u64 = 2;
const SLICE: u64 = 3;
const IS_INDIRECT: u64 = 1;
const IS_NARROW: u64 = 8;
/// Only a C++ method knows where such an external string is.
const IS_UNCACHED: u64 = 16;
/// No piece that is copied has more bytes.
const MOST_BYTES: u64 = 128 << 10;

pub(super) fn length(string: Variable) -> Expression {
    string.raw(LENGTH, 4)
}

/// 0 if a string of this type is flat, with one byte for each character.
pub(super) fn unless_flat_and_narrow(type_: Variable) -> Expression {
    type_.get() & (NO_STRING | SHAPE | IS_NARROW) ^ IS_NARROW
}

/// Lowers `variable` to `most`.
pub(super) fn limit(steps: &mut Routine, variable: Variable, most: Expression) {
    steps.when(most.clone().is_below(variable), |steps| steps.set(variable, most));
}

#[derive(Clone, Copy)]
pub(super) struct Strings<'a> {
    builder: Builder<'a>,
    /// What [`Strings::copy`] copies: the characters of `string` from `at` to `end`.
    pub(super) string: Variable,
    pub(super) at: Variable,
    pub(super) end: Variable,
    piece: Variable,
    offset: Variable,
    count: Variable,
}

impl<'a> Strings<'a> {
    pub(super) fn new(builder: Builder<'a>, steps: &mut Routine) -> Self {
        let [string, at, end, piece, offset, count] = steps.variables();
        Self { builder, string, at, end, piece, offset, count }
    }

    /// Sets `string` to `value` if that is a string with any characters, or else to 0.
    pub(super) fn choose(&self, steps: &mut Routine, value: Expression) {
        let Self { builder, string, .. } = *self;
        let [none, done] = steps.labels();
        steps.set(string, value);
        steps.jump_unless(string.get() & TAG, none);
        builder.read_type(steps, string);
        steps.jump_if(builder.scratch.get() & NO_STRING, none);
        steps.jump_if(length(string), done);
        steps.place(none);
        steps.set(string, 0);
        steps.place(done);
    }

    /// Copies up to `most` characters of `string`, which may be 0.
    pub(super) fn copy_start(&self, steps: &mut Routine, most: u64) {
        steps.set(self.at, 0);
        steps.set(self.end, length(self.string).or_zero());
        limit(steps, self.end, most.into());
        self.copy(steps);
    }

    /// Copies the width and the bytes of each piece, and then 0. Steps have no stack, so each piece is
    /// searched for from the root.
    pub(super) fn copy(&self, steps: &mut Routine) {
        let Self { builder, string, at, end, piece, offset, count } = *self;
        let type_ = builder.scratch;
        let is_not = |shape: u64| type_.get() & SHAPE ^ shape;
        steps.repeat_while(at.get().is_below(end), |steps| {
            let [descend, into_first, flat] = steps.labels();
            steps.set(piece, string);
            steps.set(offset, at);
            steps.set(count, end.get() - at);
            steps.place(descend);
            builder.read_type(steps, piece);
            steps.require(
                (type_.get() & NO_STRING).equals(0) & offset.get().is_below(length(piece)),
            );
            limit(steps, count, length(piece) - offset);
            steps.jump_unless(type_.get() & IS_INDIRECT, flat);
            steps.unless(is_not(SLICE), |steps| steps.set(offset, piece.integer(MORE) + offset));
            steps.jump_if(is_not(PAIR), into_first);
            steps.set(type_, piece.pointer(CONTENT));
            steps.jump_if(offset.get().is_below(length(type_)), into_first);
            steps.set(offset, offset.get() - length(type_));
            steps.set(piece, piece.get() + (MORE - CONTENT));
            steps.place(into_first);
            steps.set(piece, piece.pointer(CONTENT));
            steps.jump(descend);

            steps.place(flat);
            steps.set(piece, piece.get() + (CONTENT - TAG));
            steps.unless(is_not(EXTERNAL), |steps| {
                let is_cached = (type_.get() & IS_UNCACHED).equals(0);
                steps.set(piece, piece.word(MORE - CONTENT) * is_cached);
            });
            steps.set(type_, (type_.get() & IS_NARROW).equals(0) + 1);
            steps.copy_number(type_);
            steps.copy_bytes(offset.get() * type_ + piece, count.get() * type_, MOST_BYTES);
            steps.set(at, at.get() + count);
        });
        steps.copy_number(0);
    }
}

/// The UTF-16 that [`Strings::copy`] has copied.
pub(super) fn decode(values: &mut Copied<'_>) -> Option<Vec<u16>> {
    let mut text = Vec::new();
    loop {
        match values.number()? {
            0 => return Some(text),
            1 => text.extend(values.bytes()?.iter().map(|&byte| u16::from(byte))),
            _ => text
                .extend(values.bytes()?.as_chunks().0.iter().map(|&two| u16::from_le_bytes(two))),
        }
    }
}

/// Like [`decode`], as UTF-8. An empty name becomes what V8's own stacks have for it.
pub(super) fn decode_name(values: &mut Copied<'_>) -> Option<Vec<u8>> {
    let name = String::from_utf16_lossy(&decode(values)?);
    Some(if name.is_empty() { "<anonymous>".into() } else { name.into_bytes() })
}
