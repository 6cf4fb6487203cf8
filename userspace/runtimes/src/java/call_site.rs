// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The steps that define a call site, in the form that [`scopes`](super::scopes) decodes.

use runwind_core::fetch::{Space, MAX_BYTES};
use runwind_steps::{Expression, Routine, Variable};

use super::routine::Builder;
use super::scopes::{LAST_BYTE_LIMIT, NEXT_CHAIN, STUB};

const HAS_LINES: u64 = 1;
const LONGEST_SYMBOL: u64 = 1 << 16;
const LONGEST_STUB_NAME: u64 = 128;

impl Builder<'_> {
    /// Sets `number`. A scope is the offset of its caller's, the number of its method and its index.
    pub(super) fn define_site(&self, steps: &mut Routine) {
        let Self { vm, key, stamp, number, scopes, method, bytecode_index, .. } = *self;
        let [stream, ..] = self.scratch;
        steps.find_code(number, [key, stamp], |steps| {
            let [next] = steps.labels();
            steps.place(next);
            steps.when(scopes[0], |steps| {
                steps.set(stream, self.part(vm.blob.scopes) + scopes[0]);
                for variable in [scopes[0], method, bytecode_index] {
                    self.read_compressed(steps, stream, variable);
                }
                steps.set(method, (self.part(vm.blob.metadata) + (method.get() - 1) * 8).word(0));
                // -1 is the entry of the method.
                steps.when(bytecode_index, |steps| {
                    steps.set(bytecode_index, bytecode_index.get() - 1)
                });
            });
            self.copy_scope(steps);
            steps.jump_if(scopes[0], next);
            steps.when(scopes[1], |steps| {
                steps.copy_number(NEXT_CHAIN);
                steps.set(scopes[0], scopes[1]);
                steps.set(scopes[1], 0);
                steps.jump(next);
            });
        });
    }

    /// Adds a frame that is named after the blob.
    pub(super) fn add_stub(&self, steps: &mut Routine) {
        let Self { vm, key, stamp, number, .. } = *self;
        steps.set(key, self.word(self.blob, vm.blob.name));
        steps.set(stamp, STUB);
        steps.find_code(number, [key, stamp], |steps| {
            steps.copy_number(STUB);
            steps.copy_string(key, LONGEST_STUB_NAME);
        });
        steps.frame(number, 0);
    }

    fn read_compressed(&self, steps: &mut Routine, stream: Variable, value: Variable) {
        let ([_, byte, shift, ..], [next]) = (self.scratch, steps.labels());
        steps.set(value, 0);
        steps.set(shift, 0);
        steps.place(next);
        steps.set(byte, stream.field(0, 1));
        steps.set(stream, stream.get() + 1);
        steps.set(value, value.get() + ((byte.get() - u64::from(self.vm.number_bias)) << shift));
        steps.set(shift, shift.get() + 6);
        steps.jump_unless(byte.get().is_below(u64::from(LAST_BYTE_LIMIT)), next);
    }

    /// Calls `use_bytes` with the address and the length of the method's class, name, file and lines.
    fn describe_method(
        &self,
        steps: &mut Routine,
        use_bytes: impl Fn(&mut Routine, Expression, Expression, u64),
    ) {
        let (fields, [constant, pool, symbol, start, size]) = (&self.vm.method, self.scratch);
        let pooled = |index: Expression| (pool.get() + index * 8).word(fields.pool_size);
        let use_symbol = |steps: &mut Routine| {
            let length = self.number(symbol, fields.symbol_length, 2).or_zero();
            use_bytes(steps, self.address(symbol, fields.symbol_text), length, LONGEST_SYMBOL);
        };
        steps.set(constant, self.word(self.method, fields.constant));
        steps.set(pool, self.word(constant, fields.pool));
        steps.set(symbol, self.word(self.word(pool, fields.class), fields.class_name));
        use_symbol(steps);
        steps.set(symbol, pooled(self.number(constant, fields.name_index, 2)));
        use_symbol(steps);
        steps.set(symbol, self.number(pool, fields.file_index, 2));
        steps.when(symbol, |steps| steps.set(symbol, pooled(symbol.get())));
        use_symbol(steps);
        // The lines follow the bytecode, and other tables follow them.
        steps.set(start, self.number(constant, fields.code_size, 2) + fields.constant_size);
        let has_lines = self.address(constant, fields.flags).load(Space::User, 1) & HAS_LINES;
        steps.set(size, (self.number(constant, fields.words, 4) * 8 - start) * has_lines);
        use_bytes(steps, constant.get() + start, size.get(), MAX_BYTES);
    }

    fn copy_scope(&self, steps: &mut Routine) {
        steps.copy_number(self.bytecode_index);
        self.describe_method(steps, |steps, address, length, most| {
            steps.copy_bytes(address, length, most)
        });
    }

    /// A method has no number of its own, and another may get its address once its class is unloaded.
    pub(super) fn stamp_by_content(&self, steps: &mut Routine) {
        let stamp = self.stamp;
        steps.set(stamp, self.bytecode_index);
        self.describe_method(steps, |steps, address, length, _| {
            steps.set(stamp, stamp.get().digest(address, length))
        });
    }
}
