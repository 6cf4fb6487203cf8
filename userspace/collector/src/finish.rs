// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From a trace to a user stack, through the hand-off if it has one.

use runwind_client::{uapi, Error, Record, Result, Trace};
use runwind_handoff::{
    Architecture, Chunk, End, Finisher, Frame, Hijack, Mapping, Method, Snapshot, SpecialRegisters,
    Walked,
};
use runwind_profile::{method_from_code, ObjectId, StackEnd};

use crate::archives::Archives;
use crate::loader::Loader;
use crate::Objects;

/// The user half of a sample.
pub(crate) struct UserStack {
    pub(crate) frames: Vec<Frame>,
    pub(crate) end: StackEnd,
    pub(crate) handed_off: bool,
}

impl UserStack {
    pub(crate) fn empty(end: StackEnd) -> Self {
        Self { frames: Vec::new(), end, handed_off: false }
    }
}

pub(crate) struct Finish {
    finisher: Finisher,
    archives: Archives,
}

impl Finish {
    pub(crate) fn new(depth: u32) -> Self {
        Self { finisher: Finisher::new(depth as usize), archives: Archives::default() }
    }

    pub(crate) fn forget(&mut self, ids: &[ObjectId]) {
        self.finisher.forget(&Vec::from_iter(ids.iter().map(|id| id.number())));
        self.archives.forget(ids);
    }

    pub(crate) fn user_stack(
        &mut self,
        trace: &Trace,
        objects: &Objects,
        loader: Option<&Loader>,
    ) -> Result<UserStack> {
        let Self { finisher, archives } = self;
        let frames = trace.frames().map(|frame| Frame {
            offset: frame.offset,
            object: frame.object,
            // A method of a later module counts as a guess.
            method: method_from_code(frame.method.into()).unwrap_or(Method::Inferred),
            interrupted: u32::from(frame.flags) & uapi::RUST_UNWIND_FRAME_INTERRUPTED != 0,
        });
        let frames = Vec::from_iter(frames.map(|frame| archives.place_frame(frame, objects)));
        let Some(records) = trace.handoff() else {
            let end = StackEnd::from_code(trace.fields.end.into());
            return Ok(UserStack { frames, end, handed_off: false });
        };

        let (mut state, mut mappings, mut memory, mut hijacks) =
            (None, Vec::new(), Vec::new(), Vec::new());
        for record in records {
            match record? {
                Record::Handoff(registers) => state = Some(registers),
                Record::Mapping(record) => mappings.push(mapping(record)),
                Record::Memory(address, bytes) => memory.push(Chunk { address, bytes }),
                Record::Hijack(uapi::rust_unwind_hijack {
                    sp, return_address, trampoline, ..
                }) => {
                    hijacks.push(Hijack { sp, return_address, trampoline });
                }
                _ => {}
            }
        }
        let state = state.ok_or(Error::BadRecord)?;
        let mut special = SpecialRegisters::default();
        (special.thread_pointer, special.vector_length) =
            (state.thread_pointer, state.vector_length);
        let snapshot =
            Snapshot { memory: &memory, hijacks: &hijacks, ..snapshot(&state, &frames)? };
        archives.place_mappings(&mut mappings, objects);
        loop {
            let mut has_met_archive = false;
            let snapshot = Snapshot { mappings: &mappings, ..snapshot };
            let finished = finisher.finish_with(&snapshot, special, &mut |number| {
                let id = ObjectId::new(number)?;
                // The module will want this object as soon as it gets past the one that stopped it.
                if let Some(loader) = loader {
                    loader.request(id);
                }
                has_met_archive |= archives.learn(id, objects);
                objects.get(id).elf.clone()
            });
            if !has_met_archive || !archives.place_mappings(&mut mappings, objects) {
                let end = match finished.end {
                    End::NoUnwindData if finished.frames.contains(&Frame::GAP) => StackEnd::Gap,
                    end => StackEnd::Walk(end),
                };
                return Ok(UserStack { frames: finished.frames, end, handed_off: true });
            }
        }
    }
}

fn mapping(record: uapi::rust_unwind_mapping) -> Mapping {
    let uapi::rust_unwind_mapping { start, end, file_offset, object, section, .. } = record;
    let section = (section != 0).then(|| section..section.saturating_add(record.section_size));
    Mapping { start, end, file_offset, object, section }
}

/// The thread without its memory. `frames` are those that the module found.
fn snapshot<'a>(state: &uapi::rust_unwind_handoff, frames: &'a [Frame]) -> Result<Snapshot<'a>> {
    let has = |flag| state.flags & flag != 0;
    let native = Architecture::NATIVE.ok_or(Error::BadRecord)?;
    Ok(Snapshot {
        architecture: match native.convention().compat {
            Some(compat) if has(uapi::RUST_UNWIND_HANDOFF_COMPAT) => compat,
            _ => native,
        },
        pc: state.pc,
        registers: state.registers,
        known_registers: state.known_registers,
        initial_sp: state.initial_sp,
        return_address_mask: state.return_address_mask,
        stack_cut: has(uapi::RUST_UNWIND_HANDOFF_STACK_CUT),
        walked: Some(Walked {
            frames,
            last_pc: state.last_pc,
            last_sp: state.last_sp,
            last_fp: (!has(uapi::RUST_UNWIND_HANDOFF_NO_LAST_FP)).then_some(state.last_fp),
        }),
        hijacks: &[],
        mappings: &[],
        memory: &[],
    })
}
