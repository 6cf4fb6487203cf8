// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What is copied of a C function or an instruction sequence, and what Ruby's backtraces make of it.

use runwind_core::fetch::MAX_BYTES;
use runwind_steps::{Expression, Routine, Variable};
use runwind_symbols::SourceFunction;

use super::layout::{body, class, method, Ruby, Version};
use super::line_table;
use super::objects::{self, CLASS_OR_MODULE, ISEQ, STRING};
use crate::code::{Definition, Lines};
use crate::runtime::Copied;

/// The bytes of a name or a path that are copied.
const MOST_BYTES: u64 = 16 << 10;
/// The first value of a definition is one of these.
const C_FUNCTION: u64 = 0;
const INSTRUCTIONS: u64 = 1;
/// In 3.4, such a method is written in Ruby only for the compiler's sake, and passes for one in C.
const TRACED_AS_C: u64 = 8;
/// The paths of Ruby's own sources start with this.
const INTERNAL: &[u8] = b"<internal:";
/// A multiplier that spreads bits well.
const ODD: u64 = 0xd6e8_feb8_6659_fd93;

/// Builds the steps that stamp and copy code.
#[derive(Clone, Copy)]
pub(super) struct Copier<'a> {
    ruby: &'a Ruby,
    /// The class or module that the label may name, or 0.
    class: Variable,
    /// Not 0 if the method belongs to that class itself, and not to its instances.
    is_singleton: Variable,
    body: Variable,
    /// The body that has the label.
    labelled: Variable,
    object: Variable,
    /// The address and the size of some bytes.
    bytes: [Variable; 2],
}

impl<'a> Copier<'a> {
    pub(super) fn new(ruby: &'a Ruby, steps: &mut Routine) -> Self {
        let [class, is_singleton, body, labelled, object] = steps.variables();
        Self { ruby, class, is_singleton, body, labelled, object, bytes: steps.variables() }
    }

    /// Finds the owner of the method `entry`. Returns a stamp for its `definition`, whose serial number
    /// is never used again. The stamp changes when the owner gets a name.
    pub(super) fn stamp_method(
        &self,
        steps: &mut Routine,
        entry: Variable,
        definition: Variable,
    ) -> Expression {
        let Self { ruby, class, is_singleton, object: path, .. } = *self;
        if !ruby.version.has_qualified_labels() {
            return definition.word(method::SERIAL);
        }
        let [unnamed] = steps.labels();
        steps.set(class, entry.word(method::OWNER));
        steps.set(is_singleton, objects::has_flag(class, class::IS_SINGLETON));
        steps.when(is_singleton, |steps| {
            steps.set(class, class.word(ruby.version.attached_object()));
            steps.when(objects::differs_from(CLASS_OR_MODULE, class), |steps| {
                steps.set(class, 0);
                steps.set(path, 0);
                steps.jump(unnamed);
            });
        });
        steps.set(path, class.word(class::PATH));
        steps.place(unnamed);
        (definition.word(method::SERIAL) + (is_singleton.get() << 49)) * ODD + path
    }

    /// For code that runs outside any method.
    pub(super) fn forget_owner(&self, steps: &mut Routine) {
        steps.set(self.class, 0);
    }

    /// Adds to `stamp` all that is copied of `iseq`. New code may have the very addresses of freed
    /// code, in all its fields.
    pub(super) fn stamp_by_content(&self, steps: &mut Routine, iseq: Variable, stamp: Variable) {
        let Self { body, bytes: [data, size], .. } = *self;
        self.open(steps, iseq);
        steps.set(
            stamp,
            stamp.get()
                + (body.word(body::INSTRUCTIONS) * ODD + body.field(body::WORDS, 4)) * ODD
                + self.first_line(),
        );
        self.for_each_part(steps, |steps, _| steps.set(stamp, stamp.get().digest(data, size)));
    }

    pub(super) fn copy_c_function(&self, steps: &mut Routine, definition: Variable) {
        let Self { ruby, object, bytes: [id, _], .. } = *self;
        steps.set(id, definition.word(method::ID));
        ruby.method_names.find(steps, object, id);
        steps.copy_number(C_FUNCTION);
        self.copy_string(steps);
        self.copy_owner(steps);
    }

