// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps that define code.
//!
//! Code has positions in the source, and V8 counts the lines only when it needs them. So a script, its
//! text and its functions are definitions too, which code refers to by their numbers. The collector
//! moves all of these, so no key is an address.

use runwind_core::fetch::MAX_BYTES;
use runwind_steps::{Expression, Routine, Variable};

use super::compiled::MAGLEV;
use super::objects::{element, Object, ELEMENTS, TAG, WEAK};
use super::routine::Builder;
use super::strings::{self, Strings};

/// What stands where a definition's address would. The upper bits tell variants apart.
pub(super) mod kind {
    pub(in super::super) const SCRIPT: u64 = 1;
    pub(in super::super) const TEXT: u64 = 2;
    pub(in super::super) const FUNCTION: u64 = 3;
    pub(in super::super) const BUILTIN: u64 = 4;
    pub(in super::super) const WITHOUT_LINES: u64 = 5;
    pub(in super::super) const BYTECODE: u64 = 6;
    pub(in super::super) const BASELINE: u64 = 7;
    pub(in super::super) const OPTIMISED: u64 = 8;
    /// It cannot be deoptimised, and so has no data that names what is inlined.
    pub(in super::super) const OPTIMISED_LEAF: u64 = 9;
    pub(in super::super) const MASK: u64 = 15;
    /// Some of its text is still to be copied, so the next walk must not find it.
    pub(in super::super) const PROVISIONAL: u64 = 16;
    pub(in super::super) const BITS: u64 = 8;
}

/// The characters of one definition of text. It has one more, which may end a line with the last.
pub(super) const TEXT_LENGTH: u64 = 32 << 10;
/// One walk copies this many of those, which leaves room among what it may send.
const TEXTS_PER_WALK: u64 = 12;
/// Later characters get no lines.
const MOST_SCRIPT_LENGTH: u64 = 64 << 20;
const MOST_NAME_LENGTH: u64 = 4096;
/// What V8 has in the place of positions that it has not collected looks longer than this.
const MOST_TABLE_BYTES: u64 = 1 << 28;
/// Fields of a script.
const SOURCE: u64 = 8;
const NAME: u64 = 16;
const LINE_OFFSET: u64 = 24;
const SOURCE_URL: u64 = 112;
/// Flags of a `ScopeInfo`, for what follows its variables.
const HAS_CLASS: u64 = 1 << 10;
const HAS_NAME: u64 = 3 << 12;
const HAS_INFERRED_NAME: u64 = 1 << 14;
const FUNCTION_KIND: u64 = 0x1f;
const VARIABLE_COUNT: u64 = 24;
/// From this many variables on, their names are in a table of their own.
const MANY_VARIABLES: u64 = 75;
/// An inlined call has its position, and then the index of its function among the literals.
const INLINING_SIZE: u64 = 16;
/// The translations come first in the data for deoptimising.
const TRANSLATIONS: u64 = 0;

#[derive(Clone, Copy)]
struct Definer<'a> {
    builder: Builder<'a>,
    strings: Strings<'a>,
    /// A key besides that of the code.
    key: [Variable; 2],
    /// The function whose code is being defined.
    outermost: Variable,
    script_number: Variable,
    function_number: Variable,
    /// Where the function starts in the source, and then the next text to be copied.
    from: Variable,
    /// Where it ends.
    until: Variable,
    /// The bytes of inlined calls that are still to be seen to.
    inlinings_left: Variable,
    texts_copied: Variable,
}

impl Builder<'_> {
    /// Adds a frame of `shared`, which has no script, if it has a name.
    pub(super) fn define_builtin(&self, steps: &mut Routine) {
        let Self { v8, shared, kind, stamp, number, scratch, data: name, to, .. } = *self;
        let (characters, length) = (name.get() + (strings::CONTENT - TAG), strings::length(name));
        steps.set(name, shared.pointer(v8.shared.name));
        steps.jump_unless(name.get() & TAG, to.next);
        self.read_type(steps, name);
        steps.jump_if(strings::unless_flat_and_narrow(scratch), to.next);
        steps.jump_unless((length.clone() - 1).is_below(MOST_NAME_LENGTH), to.next);
        steps.set(kind, kind::BUILTIN);
        steps.set(stamp, Expression::constant(0).digest(characters.clone(), length.clone()));
        steps.find_code(number, [kind, stamp], |steps| {
            steps.copy_bytes(characters, length, MOST_NAME_LENGTH);
        });
        steps.jump(to.add);
    }

    pub(super) fn define(&self, steps: &mut Routine) {
        let [outermost, script_number, function_number, from, until, inlinings_left, texts_copied] =
            steps.variables();
        let definer = Definer {
            builder: *self,
            strings: Strings::new(*self, steps),
            key: [self.function, self.start],
            outermost,
            script_number,
            function_number,
            from,
            until,
            inlinings_left,
            texts_copied,
        };
        steps.place(self.to.define);
        definer.define_functions(steps);
        steps.find_code(self.number, [self.kind, self.stamp], |steps| definer.copy_code(steps));
        steps.jump(self.to.add);
    }
}

