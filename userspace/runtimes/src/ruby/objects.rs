// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Objects: their types, and the contents of strings and arrays.

use runwind_steps::{Expression, Routine, Variable};

use super::layout::Version;

/// The flags that tell a type, and their value.
#[derive(Clone, Copy)]
pub(super) struct Type(u64, u64);

pub(super) const CLASS_OR_MODULE: Type = Type(0x1e, 0x02);
pub(super) const STRING: Type = Type(0x1f, 0x05);
pub(super) const ARRAY: Type = Type(0x1f, 0x07);
pub(super) const LEXICAL_SCOPE: Type = Type(0xf01f, 0x101a);
pub(super) const SPECIAL_VARIABLES: Type = Type(0xf01f, 0x201a);
pub(super) const METHOD_ENTRY: Type = Type(0xf01f, 0x601a);
pub(super) const ISEQ: Type = Type(0xf01f, 0x701a);

const FLAGS: u64 = 0;
const STRING_IS_APART: u64 = 0x2000;
const ARRAY_IS_EMBEDDED: u64 = 0x2000;

/// 0 if `object` has the type. What the collector has just moved has none of these.
pub(super) fn differs_from(Type(mask, value): Type, object: Variable) -> Expression {
    (object.word(FLAGS) & mask) ^ value
}

pub(super) fn require(steps: &mut Routine, wanted: Type, object: Variable) {
    steps.require(differs_from(wanted, object).is_below(1));
}

pub(super) fn has_flag(object: Variable, flag: u64) -> Expression {
    object.word(FLAGS) & flag
}

/// Sets `data` and `size` to the bytes of `string`.
pub(super) fn locate_string(
    steps: &mut Routine,
    version: Version,
    string: Variable,
    [data, size]: [Variable; 2],
) {
    require(steps, STRING, string);
    if version == Version::V3_1 {
        steps.set(data, string.get() + 16);
        steps.set(size, (string.word(FLAGS) >> 14) & 31);
    } else {
        steps.set(data, string.get() + 24);
        steps.set(size, string.word(16));
    }
    steps.when(has_flag(string, STRING_IS_APART), |steps| {
        steps.set(data, string.word(24));
        if version == Version::V3_1 {
            steps.set(size, string.word(16));
        }
    });
}

/// Replaces the array in `object` with one of its elements.
pub(super) fn take_element(steps: &mut Routine, object: Variable, index: impl Into<Expression>) {
    require(steps, ARRAY, object);
    steps.unless(has_flag(object, ARRAY_IS_EMBEDDED), |steps| {
        steps.set(object, object.word(32) - 16)
    });
    steps.set(object, (object.get() + index.into() * 8).word(16));
}