    pub(super) fn copy_instructions(&self, steps: &mut Routine, iseq: Variable) {
        let Self { ruby, body, labelled, object, bytes: [data, size], .. } = *self;
        self.open(steps, iseq);
        steps.copy_number(INSTRUCTIONS);
        self.for_each_part(steps, |steps, most| steps.copy_bytes(data, size, most));
        steps.copy_number(body.word(body::INSTRUCTIONS));
        steps.copy_number(body.field(body::WORDS, 4));
        steps.copy_number(self.first_line());
        if ruby.version.has_qualified_labels() {
            steps.copy_number(body.field(body::BUILTIN_ATTRIBUTES, 4));
            steps.set(object, labelled.word(ruby.version.body().local));
            objects::require(steps, ISEQ, object);
            steps.set(labelled, object.word(body::IN_ISEQ));
            steps.copy_number(labelled.field(body::KIND, 4));
            steps.set(object, labelled.word(body::LABEL));
            self.copy_string(steps);
            self.copy_owner(steps);
        }
    }

    /// Sets `body` and `labelled`.
    fn open(&self, steps: &mut Routine, iseq: Variable) {
        let Self { ruby, body, labelled, object: parent, .. } = *self;
        objects::require(steps, ISEQ, iseq);
        steps.set(body, iseq.word(body::IN_ISEQ));
        steps.set(labelled, body);
        if ruby.version.has_qualified_labels() {
            let (kinds, [done]) = (body::PARTS_OF_PARENT, steps.labels());
            let is_part =
                (labelled.field(body::KIND, 4) - kinds.start).is_below(kinds.end - kinds.start);
            steps.repeat_while(is_part, |steps| {
                steps.set(parent, labelled.word(ruby.version.body().parent));
                steps.jump_unless(parent, done);
                objects::require(steps, ISEQ, parent);
                steps.set(labelled, parent.word(body::IN_ISEQ));
            });
            steps.place(done);
        }
    }

    fn first_line(&self) -> Expression {
        match self.ruby.version {
            Version::V3_1 => self.body.word(body::FIRST_LINE) >> 1,
            _ => self.body.field(body::FIRST_LINE, 4),
        }
    }

    /// Sets `bytes` to the label, the path, the rows and their index in turn, for `take`. That is
    /// given the most that should be copied.
    fn for_each_part(&self, steps: &mut Routine, take: impl Fn(&mut Routine, u64)) {
        let Self { ruby, body, labelled, object, bytes: bytes @ [data, size], .. } = *self;
        let fields = ruby.version.body();
        steps.set(object, labelled.word(body::LABEL));
        objects::locate_string(steps, ruby.version, object, bytes);
        take(steps, MOST_BYTES);

        steps.set(object, body.word(body::PATH));
        // If the real path is another, both are in an array.
        steps.when(objects::differs_from(STRING, object), |steps| {
            objects::take_element(steps, object, 0)
        });
        objects::locate_string(steps, ruby.version, object, bytes);
        take(steps, MOST_BYTES);

        steps.set(data, body.word(fields.rows));
        steps.set(size, body.field(fields.row_count, 4) * line_table::ROW_SIZE);
        take(steps, MAX_BYTES);

        let words = || body.field(body::WORDS, 4);
        steps.set(data, body.word(fields.row_index));
        steps.set(size, line_table::short_index_size(words()));
        steps.unless(line_table::is_short(words()), |steps| {
            steps.set(size, line_table::long_index_size(words()))
        });
        steps.unless(data, |steps| steps.set(size, 0));
        take(steps, MAX_BYTES);
    }

    /// Copies the string in `object`.
    fn copy_string(&self, steps: &mut Routine) {
        let [data, size] = self.bytes;
        objects::locate_string(steps, self.ruby.version, self.object, self.bytes);
        steps.copy_bytes(data, size, MOST_BYTES);
    }

