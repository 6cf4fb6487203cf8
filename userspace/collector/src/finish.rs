// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From a trace to a user stack, through the hand-off if it has one.

use runwind_client::{uapi, Error, Record, Records, Result, Trace};
use runwind_handoff as handoff;
use runwind_handoff::{
    Architecture, Chunk, Finisher, Hijack, Mapping, Snapshot, SpecialRegisters, Walked,
};
use runwind_profile::{End, Method, RawFrame};

use crate::archives::Archives;
use crate::loader::Loader;
use crate::Objects;

/// The user half of a sample.
pub(crate) struct UserStack {
    pub(crate) frames: Vec<RawFrame>,
    pub(crate) end: End,
    pub(crate) handed_off: bool,
}

impl UserStack {
    pub(crate) fn empty(end: End) -> Self {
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

    pub(crate) fn forget(&mut self, ids: &[u32]) {
        self.finisher.forget(ids);
        self.archives.forget(ids);
    }

    pub(crate) fn user_stack(
        &mut self,
        trace: &Trace,
        objects: &Objects,
        loader: Option<&Loader>,
    ) -> Result<UserStack> {
        let Self { finisher, archives } = self;
        let frames = trace.frames().map(|frame| RawFrame {
            offset: frame.offset,
            object: frame.object,
            method: Method::from_code(frame.method),
            interrupted: u32::from(frame.flags) & uapi::RUST_UNWIND_FRAME_INTERRUPTED != 0,
        });
        let frames = frames.map(|frame| archives.place_frame(frame, objects));
        let Some(records) = trace.handoff() else {
            let end = End::from_code(trace.fields.end);
            return Ok(UserStack { frames: frames.collect(), end, handed_off: false });
        };

        let (state, mut mappings, memory, hijacks) = parse(records)?;
        let frames: Vec<_> = frames.map(to_handoff).collect();
        let mut special = SpecialRegisters::default();
        (special.thread_pointer, special.vector_length) =
            (state.thread_pointer, state.vector_length);
        archives.place_mappings(&mut mappings, objects);
        loop {
            let snapshot = snapshot(&state, &frames, &mappings, &memory, &hijacks);
            let mut has_met_archive = false;
            let finished = finisher.finish_with(&snapshot, special, &mut |id| {
                // The module will want this object as soon as it gets past the one that stopped it.
                loader.inspect(|loader| loader.request(id));
                has_met_archive |= archives.learn(id, objects);
                objects.get(id).elf.clone()
            });
            if !has_met_archive || !archives.place_mappings(&mut mappings, objects) {
                let end = end(&finished);
                let frames = finished.frames.into_iter().map(from_handoff).collect();
                return Ok(UserStack { frames, end, handed_off: true });
            }
        }
    }
}

fn snapshot<'a>(
    state: &uapi::rust_unwind_handoff,
    frames: &'a [handoff::Frame],
    mappings: &'a [Mapping],
    memory: &'a [Chunk<'a>],
    hijacks: &'a [Hijack],
) -> Snapshot<'a> {
    let has = |flag| state.flags & flag != 0;
    Snapshot {
        architecture: match has(uapi::RUST_UNWIND_HANDOFF_COMPAT) {
            _ if cfg!(target_arch = "aarch64") => Architecture::Arm64,
            _ if cfg!(target_arch = "s390x") => Architecture::S390x,
            true => Architecture::I386,
            false => Architecture::X86_64,
        },
        pc: state.pc,
        registers: state.registers,
        known_registers: state.known_registers,
        initial_sp: state.initial_sp,
        return_address_mask: state.return_address_mask,
        hijacks,
        stack_cut: has(uapi::RUST_UNWIND_HANDOFF_STACK_CUT),
        walked: Some(Walked {
            frames,
            last_pc: state.last_pc,
            last_sp: state.last_sp,
            last_fp: (!has(uapi::RUST_UNWIND_HANDOFF_NO_LAST_FP)).then_some(state.last_fp),
        }),
        mappings,
        memory,
    }
}

type Parts<'a> = (Box<uapi::rust_unwind_handoff>, Vec<Mapping>, Vec<Chunk<'a>>, Vec<Hijack>);

fn parse(records: Records<'_>) -> Result<Parts<'_>> {
    let (mut state, mut mappings, mut memory) = (None, Vec::new(), Vec::new());
    let mut hijacks = Vec::new();
    for record in records {
        match record? {
            Record::Handoff(registers) => state = Some(registers),
            Record::Mapping(it) => mappings.push(Mapping {
                start: it.start,
                end: it.end,
                file_offset: it.file_offset,
                object: it.object,
                section: (it.section != 0)
                    .then(|| it.section..it.section.saturating_add(it.section_size)),
            }),
            Record::Memory(address, bytes) => memory.push(Chunk { address, bytes }),
            Record::Hijack(uapi::rust_unwind_hijack { sp, return_address, trampoline, .. }) => {
                hijacks.push(Hijack { sp, return_address, trampoline });
            }
            _ => {}
        }
    }
    Ok((state.ok_or(Error::BadRecord)?, mappings, memory, hijacks))
}

fn to_handoff(RawFrame { offset, object, method, interrupted }: RawFrame) -> handoff::Frame {
    let method = match method {
        Method::Registers => handoff::Method::Registers,
        Method::InPlace => handoff::Method::InPlace,
        Method::Table => handoff::Method::Table,
        Method::Signal => handoff::Method::Signal,
        Method::Dwarf => handoff::Method::Dwarf,
        Method::FramePointer => handoff::Method::FramePointer,
        _ => handoff::Method::Inferred,
    };
    handoff::Frame { offset, object, method, interrupted }
}

fn from_handoff(frame: handoff::Frame) -> RawFrame {
    let method = if frame == handoff::Frame::GAP { Method::Gap } else { frame.method.into() };
    RawFrame { method, ..frame.into() }
}

fn end(finished: &handoff::Finished) -> End {
    match finished.end {
        handoff::End::NoUnwindData if finished.frames.contains(&handoff::Frame::GAP) => End::Gap,
        end => end.into(),
    }
}
