// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tells the module of interpreters, and merges their frames with the native ones.

use std::sync::Arc;

use runwind_client::{uapi, Code, Errno, Session, Trace};
use runwind_elf::Elf;
use runwind_profile::{
    lookup_offset, mark_as_interpreter, pack_interpreted, unpack_frame, InterpretedFrame, ObjectId,
    StackEnd,
};
use runwind_runtimes::{Interpreter, NativeFrame, NativeStack, Placed};
use rustc_hash::FxHashMap;

use crate::finish::UserStack;
use crate::loader::code_segments;
use crate::Objects;

/// The interpreter in the object `id`, if it has one.
pub(crate) fn describe(
    session: &Session,
    id: ObjectId,
    elf: &Elf,
    warn: impl Fn(String),
) -> Option<Arc<Interpreter>> {
    let interpreter = Interpreter::recognise(elf)?;
    let (segments, steps) = (
        code_segments(elf, 0, 0, interpreter.remapped_code()),
        runwind_steps::encode(&interpreter.steps()),
    );
    match session.describe_interpreter(id.number(), interpreter.flags(), &segments, &steps) {
        // A program may have ended already.
        Err(error) if error.errno() == Some(Errno::ENOENT) => {}
        Err(error) if error.errno() == Some(Errno::ENOTTY) => {
            warn("the loaded module finds no interpreted frames; load a newer one".into());
        }
        Err(error) => warn(error.to_string()),
        Ok(()) => {}
    }
    Some(Arc::new(interpreter))
}

#[derive(Default)]
pub(crate) struct Interpreters {
    /// It spares each frame the lock of [`Objects`].
    by_object: FxHashMap<ObjectId, Option<Arc<Interpreter>>>,
    native: Vec<NativeFrame>,
    entries: Vec<uapi::rust_unwind_entry>,
}

impl Interpreters {
    pub(crate) fn forget(&mut self, ids: &[ObjectId]) {
        self.by_object.retain(|id, _| !ids.contains(id));
    }

    fn of(&mut self, id: ObjectId, objects: &Objects) -> Option<&Arc<Interpreter>> {
        // An interpreter is opened before it runs, and may never do so: only now is it worth a warning.
        let meet = || {
            let object = objects.get(id);
            if let Some(version) =
                object.interpreter.as_deref().and_then(Interpreter::unknown_version)
            {
                objects.warn(&object.path, format!("the frames of {version} cannot be read"));
            }
            object.interpreter.clone()
        };
        self.by_object.entry(id).or_insert_with(meet).as_ref()
    }

    pub(crate) fn define(&mut self, code: Code<'_>, objects: &Objects) {
        if let Some(interpreter) =
            ObjectId::new(code.fields.object).and_then(|id| self.of(id, objects))
        {
            interpreter.define(code);
        }
    }

    /// Adds the interpreted frames of `trace` to `stack`, which has its native ones. `finished` has
    /// the stack pointers that a hand-off has found.
    pub(crate) fn merge(
        &mut self,
        stack: &mut UserStack<'_>,
        trace: &Trace<'_>,
        finished: &[u64],
        objects: &Objects,
    ) {
        let mut ids = Vec::from_iter(
            trace.interpreted().filter_map(|found| ObjectId::new(found.fields.object)),
        );
        // The module has no table for an interpreter that it has not been told of.
        if stack.handed_off {
            for run in stack.frames.chunk_by(|one, next| { one.0.object } == { next.0.object }) {
                let id = ObjectId::new(run[0].0.object).filter(|id| !ids.contains(id));
                ids.extend(id.filter(|&id| self.of(id, objects).is_some()));
            }
        }
        let interpreters = Vec::from_iter(
            ids.into_iter().filter_map(|id| Some((id, self.of(id, objects)?.clone()))),
        );
        if interpreters.is_empty() {
            return;
        }
        self.list_native_frames(stack, trace, finished);
        let native =
            NativeStack { frames: &self.native, is_complete: stack.end == StackEnd::COMPLETE };

        let (mut all, mut running) = (Vec::new(), Vec::new());
        for (id, interpreter) in &interpreters {
            let found = trace.interpreted().find(|found| found.fields.object == id.number());
            self.entries.clear();
            self.entries.extend(found.iter().flat_map(|found| found.entries()));
            let mut placed = Vec::with_capacity(self.entries.len());
            interpreter.place(
                id.number(),
                native,
                found.map(|found| (&self.entries[..], found.fields.end)),
                &mut placed,
            );
            if placed.iter().any(|placed| matches!(placed.frame, InterpretedFrame::Call { .. })) {
                running.push((id.number(), interpreter));
            }
            let packed =
                |Placed { callee_count, frame }| (callee_count, pack_interpreted(*id, frame));
            all.extend(placed.into_iter().map(packed));
        }
        all.sort_by_key(|&(callee_count, _)| callee_count);

        let mut merged = Vec::with_capacity(stack.frames.len() + all.len());
        let mut all = all.into_iter().peekable();
        for (index, (&packed, frame)) in stack.frames.iter().zip(native.frames).enumerate() {
            let before = merged.len();
            merged.extend(
                std::iter::from_fn(|| all.next_if(|next| next.0 == index)).map(|next| next.1),
            );
            let runs_calls = merged.len() > before;
            // The root stays, since it shows that the stack is complete.
            let is_machinery = !(native.is_complete && index + 1 == native.frames.len())
                && running
                    .iter()
                    .any(|(object, interpreter)| interpreter.owns(*object, frame, runs_calls));
            merged.push(if is_machinery { mark_as_interpreter(packed) } else { packed });
        }
        merged.extend(all.map(|next| next.1));
        stack.frames = merged.into();
    }

    fn list_native_frames(&mut self, stack: &UserStack<'_>, trace: &Trace<'_>, finished: &[u64]) {
        let mut walked =
            trace.interpreted().next().into_iter().flat_map(|found| found.stack_pointers());
        self.native.clear();
        self.native.extend(stack.frames.iter().enumerate().map(|(index, &packed)| {
            let frame = unpack_frame(packed);
            let sp =
                finished.get(index).copied().filter(|&sp| sp != 0).or(walked.next()).unwrap_or(0);
            NativeFrame { object: frame.object, offset: lookup_offset(frame.address()), sp }
        }));
    }
}