    /// Adds what [`qualifier`] takes, or nothing if the owner has no lasting name.
    fn copy_owner(&self, steps: &mut Routine) {
        let Self { ruby, class, is_singleton, object, .. } = *self;
        if !ruby.version.has_qualified_labels() {
            return;
        }
        let [unnamed] = steps.labels();
        steps.jump_unless(class, unnamed);
        objects::require(steps, CLASS_OR_MODULE, class);
        steps.set(object, class.word(class::PATH));
        steps.jump_unless(object, unnamed);
        steps.jump_unless(class.field(class::BIT_FIELDS, 1) & class::IS_PERMANENT, unnamed);
        self.copy_string(steps);
        steps.copy_number(is_singleton);
        steps.place(unnamed);
    }
}

/// What stands before a method's name, such as `Array#` or `File.`.
fn qualifier(values: &mut Copied<'_>) -> Vec<u8> {
    let owner = values.bytes().zip(values.number());
    owner.map_or(Vec::new(), |(path, is_singleton)| {
        [path, if is_singleton == 0 { b"#" } else { b"." }].concat()
    })
}

fn built_in(name: Vec<u8>, hides_callees: bool) -> Definition {
    let function = SourceFunction { name, ..Default::default() };
    Definition::new(function, Lines::BuiltIn { hides_callees }, 0)
}

pub(super) fn decode(version: Version, mut values: Copied<'_>) -> Option<Definition> {
    let (kind, label) = (values.number()?, values.bytes()?);
    if kind == C_FUNCTION {
        return Some(built_in([&qualifier(&mut values), label].concat(), false));
    }
    let (file, rows, index) = (values.bytes()?, values.bytes()?, values.bytes()?);
    let (start, words, first_line) =
        (values.number()?, values.number()? as u32, values.number()? as i32);
    let mut name = label.to_vec();
    if version.has_qualified_labels() {
        let (attributes, local_kind, method) =
            (values.number()?, values.number()?, values.bytes()?);
        let is_built_in = match version {
            Version::V3_4 => attributes & TRACED_AS_C != 0,
            _ => file.starts_with(INTERNAL),
        };
        if let Some(block) = label.strip_suffix(method).filter(|_| local_kind == body::METHOD) {
            name =
                [if is_built_in { b"" } else { block }, &qualifier(&mut values), method].concat();
        }
        if is_built_in {
            return Some(built_in(name, version >= Version::V4_0));
        }
    }
    Some(Definition {
        function: SourceFunction {
            name,
            file: file.to_vec(),
            first_line: first_line.max(0) as u32,
        },
        lines: line_table::decode(words, rows, index),
        origin: start.wrapping_sub(line_table::BEFORE_START),
        inlined: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use runwind_client::Values;

    use super::*;

    #[test]
    fn any_values_are_decoded_or_refused() {
        let (mut random, mut decoded) = (fastrand::Rng::with_seed(1), 0);
        for round in 0..4000 {
            let mut bytes = Vec::new();
            for index in 0..random.usize(6..16) {
                let is_text = matches!(index, 1..=4 | 10 | 11) || random.u8(..20) == 0;
                let length = if is_text { random.usize(..400) } else { 8 };
                let fill = random.choice([None, Some(0), Some(0xff)]).unwrap();
                bytes.extend([0, length as u32].map(u32::to_ne_bytes).as_flattened());
                bytes
                    .extend((0..length.next_multiple_of(8)).map(|_| fill.unwrap_or(random.u8(..))));
            }
            let version = [Version::V3_1, Version::V3_4, Version::V4_0][round % 3];
            let Some(definition) =
                decode(version, Copied { values: Values::new(&bytes), number: 1, oldest: 0 })
            else {
                continue;
            };
            decoded += 1;
            assert!(definition.function.name.len() <= bytes.len());
            if let Lines::Table(rows) = definition.lines {
                assert!(
                    rows.len() <= 8 * bytes.len() && rows.is_sorted_by(|one, next| one.0 < next.0)
                );
            }
        }
        assert!(decoded > 1000, "{decoded}");
    }
}
