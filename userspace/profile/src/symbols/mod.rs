// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From raw frames to named ones.

mod debug;
mod generated;
mod interpreted;
mod kernel;
mod known_frames;
mod last_stack;
mod object;
mod overhead;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use runwind_core::trace;
use runwind_elf::Elf;
use runwind_symbols::PerfMaps;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::frame::{method_from_code, INTERPRETED_CODE};
use crate::interpreted::{is_marked_as_interpreter, unpack_interpreted};
use crate::{
    lookup_offset, unpack_frame, CodeAddress, Frame, FrameKind, Method, NameId, ObjectId,
    PackedFrame, RawSample, Sample, StackId, Tables,
};
pub(crate) use debug::DebugInfo;
use debug::{Lookup, Reviser};
use generated::GeneratedFrames;
use kernel::KernelFrames;
use known_frames::{KnownFrames, Named};
use last_stack::LastStack;
use object::ObjectSymbols;

const THREAD_SLOTS: usize = 1024;
/// [`Symbolizer::limit_stacks`] lets stacks grow by this many bytes.
const MOST_STACK_BYTES: usize = 16 << 20;
/// Frames and names outlast an interval while they are at most this many for each frame in use.
const MOST_ENTRIES_PER_FRAME: usize = 8;

/// Names frames. Symbols are read when a frame first needs them, and each frame is named once.
///
/// Debug information takes far longer, so [`symbolize`](Self::symbolize) does not read it. Another
/// thread does when it is asked to, and the frames in the tables are then revised.
pub struct Symbolizer {
    root: PathBuf,
    reviser: Reviser,
    tables: Tables,
    objects: FxHashMap<ObjectId, ObjectSymbols>,
    kernel: KernelFrames,
    generated: GeneratedFrames,
    /// The frames of objects. One that is a signal trampoline has its `reserved` field set.
    user_frames: KnownFrames,
    /// At most so many of those are interpreted.
    interpreted_remembered: usize,
    /// By TID modulo [`THREAD_SLOTS`].
    last_samples: Vec<LastSample>,
    /// The size of the stacks that were last kept.
    kept_size: usize,
    seeks_debug_info: bool,
}

#[derive(Clone, Default)]
struct LastSample {
    process: Option<(Vec<u8>, NameId)>,
    /// It stops before generated code, whose name depends on the process and the time.
    user: Option<Box<LastStack>>,
}

/// Sees each new frame whose object is unknown, or has no content. It may add the frame's object, and returns the frame
/// to be named, which may be in another. It also sees each interpreted frame whose interpreter is
/// unknown, and may add that.
pub type Prepare<'a> = &'a mut dyn FnMut(&mut Symbolizer, PackedFrame) -> PackedFrame;

/// For this machine. From now on it notes the modules that come and go.
impl Default for Symbolizer {
    fn default() -> Self {
        Self::with_root("/".into())
    }
}

impl Symbolizer {
    /// Finds `proc/`, `sys/`, `tmp/` and debug files in `root` instead of `/`.
    pub fn with_root(root: PathBuf) -> Self {
        Self {
            tables: Tables::default(),
            objects: FxHashMap::default(),
            kernel: KernelFrames::new(root.clone()),
            generated: GeneratedFrames::new(Arc::new(PerfMaps::new(root.clone()))),
            root,
            reviser: Reviser::default(),
            user_frames: KnownFrames::default(),
            interpreted_remembered: 0,
            last_samples: vec![LastSample::default(); THREAD_SLOTS],
            kept_size: 0,
            seeks_debug_info: true,
        }
    }

    /// Says what the frames with this object number lie in. Without `elf` they get no symbols.
    pub fn add_object(&mut self, id: ObjectId, path: Vec<u8>, elf: Option<Arc<Elf>>) {
        let path = path.strip_suffix(b" (deleted)").unwrap_or(&path).to_vec();
        if self.objects.insert(id, ObjectSymbols::new(path, elf)).is_some() {
            self.user_frames.retain(|frame| frame.0.object != id.number());
            self.last_samples.fill_with(LastSample::default);
        }
    }

    /// Whether the object with this number has been added, and not removed.
    pub fn has_object(&self, id: ObjectId) -> bool {
        self.objects.contains_key(&id)
    }

    /// Lets go of objects that no more samples will be in. Their frames stay in the tables. The
    /// debug information for those is read now, and their files are closed after that.
    pub fn remove_objects(&mut self, ids: &[ObjectId]) {
        // Nothing else may take the earlier answers until the run ends.
        self.await_debug_info(Duration::ZERO);
        for id in ids {
            let object = self.objects.remove(id).unwrap_or_default();
            if let Some(debug_object) = object.debug_object.into_inner() {
                self.reviser.finish_with(debug_object);
            }
        }
        let is_known =
            |number| ObjectId::new(number).is_some_and(|id| self.objects.contains_key(&id));
        self.user_frames.retain(|frame| is_known(frame.0.object));
        self.last_samples.fill_with(LastSample::default);
    }

