// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From a trace to a user stack, through the hand-off if it has one.

use std::borrow::Cow;
use std::sync::Arc;

use runwind_client::{uapi, Config, Error, Lineage, Record, Records, Result, Trace};
use runwind_core::interpreter::{Entry, Links, LINK};
use runwind_core::step::Cursor;
use runwind_elf::{cfi::Index, Elf};
use runwind_handoff::{
    Architecture, Chunk, End, Finished, Finisher, Frame, Hijack, Mapping, RegisteredCfi, Snapshot,
    SpecialRegisters, Walked,
};
use runwind_profile::{pack_frame, unpack_frame, ObjectId, PackedFrame, StackEnd};
use runwind_symbols::PerfMap;

use crate::archives::Archives;
use crate::generated::GeneratedCode;
use crate::goroutines::GoProcess;
use crate::interpreters::Interpreters;
use crate::join::{Join, Taken};
use crate::loader::Loader;
use crate::{answers, Objects};

/// The user half of a sample.
pub(crate) struct UserStack<'a> {
    pub(crate) frames: Cow<'a, [PackedFrame]>,
    pub(crate) end: StackEnd,
    pub(crate) handed_off: bool,
    pub(crate) lineage: Lineage,
}

impl UserStack<'_> {
    pub(crate) fn empty(end: StackEnd) -> Self {
        Self { frames: Cow::Borrowed(&[]), end, handed_off: false, lineage: Lineage::NONE }
    }

    /// Copies it out of its batch.
    pub(crate) fn into_owned(self) -> UserStack<'static> {
        UserStack { frames: self.frames.into_owned().into(), ..self }
    }
}

pub(crate) struct Finish {
    pub(crate) finisher: Finisher,
    archives: Archives,
    generated: GeneratedCode,
    pub(crate) interpreters: Interpreters,
    pub(crate) go: Option<GoProcess>,
    pub(crate) stack_copy_size: u32,
}

impl Finish {
    pub(crate) fn new(Config { depth, stack_copy_size, .. }: Config) -> Self {
        let (archives, generated, interpreters, go) = Default::default();
        let finisher = Finisher::new(depth as usize);
        Self { finisher, archives, generated, interpreters, go, stack_copy_size }
    }

    pub(crate) fn forget(&mut self, ids: &[ObjectId]) {
        self.finisher.forget(&Vec::from_iter(ids.iter().map(|id| id.number())));
        self.archives.forget(ids);
        self.generated.forget(ids);
        self.interpreters.forget(ids);
    }

