// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Steps that read the objects of V8's heap.
//!
//! The collector leaves an object that it has moved as it was, but for its first word, until nothing
//! points there. So either copy serves.

use runwind_steps::{Expression, Routine, Variable};

use super::routine::Builder;

/// A pointer has this bit, and a small integer does not.
pub(super) const TAG: u64 = 1;
/// A weak pointer has this one too.
pub(super) const WEAK: u64 = 2;
/// Fields of any array.
const LENGTH: u64 = 8;
pub(super) const ELEMENTS: u64 = 16;
const MAP_TYPE: u64 = 12;
const DEBUG_INFO_SCRIPT: u64 = 24;
const SCRIPT_ID: u64 = 64;

/// A variable that points to an object.
pub(super) trait Object: Copy {
    fn raw(self, offset: u64, size: u8) -> Expression;

    fn pointer(self, offset: u64) -> Expression {
        self.raw(offset, 8)
    }

    /// A small integer, which has the upper half of its word.
    fn integer(self, offset: u64) -> Expression {
        self.raw(offset + 4, 4)
    }

    fn length(self) -> Expression {
        self.integer(LENGTH)
    }
}

impl Object for Variable {
    fn raw(self, offset: u64, size: u8) -> Expression {
        self.field(offset.wrapping_sub(TAG), size)
    }
}

/// The offset of an array's element.
pub(super) fn element(index: u64) -> u64 {
    ELEMENTS + 8 * index
}

impl Builder<'_> {
    /// Sets `scratch` to the type of `object`, which must be one.
    pub(super) fn read_type(&self, steps: &mut Routine, object: Variable) {
        let map = self.scratch;
        steps.set(map, object.pointer(0).or_zero());
        steps.unless(map.get() & TAG, |steps| steps.set(map, map.word(0).or_zero()));
        steps.set(map, map.raw(MAP_TYPE, 2).or_zero());
    }

    /// Sets `script` to that of `shared`, or to 0 for a builtin.
    pub(super) fn find_script(&self, steps: &mut Routine) {
        let Self { v8, shared, script, scratch, .. } = *self;
        steps.set(script, shared.pointer(v8.shared.script));
        self.read_type(steps, script);
        steps.when(scratch.get() ^ v8.types.script, |steps| match v8.types.debug_info {
            Some(debug_info) => {
                let inner = script.pointer(DEBUG_INFO_SCRIPT).or_zero();
                steps.set(script, inner * scratch.get().equals(debug_info));
            }
            None => steps.set(script, 0),
        });
    }

    /// It tells `script` from all that the isolate has had, wherever it is moved to.
    pub(super) fn script_stamp(&self) -> Expression {
        self.script.integer(SCRIPT_ID)
    }

    /// Like [`script_stamp`](Self::script_stamp), for `shared`.
    pub(super) fn function_stamp(&self) -> Expression {
        self.script.pointer(SCRIPT_ID) | self.shared.raw(self.v8.shared.literal_id, 4)
    }

    /// Replaces a wrapper in `function` by the `SharedFunctionInfo` that it holds.
    pub(super) fn unwrap_shared(&self, steps: &mut Routine, function: Variable) {
        let Some(wrapper) = self.v8.types.wrapper else { return };
        self.read_type(steps, function);
        steps
            .unless(self.scratch.get() ^ wrapper, |steps| steps.set(function, function.pointer(8)));
    }
}
