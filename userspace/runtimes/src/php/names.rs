// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a function is called, as `debug_backtrace` has it.
//!
//! Code is known by a digest of its names and not by its address. Each closure has a copy of its
//! function, and each request may compile all anew, but those share one definition.

use runwind_steps::{Expression, Routine, Variable};
use runwind_symbols::SourceFunction;

use super::layout::{function, opline, Php};
use crate::runtime::Copied;

/// The bytes of a name or a path that are copied.
const MOST_BYTES: u64 = 16 << 10;
/// Fields of `zend_string`, and of `zend_class_entry`.
const LENGTH: u64 = 16;
const CHARACTERS: u64 = 24;
const CLASS_NAME: u64 = 8;

/// Kinds of code, which stand where its address would. Those below are the kinds of `include`.
const MAIN: u64 = 0;
const FUNCTION: u64 = 32;
const INTERNAL: u64 = 33;

#[derive(Clone, Copy)]
pub(super) struct Names<'a> {
    php: &'a Php,
    kind: Variable,
    stamp: Variable,
    number: Variable,
    name: Variable,
    class: Variable,
    file: Variable,
}

impl<'a> Names<'a> {
    pub(super) fn new(php: &'a Php, steps: &mut Routine) -> Self {
        let [kind, stamp, number, name, class, file] = steps.variables();
        Self { php, kind, stamp, number, name, class, file }
    }

    /// Adds a frame of the user's `code`. `callers_opline` tells how a file or an `eval` began.
    pub(super) fn add_user_frame(
        &self,
        steps: &mut Routine,
        code: Variable,
        line: impl Into<Expression>,
        callers_opline: Expression,
    ) {
        let Self { php, kind, stamp, number, name, class, file } = *self;
        let first_line = || code.field(php.op_array.first_line, 4);
        let [unnamed, stamped] = steps.labels();
        steps.set(file, code.word(php.op_array.file));
        steps.set(name, code.word(function::NAME));
        steps.jump_unless(name, unnamed);
        steps.set(kind, FUNCTION);
        steps.set(stamp, digest(digest(first_line(), file), name));
        self.stamp_class(steps, code);
        steps.jump(stamped);

        steps.place(unnamed);
        steps.set(class, 0);
        steps.set(stamp, digest(first_line(), file));
        steps.set(kind, callers_opline.or_zero());
        let is_included = kind.field(opline::OPCODE, 1).equals(opline::INCLUDE_OR_EVAL);
        steps.set(kind, (kind.field(opline::EXTENDED_VALUE, 4) * is_included).or_zero());

        steps.place(stamped);
        steps.find_code(number, [kind, stamp], |steps| {
            [name, class, file].into_iter().for_each(|string| copy(steps, string));
            steps.copy_number(first_line());
        });
        steps.frame(number, line);
    }

    /// Adds a frame of the internal function `code`, which has a name.
    pub(super) fn add_internal_frame(&self, steps: &mut Routine, code: Variable) {
        let Self { kind, stamp, number, name, class, .. } = *self;
        steps.set(kind, INTERNAL);
        steps.set(name, code.word(function::NAME));
        steps.set(stamp, digest(0.into(), name));
        self.stamp_class(steps, code);
        steps.find_code(number, [kind, stamp], |steps| {
            [name, class].into_iter().for_each(|string| copy(steps, string));
        });
        steps.frame(number, 0);
    }

    fn stamp_class(&self, steps: &mut Routine, code: Variable) {
        let Self { stamp, class, .. } = *self;
        steps.set(class, code.word(function::CLASS));
        steps.when(class, |steps| {
            steps.set(class, class.word(CLASS_NAME));
            steps.set(stamp, digest(stamp.get(), class));
        });
    }
}

fn digest(seed: Expression, string: Variable) -> Expression {
    seed.digest(string.get() + CHARACTERS, string.word(LENGTH))
}

/// A null `string` is copied as an empty one.
fn copy(steps: &mut Routine, string: Variable) {
    steps.copy_bytes(string.get() + CHARACTERS, string.word(LENGTH).or_zero(), MOST_BYTES);
}

pub(super) fn decode(kind: u64, mut values: Copied<'_>) -> Option<SourceFunction> {
    let (name, class) = (values.bytes()?, values.bytes()?);
    let name: &[u8] = match kind {
        FUNCTION | INTERNAL => name,
        MAIN => b"{main}",
        1 => b"eval",
        2 => b"include",
        4 => b"include_once",
        8 => b"require",
        16 => b"require_once",
        _ => return None,
    };
    let name = match class {
        [] => without_hidden_parts(name),
        _ => [without_hidden_parts(class), b"::".to_vec(), without_hidden_parts(name)].concat(),
    };
    if kind == INTERNAL {
        return Some(SourceFunction { name, ..Default::default() });
    }
    let file = values.bytes()?.to_vec();
    Some(SourceFunction { name, file, first_line: values.number()? as u32 })
}

/// An anonymous class's name goes on after a null, which PHP's own messages end it at.
fn without_hidden_parts(name: &[u8]) -> Vec<u8> {
    name.iter().copied().take_while(|&byte| byte != 0).collect()
}