    /// Reads the kernel's symbols now, which the first kernel frame would otherwise wait for.
    pub fn read_kernel_symbols(&self) {
        self.kernel.read_symbols();
    }

    /// Looks for new modules and BPF programs only so often, since that costs more than slow sampling.
    pub fn poll_kernel_every(&self, interval: Duration) {
        self.kernel.symbols.poll_every(interval);
    }

    /// Names frames by their objects' own symbols alone. Call it before the first sample.
    pub fn ignore_debug_info(&mut self) {
        self.seeks_debug_info = false;
    }

    /// Names generated code from these maps, which may have been followed for longer.
    pub fn use_perf_maps(&mut self, maps: Arc<PerfMaps>) {
        self.generated.maps = maps;
    }

    /// Revises the frames so far with the lines that came to perf maps after them.
    pub fn read_late_names(&mut self) {
        self.generated.revise(&mut self.tables);
    }

    /// What the samples refer to.
    #[inline]
    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    /// For the names that a caller adds to a sample.
    pub fn tables_mut(&mut self) -> &mut Tables {
        &mut self.tables
    }

    /// For an output that has written the samples so far, except `held`: drops the stacks of the
    /// others once they take much memory. One that comes again is then stored anew.
    pub fn limit_stacks<'a>(&mut self, held: impl IntoIterator<Item = &'a mut Sample>) {
        if self.tables.stacks.size() > self.kept_size + MOST_STACK_BYTES {
            self.keep_stacks_of(held);
        }
    }

    fn keep_stacks_of<'a>(&mut self, samples: impl IntoIterator<Item = &'a mut Sample>) {
        self.tables.keep_stacks_of(samples);
        self.kept_size = self.tables.stacks.size();
        self.last_samples.iter_mut().for_each(|last| last.user = None);
    }

    /// Drops all stacks, so that a run of any length takes bounded memory. Frames keep their names,
    /// unless most have fallen out of use.
    pub fn end_interval(&mut self) {
        let in_use = FxHashSet::from_iter(self.tables.stacks.all_frames()).len();
        if self.tables.frames.len() + self.tables.names.len() > MOST_ENTRIES_PER_FRAME * in_use {
            self.start_afresh();
        } else {
            self.keep_stacks_of(&mut []);
        }
    }

    /// Empties the tables. Objects stay known.
    pub fn start_afresh(&mut self) {
        (self.tables, self.kept_size) = (Tables::default(), 0);
        self.user_frames = KnownFrames::default();
        self.objects.values_mut().for_each(ObjectSymbols::forget_ids);
        self.kernel.forget();
        self.last_samples.fill_with(LastSample::default);
        self.generated.forget();
        self.reviser.forget();
    }

    /// Revises the frames so far with their source lines, inlined functions, and names from debug
    /// files. Returns false if that is not done after `timeout`; it then goes on meanwhile.
    pub fn read_debug_info(&mut self, timeout: Duration) -> bool {
        let start = Instant::now();
        while self.await_debug_info(timeout.saturating_sub(start.elapsed())) {
            if !self.reviser.has_unasked() {
                return true;
            }
            self.ask_for_debug_info();
        }
        false
    }

    /// Starts on the frames so far without waiting, unless earlier ones are still awaited.
    pub fn ask_for_debug_info(&mut self) {
        self.reviser.ask();
    }

    /// Revises the frames that were asked about. Returns false if some are left after `timeout`.
    pub fn await_debug_info(&mut self, timeout: Duration) -> bool {
        self.reviser.receive(&mut self.tables, timeout)
    }

    /// Why objects went without debug information that they have, one line each.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.reviser.warnings.lines().to_vec();
        warnings.sort();
        warnings
    }

    /// Names the frames of a sample whose objects have been added.
    pub fn symbolize(&mut self, raw: &RawSample<'_>) -> Sample {
        self.symbolize_with(raw, &mut |_, frame| frame)
    }

    /// Names the frames of a sample.
    #[inline(always)]
    pub fn symbolize_with(&mut self, raw: &RawSample<'_>, prepare: Prepare) -> Sample {
        let slot = raw.tid as usize % THREAD_SLOTS;
        let process = match &mut self.last_samples[slot].process {
            Some((comm, name)) if comm == raw.process => *name,
            other => {
                let name = raw.process.split(|&byte| byte == 0).next().unwrap_or_default();
                other.insert((raw.process.to_vec(), self.tables.add_name(name))).1
            }
        };
        let kernel = if raw.kernel.is_empty() { StackId::EMPTY } else { self.kernel_stack(raw) };
        let mut last = self.last_samples[slot].user.take().unwrap_or_default();
        let user = self.user_stack(raw, &mut last, prepare);
        self.last_samples[slot].user = Some(last);
        Sample::new(raw, process, kernel, user)
    }

    fn kernel_stack(&mut self, sample: &RawSample<'_>) -> StackId {
        let mut stack = StackId::EMPTY;
        for (depth, &offset) in sample.kernel.iter().enumerate().rev() {
            let address = CodeAddress::new(offset, depth == 0);
            let frame = self.kernel.frame(&mut self.tables, address, sample.time);
            // A hit keeps every frame, since the innermost is the one that was asked for.
            if !sample.is_hit {
                if let Some(overhead) = overhead::frame_for(&mut self.tables, frame) {
                    return self.tables.add_stack(stack, overhead);
                }
            }
            stack = self.tables.add_stack(stack, frame);
        }
        stack
    }

    #[inline(never)]
    fn user_stack(
        &mut self,
        sample: &RawSample<'_>,
        last: &mut LastStack,
        prepare: Prepare,
    ) -> StackId {
        let is_signal = |frame: &PackedFrame| frame.0.method == Method::Signal as u8;
        let is_native = |frame: &PackedFrame| u64::from(frame.0.method) < INTERPRETED_CODE;
        let shared = last.keep_shared_with(sample);
        let new = sample.user[..sample.user.len() - shared].iter().rev();
        let mut stack = last.stacks.last().copied().unwrap_or(StackId::EMPTY);
        // A handler returns to the first byte of its trampoline, which no call precedes.
        let mut is_trampoline =
            last.frames.iter().rfind(|frame| is_native(frame)).is_some_and(is_signal);
        let mut reusable = usize::MAX;
        last.frames.extend(new.clone());
        for raw in new {
            let frame = match self.user_frames.get(raw) {
                Some(known) if !is_trampoline => known,
                _ => {
                    if raw.0.object == trace::Frame::NO_OBJECT {
                        reusable = reusable.min(last.stacks.len());
                    }
                    self.name_user_frame(sample, raw, is_trampoline, prepare)
                }
            };
            stack = self.tables.stacks.add(stack, frame.id, frame.is_guess);
            last.stacks.push(stack);
            is_trampoline = is_signal(raw) || is_trampoline && !is_native(raw);
        }
        last.truncate(reusable);
        stack
    }

    #[inline(never)]
    fn name_user_frame(
        &mut self,
        sample: &RawSample<'_>,
        packed: &PackedFrame,
        is_trampoline: bool,
        prepare: Prepare,
    ) -> Named {
        if let Some(frame) = unpack_interpreted(*packed) {
            return self.name_interpreted_frame(*packed, frame, prepare);
        }
        let mut key = *packed;
        if is_trampoline {
            key.0.reserved = 1;
            if let Some(known) = self.user_frames.get(&key) {
                return known;
            }
        }
        let needs_object = ObjectId::new(key.0.object)
            .is_some_and(|id| self.objects.get(&id).is_none_or(|object| !object.has_content()));
        let raw = unpack_frame(if needs_object { prepare(self, *packed) } else { *packed });
        let position =
            lookup_offset(CodeAddress::new(raw.offset, raw.interrupted || is_trampoline));
        let frame =
            Frame::new(FrameKind::Native, raw.address(), method_from_code(key.0.method.into()));
        let frame = Frame { is_interpreter: is_marked_as_interpreter(key), ..frame };
        let Some(object) = ObjectId::new(raw.object) else {
            let frame = Frame { kind: FrameKind::Generated, ..frame };
            let id = if raw == trace::Frame::GAP {
                self.tables.add_frame(Frame::gap())
            } else {
                self.generated.frame(&mut self.tables, frame, position, sample.pid, sample.time)
            };
            return Named { id, is_guess: self.tables.frame(id).is_guess() };
        };

        let object = self.objects.entry(object).or_default();
        let (id, address) = object.add_frame(&mut self.tables, frame, position);
        let roots = || [self.root.join(format!("proc/{}/root", sample.pid)), self.root.clone()];
        if let Some((address, debug_object)) = address
            .filter(|_| self.seeks_debug_info)
            .and_then(|address| Some((address, object.debug_object(roots)?)))
        {
            self.reviser.note(debug_object, Lookup { frame: id, address, position });
        }
        let named = Named { id, is_guess: frame.is_guess() };
        self.user_frames.insert(key, named);
        named
    }
}
