// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps that find an interpreter's frames, with names for their variables and jumps.

use runwind_core::fetch::{Chain, Field, Operation, Step};

use crate::Expression;

/// A word that lasts for one walk, and begins as 0.
#[derive(Clone, Copy, Debug)]
pub struct Variable(u8);

impl Variable {
    /// Its value.
    pub fn get(self) -> Expression {
        Expression::of(Operation::Get, self.0.into())
    }

    /// The `size` bytes that are `offset` bytes from the address in it. The offset wraps around.
    pub fn field(self, offset: u64, size: u8) -> Expression {
        let field = Field { base: self.0, offset: offset as i32, size };
        Expression::of(Operation::Field, field.operand())
    }

    /// A [`field`](Self::field) of 8 bytes.
    pub fn word(self, offset: u64) -> Expression {
        self.field(offset, 8)
    }
}

impl From<Variable> for Expression {
    fn from(variable: Variable) -> Self {
        variable.get()
    }
}

/// A place to jump to.
#[derive(Clone, Copy, Debug)]
pub struct Label(usize);

/// Steps in the making. One that needs a word ends the walk if that is a fault.
#[derive(Default)]
pub struct Routine {
    steps: Vec<Step>,
    variables: u8,
    /// The index of each label that has been placed.
    places: Vec<Option<usize>>,
}

impl Routine {
    /// New variables. The module refuses steps that use more than 32.
    pub fn variables<const N: usize>(&mut self) -> [Variable; N] {
        [(); N].map(|()| {
            self.variables += 1;
            Variable(self.variables - 1)
        })
    }

    /// New labels, each to be [placed](Self::place) once.
    pub fn labels<const N: usize>(&mut self) -> [Label; N] {
        [(); N].map(|()| {
            self.places.push(None);
            Label(self.places.len() - 1)
        })
    }

    /// Has `label` stand for the next step.
    pub fn place(&mut self, label: Label) {
        self.places[label.0] = Some(self.steps.len());
    }

    fn add<const N: usize>(&mut self, words: [Expression; N], operation: Operation, operand: u64) {
        self.steps.extend(words.into_iter().flat_map(Expression::into_steps));
        self.steps.push(Step { operation, operand });
    }

    /// Assigns `value` to `variable`.
    pub fn set(&mut self, variable: Variable, value: impl Into<Expression>) {
        self.add([value.into()], Operation::Set, variable.0.into());
    }

    /// Goes on at `label`.
    pub fn jump(&mut self, label: Label) {
        self.add([], Operation::Jump, label.0 as u64);
    }

    /// Goes on at `label`, unless `condition` is 0.
    pub fn jump_if(&mut self, condition: impl Into<Expression>, label: Label) {
        self.add([condition.into()], Operation::JumpIf, label.0 as u64);
    }

    /// Goes on at `label` if `condition` is 0.
    pub fn jump_unless(&mut self, condition: impl Into<Expression>, label: Label) {
        self.add([condition.into()], Operation::JumpUnless, label.0 as u64);
    }

    /// Takes the steps of `body` unless `condition` is 0.
    pub fn when(&mut self, condition: impl Into<Expression>, body: impl FnOnce(&mut Self)) {
        let [after] = self.labels();
        self.jump_unless(condition, after);
        body(self);
        self.place(after);
    }

    /// Takes the steps of `body` if `condition` is 0.
    pub fn unless(&mut self, condition: impl Into<Expression>, body: impl FnOnce(&mut Self)) {
        let [after] = self.labels();
        self.jump_if(condition, after);
        body(self);
        self.place(after);
    }

    /// Repeats the steps of `body` until `condition` is 0.
    pub fn repeat_while(&mut self, condition: impl Into<Expression>, body: impl FnOnce(&mut Self)) {
        let ([start], condition) = (self.labels(), condition.into());
        self.when(condition.clone(), |steps| {
            steps.place(start);
            body(steps);
            steps.jump_if(condition, start);
        });
    }

    /// Ends the walk as inconsistent if `condition` is 0 or a fault.
    pub fn require(&mut self, condition: impl Into<Expression>) {
        self.add([condition.into()], Operation::Require, 0);
    }

    /// Leaves a hint for [`Expression::recall`].
    pub fn remember(&mut self, key: impl Into<Expression>, word: impl Into<Expression>) {
        self.add([key.into(), word.into()], Operation::Remember, 0);
    }

    /// Keeps the code that follows apart from any that was met under another `scope`.
    pub fn scope(&mut self, scope: impl Into<Expression>) {
        self.add([scope.into()], Operation::Scope, 0);
    }

    /// Sets `number` to that of the code at `address`. If none with this `stamp` is known there,
    /// `define` first adds the values of its definition. It may jump away before it has added any.
    pub fn find_code(
        &mut self,
        number: Variable,
        [address, stamp]: [Variable; 2],
        define: impl FnOnce(&mut Self),
    ) {
        self.set(number, Expression::known_code(address, stamp));
        self.unless(number, |steps| {
            define(steps);
            steps.set(number, address.get().with(Operation::DefineCode, stamp.get()));
        });
    }

    /// Adds a number to the next definition.
    pub fn copy_number(&mut self, number: impl Into<Expression>) {
        self.add([number.into()], Operation::Number, 0);
    }

    /// Adds the `length` bytes at `address` to the next definition, or the first `most` of them.
    pub fn copy_bytes(
        &mut self,
        address: impl Into<Expression>,
        length: impl Into<Expression>,
        most: u64,
    ) {
        self.add([address.into(), length.into()], Operation::UserBytes, most);
    }

    /// Adds the string at `address` to the next definition, or its first `most` bytes.
    pub fn copy_string(&mut self, address: impl Into<Expression>, most: u64) {
        self.add([address.into()], Operation::UserString, most);
    }

    /// Adds a frame, which is the caller of the last.
    pub fn frame(&mut self, number: Variable, position: impl Into<Expression>) {
        self.add([number.get(), position.into()], Operation::Frame, 0);
    }

    /// Says that one native frame runs all frames since the last anchor. `address` lies in that
    /// frame. If it is 0, the evaluator's frames are counted instead.
    pub fn anchor(&mut self, address: impl Into<Expression>) {
        self.add([address.into()], Operation::Anchor, 0);
    }

    /// An anchor at `record`. The native walk leaves any generated frame from `lowest` up to that frame
    /// record through it.
    pub fn link(&mut self, lowest: impl Into<Expression>, record: impl Into<Expression>) {
        self.add([lowest.into(), record.into()], Operation::Link, 0);
    }

    /// Adds the frames from `cursor` on whose code is known, and leaves it at the first other one.
    /// The offsets are those of a [`Chain`]. If one is too large for that, there is no such shortcut.
    pub fn follow(&mut self, cursor: Variable, tag_mask: u8, offsets: [u64; 4]) {
        let [caller, code, position, stamp] =
            offsets.map(|offset| offset.try_into().unwrap_or(u16::MAX));
        let chain = Chain { cursor: cursor.0, tag_mask, caller, code, position, stamp };
        if let Some(operand) = chain.operand() {
            self.add([], Operation::Follow, operand);
        }
    }

    /// The steps. Panics if a jump leads to a label that was not placed.
    pub fn finish(mut self) -> Vec<Step> {
        for Step { operation, operand } in &mut self.steps {
            if matches!(operation, Operation::Jump | Operation::JumpIf | Operation::JumpUnless) {
                *operand = self.places[*operand as usize].expect("each label is placed") as u64;
            }
        }
        self.steps
    }
}