    #[inline(always)]
    pub(crate) fn user_stack<'a>(
        &mut self,
        trace: &Trace<'a>,
        lineage: Lineage,
        objects: &Objects,
        loader: Option<&Loader>,
        join: &Join,
    ) -> Result<UserStack<'a>> {
        let (frames, end) = (trace.packed_frames(), StackEnd::from_code(trace.fields.end.into()));
        let walked = UserStack { frames: frames.into(), ..UserStack::empty(end) };
        if trace.is_plain() {
            return Ok(UserStack { lineage, ..walked });
        }
        self.extend(walked, trace, objects, loader, join)
    }

    /// Adds what the records inside `trace` lead to.
    #[inline(never)]
    fn extend<'a>(
        &mut self,
        walked: UserStack<'a>,
        trace: &Trace<'a>,
        objects: &Objects,
        loader: Option<&Loader>,
        join: &Join,
    ) -> Result<UserStack<'a>> {
        let (mut stack, stack_pointers) = match trace.handoff() {
            Some(records) => (
                self.finish(trace, &walked.frames, records, objects, loader, join)?,
                self.finisher.stack_pointers(),
            ),
            None => (walked, &[][..]),
        };
        self.interpreters.merge(&mut stack, trace, stack_pointers, objects);
        Ok(stack)
    }

    /// Goes on from the frames that the module has `walked`.
    fn finish(
        &mut self,
        trace: &Trace<'_>,
        walked: &[PackedFrame],
        records: Records,
        objects: &Objects,
        loader: Option<&Loader>,
        join: &Join,
    ) -> Result<UserStack<'static>> {
        let (Self { finisher, archives, generated, go, .. }, cookie) = (self, trace.fields.cookie);
        let entries = trace.interpreted().flat_map(|found| found.entries());
        let links = entries.filter(|entry| entry.code & LINK != 0);
        let links = Vec::from_iter(links.map(|entry| [entry.position, entry.code]));
        let walked =
            Vec::from_iter(walked.iter().map(|&frame| archives.place_frame(frame, objects)));
        let frames = Vec::from_iter(walked.iter().copied().map(unpack_frame));
        let (mut state, mut mappings, mut memory, mut hijacks) =
            (None, Vec::new(), Vec::new(), Vec::new());
        let mut request = None;
        for record in records {
            match record? {
                Record::Request(uapi::rust_unwind_request { pid, tid, time, .. }) => {
                    request = Some(Taken { pid, tid, time });
                }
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
        let thread = Snapshot { memory: &memory, hijacks: &hijacks, ..snapshot(&state, &frames)? };
        archives.place_mappings(&mut mappings, objects);
        let taken = request.or_else(|| join.taken(cookie));
        // A thread outside our PID namespace has the number 0.
        let has_generated_code = mappings.iter().any(|mapping| mapping.object == Frame::NO_OBJECT);
        let owner = taken.filter(|taken| has_generated_code && taken.tid != 0);
        let mut owner = owner.map(|taken| (taken, generated.of(taken, objects)));
        let finished = loop {
            let snapshot = Snapshot { mappings: &mappings, ..thread };
            let process = owner.as_mut().map(|(_, (process, _))| &mut **process);
            let (lessons, registered) =
                process.map(|process| (&mut process.lessons, &process.registered.cfi)).unzip();
            let mut sources = Sources {
                objects,
                loader,
                archives,
                has_met_archive: false,
                taken,
                perf_map: None,
                registered: registered.map(|cfi| (cfi, &snapshot)),
                links: &links,
            };
            let finished = finisher.finish_with(&snapshot, special, &mut sources);
            if let (Some(lessons), Some(taken), Some(_)) = (lessons, taken, loader) {
                lessons.add(finisher, (&snapshot, &mut sources), (taken.tid, objects.session()));
            }
            let has_met_archive = sources.has_met_archive;
            let mut finds_cfi = || {
                let Some((taken, (process, looks))) = &mut owner else { return false };
                process.registered.look(*taken, &mappings, looks, objects)
            };
            let has_more_cfi = is_lost_in_generated_code(&finished) && finds_cfi();
            if !(has_more_cfi || has_met_archive && archives.place_mappings(&mut mappings, objects))
            {
                break finished;
            }
        };
        if request.is_some() {
            answers::send(cookie, &finished, &mappings, objects)?;
        }
        if let Some(go) = go {
            let snapshot = Snapshot { mappings: &mappings, ..thread };
            go.note(cookie, &snapshot, &finished, finisher.go_thread(&snapshot, special));
        }
        // The module's own frames keep a method that only a later version knows.
        let packed = finished.frames.iter().enumerate().map(|(depth, frame)| {
            if frames.get(depth) == Some(frame) {
                walked[depth]
            } else {
                pack_frame(*frame)
            }
        });
        Ok(UserStack {
            frames: packed.collect(),
            handed_off: true,
            ..UserStack::empty(stack_end(&finished))
        })
    }
}

fn is_lost_in_generated_code(Finished { frames, end }: &Finished) -> bool {
    let is_generated = |frame: &Frame| frame.object == Frame::NO_OBJECT;
    !matches!(end, End::Outermost | End::DepthLimit) && frames.iter().any(is_generated)
}

/// Where the walk of one hand-off gets its unwind data.
struct Sources<'a> {
    objects: &'a Objects,
    loader: Option<&'a Loader>,
    archives: &'a mut Archives,
    has_met_archive: bool,
    /// The sample, if that has come before its trace.
    taken: Option<Taken>,
    perf_map: Option<PerfMap>,
    registered: Option<(&'a RegisteredCfi, &'a Snapshot<'a>)>,
    links: &'a [Entry],
}

impl runwind_handoff::Objects for Sources<'_> {
    fn elf(&mut self, number: u32) -> Option<Arc<Elf>> {
        let id = ObjectId::new(number)?;
        // The module will want this object as soon as it gets past the one that stopped it.
        if let Some(loader) = self.loader {
            loader.request(id);
        }
        self.has_met_archive |= self.archives.learn(id, self.objects);
        self.objects.get(id).elf.clone()
    }

    fn generated_cfi(&mut self, address: u64) -> Option<(Arc<Index>, u64)> {
        let Taken { pid, time, .. } = self.taken?;
        let perf_map = self.perf_map.get_or_insert_with(|| self.objects.perf_maps.of(pid, time));
        perf_map.cfi(address, time).or_else(|| {
            let (cfi, snapshot) = self.registered?;
            Some((cfi.find(address, snapshot)?, address))
        })
    }

    fn link(&mut self, frame: &Cursor) -> Option<u64> {
        Links(self.links).record_for(frame.sp.0)
    }
}

pub(crate) fn stack_end(finished: &Finished) -> StackEnd {
    match finished.end {
        End::NoUnwindData if finished.frames.contains(&Frame::GAP) => StackEnd::Gap,
        end => StackEnd::Walk(end),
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