impl Definer<'_> {
    fn is_kind(&self, kind: u64) -> Expression {
        (self.builder.kind.get() & kind::MASK).equals(kind)
    }

    /// Sets `inlinings_left` for all inlined calls.
    fn count_inlinings(&self, steps: &mut Routine) {
        let Builder { v8, data, scratch, .. } = self.builder;
        steps.when(self.is_kind(kind::OPTIMISED), |steps| {
            steps.set(scratch, data.pointer(element(v8.deoptimisation.id + 2)));
            steps.set(self.inlinings_left, scratch.length() & !(INLINING_SIZE - 1));
        });
    }

    /// Sets `shared` for the last of the inlined calls that are left, `from` to its position, and `until`
    /// to its index. A recursive one has none.
    fn take_inlining(&self, steps: &mut Routine) {
        let Builder { v8, data, shared, scratch, .. } = self.builder;
        let left = self.inlinings_left;
        steps.set(left, left.get() - INLINING_SIZE);
        steps.set(scratch, data.pointer(element(v8.deoptimisation.id + 2)) + left);
        steps.set(self.from, scratch.pointer(ELEMENTS));
        steps.set(scratch, scratch.raw(ELEMENTS + 8, 4));
        steps.set(self.until, scratch);
        steps.set(shared, self.outermost);
        steps.when(scratch.get() ^ u64::from(u32::MAX), |steps| {
            let literals = data.pointer(element(v8.deoptimisation.literals));
            steps.set(shared, (literals + scratch.get() * 8).word(ELEMENTS - TAG) & !WEAK);
            self.builder.unwrap_shared(steps, shared);
        });
    }

    /// Defines each function that is inlined, and last the outermost one.
    fn define_functions(&self, steps: &mut Routine) {
        let Builder { shared, number: is_inlined, .. } = self.builder;
        let [next, each] = steps.labels();
        steps.set(self.outermost, shared);
        self.count_inlinings(steps);
        steps.place(next);
        steps.set(shared, self.outermost);
        steps.set(is_inlined, self.inlinings_left);
        steps.jump_unless(self.inlinings_left, each);
        self.take_inlining(steps);
        steps.place(each);
        self.builder.find_script(steps);
        steps.require(self.builder.script);
        self.define_script(steps);
        self.define_function(steps);
        self.define_text(steps);
        steps.jump_if(is_inlined, next);
    }

    fn define_script(&self, steps: &mut Routine) {
        let Self { builder, strings, key, .. } = *self;
        let script = builder.script;
        steps.set(key[0], kind::SCRIPT);
        steps.set(key[1], builder.script_stamp());
        steps.find_code(self.script_number, key, |steps| {
            steps.copy_number(script.integer(LINE_OFFSET));
            strings.choose(steps, script.pointer(SOURCE_URL));
            steps.unless(strings.string, |steps| strings.choose(steps, script.pointer(NAME)));
            strings.copy_start(steps, MOST_NAME_LENGTH);
        });
    }

    fn define_function(&self, steps: &mut Routine) {
        let Self { builder, strings, key, from, until, .. } = *self;
        let Builder { v8, shared, scratch, .. } = builder;
        let [named] = steps.labels();
        steps.set(from, 0);
        steps.set(until, MOST_SCRIPT_LENGTH);
        steps.set(strings.string, 0);
        steps.jump_unless(shared.raw(v8.shared.literal_id, 4), named);
        steps.set(strings.end, shared.pointer(v8.shared.name));
        builder.read_type(steps, strings.end);
        steps.jump_if(scratch.get() ^ v8.types.scope, named);
        self.read_scope(steps, strings.end);
        steps.place(named);
        steps.set(key[0], kind::FUNCTION);
        steps.set(key[1], builder.function_stamp());
        steps.find_code(self.function_number, key, |steps| {
            steps.copy_number(self.script_number);
            steps.copy_number(from);
            steps.copy_number(shared.raw(v8.shared.flags, 4) & FUNCTION_KIND);
            strings.copy_start(steps, MOST_NAME_LENGTH);
        });
    }

    /// Sets `from`, `until` and the string, which is the function's name or the one that V8 has inferred.
    fn read_scope(&self, steps: &mut Routine, scope: Variable) {
        let Self { builder: Builder { v8, .. }, strings, from, until, .. } = *self;
        let (flags, cursor) = (from, strings.at);
        let count = || scope.integer(VARIABLE_COUNT);
        let advance = |steps: &mut Routine, bytes: u64| steps.set(cursor, cursor.get() + bytes);
        let fixed = if v8.has_fixed_scopes { 48 } else { 32 };
        steps.set(flags, if v8.has_fixed_scopes { scope.raw(8, 4) } else { scope.integer(8) });
        steps.set(cursor, count());
        steps.unless(cursor.get().is_below(MANY_VARIABLES), |steps| steps.set(cursor, 1));
        steps.set(cursor, (cursor.get() + count()) * 8 + scope + fixed);
        steps.when(flags.get() & HAS_CLASS, |steps| advance(steps, 8));
        steps.when(flags.get() & HAS_NAME, |steps| {
            strings.choose(steps, cursor.pointer(0));
            advance(steps, 16);
        });
        steps.when(flags.get() & HAS_INFERRED_NAME, |steps| {
            steps.unless(strings.string, |steps| strings.choose(steps, cursor.pointer(0)));
            advance(steps, 8);
        });
        if v8.has_fixed_scopes {
            steps.set(cursor, scope.get() + 32);
        }
        steps.set(from, cursor.integer(0));
        steps.set(until, cursor.integer(8));
    }

    /// Defines the script's text as far as the function's end, unless that is too much for this walk.
    fn define_text(&self, steps: &mut Routine) {
        let Self { builder, strings, key, from, until, texts_copied, .. } = *self;
        let Builder { script, kind, scratch, .. } = builder;
        let [enough, done] = steps.labels();
        strings.choose(steps, script.pointer(SOURCE));
        steps.jump_unless(strings.string, done);
        strings::limit(steps, until, strings::length(strings.string));
        strings::limit(steps, until, MOST_SCRIPT_LENGTH.into());
        steps.set(from, 0);
        steps.set(key[1], builder.script_stamp());
        steps.repeat_while(from.get().is_below(until), |steps| {
            steps.set(key[0], from.get() << kind::BITS | kind::TEXT);
            steps.find_code(scratch, key, |steps| {
                steps.jump_unless(texts_copied.get() ^ TEXTS_PER_WALK, enough);
                steps.set(texts_copied, texts_copied.get() + 1);
                steps.copy_number(self.script_number);
                steps.set(strings.at, from);
                steps.set(strings.end, from.get() + (TEXT_LENGTH + 1));
                strings::limit(steps, strings.end, strings::length(strings.string));
                strings.copy(steps);
            });
            steps.set(from, from.get() + TEXT_LENGTH);
        });
        steps.jump(done);
        steps.place(enough);
        steps.set(kind, kind.get() | kind::PROVISIONAL);
        steps.place(done);
    }

    /// Copies an array of bytes, and leaves it in `scratch`.
    fn copy_table(&self, steps: &mut Routine, table: Expression) {
        let scratch = self.builder.scratch;
        steps.set(scratch, table);
        let length = scratch.length() * scratch.length().is_below(MOST_TABLE_BYTES);
        steps.copy_bytes(scratch.get() + (ELEMENTS - TAG), length.or_zero(), MAX_BYTES);
    }

    /// Copies the safepoints, which follow the instructions; the exits; their translations; and the
    /// positions of each bytecode that those name.
    fn copy_translations(&self, steps: &mut Routine) {
        let Self { builder, from: index, until: literals, .. } = *self;
        let Builder { v8, code, data, scratch, shared: literal, .. } = builder;
        let end = code.pointer(v8.code.start) + code.raw(v8.code.size, 4);
        steps.copy_bytes(end, code.raw(v8.code.size + 4, 4), MAX_BYTES);
        let first_exit = v8.deoptimisation.first_exit();
        steps.copy_bytes(
            data.get() + (element(first_exit) - TAG),
            (data.length() - first_exit) * 8,
            MAX_BYTES,
        );
        self.copy_table(steps, data.pointer(element(TRANSLATIONS)));
        steps.set(literals, data.pointer(element(v8.deoptimisation.literals - 1)));
        steps.copy_number(literals.length());
        steps.set(index, 0);
        steps.repeat_while(index.get().is_below(literals.length()), |steps| {
            steps.set(literal, (literals.get() + index.get() * 8).word(ELEMENTS - TAG));
            builder.read_type(steps, literal);
            let positions = literal.pointer(v8.bytecode_positions).or_zero();
            self.copy_table(steps, positions * scratch.get().equals(v8.types.bytecode));
            steps.set(index, index.get() + 1);
        });
    }

    fn copy_code(&self, steps: &mut Routine) {
        let Builder { v8, code, data, scratch, .. } = self.builder;
        let [compiled, done] = steps.labels();
        steps.copy_number(self.function_number);
        steps.jump_if(self.is_kind(kind::WITHOUT_LINES), done);
        steps.jump_unless(self.is_kind(kind::BYTECODE) | self.is_kind(kind::BASELINE), compiled);
        self.copy_table(steps, data.pointer(v8.bytecode_positions));
        steps.jump_if(self.is_kind(kind::BYTECODE), done);
        steps.copy_bytes(data.get() + (v8.bytecode_start - TAG), data.length(), MAX_BYTES);

        steps.place(compiled);
        self.copy_table(steps, code.pointer(v8.code.positions));
        if v8.operand_counts.is_some() {
            steps.when(self.is_kind(kind::OPTIMISED), |steps| {
                steps.set(scratch, self.builder.code_kind().equals(MAGLEV));
                steps.copy_number(scratch);
                steps.when(scratch, |steps| self.copy_translations(steps));
            });
        }
        self.count_inlinings(steps);
        steps.repeat_while(self.inlinings_left, |steps| {
            self.take_inlining(steps);
            self.builder.find_script(steps);
            steps.copy_number(self.from);
            steps.copy_number(self.until);
            steps
                .copy_number(Expression::known_code(kind::FUNCTION, self.builder.function_stamp()));
        });
        steps.place(done);
    }
}
