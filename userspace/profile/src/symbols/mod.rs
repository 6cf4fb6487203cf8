// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From raw frames to named ones.

mod debug;
mod generated;
mod kernel;
mod object;
mod overhead;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use runwind_core::trace;
use runwind_elf::Elf;
use runwind_symbols::{demangle, PerfMaps, STUB_SUFFIX};
use rustc_hash::FxHashMap;

use crate::{
    lookup_offset, CodeAddress, Frame, FrameId, FrameKind, Layout, Method, ObjectId, RawSample,
    Sample, StackId, Tables,
};
use debug::{Lookup, Reviser};
use generated::GeneratedFrames;
use kernel::KernelFrames;
use object::ObjectSymbols;

/// A symbol, or only the start of a function that has none.
struct Function<'a> {
    name: Option<Cow<'a, [u8]>>,
    start: u64,
}

impl<'a> Function<'a> {
    fn named(name: &'a [u8], start: u64) -> Self {
        Self { name: Some(name.into()), start }
    }
}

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
    /// By the frame and whether its offset is exact, as opposed to just past a call.
    user_frames: FxHashMap<(trace::Frame, bool), FrameId>,
    /// The last user stack from its root, with the stack that ends at each frame. The next one
    /// mostly starts the same, and comparing is cheaper than hashing.
    previous: Vec<(trace::Frame, StackId)>,
}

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
            user_frames: FxHashMap::default(),
            previous: Vec::new(),
        }
    }

    /// Says what the frames with this object number lie in. Without `elf` they get no symbols.
    pub fn add_object(&mut self, id: ObjectId, path: Vec<u8>, elf: Option<Arc<Elf>>) {
        let path = path.strip_suffix(b" (deleted)").unwrap_or(&path).to_vec();
        if self.objects.insert(id, ObjectSymbols::new(path, elf)).is_some() {
            self.user_frames.retain(|(frame, _), _| frame.object != id.number());
            self.previous.clear();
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
        self.user_frames.retain(|(frame, _), _| is_known(frame.object));
        self.previous.clear();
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
    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    /// For the names that a caller adds to a sample.
    pub fn tables_mut(&mut self) -> &mut Tables {
        &mut self.tables
    }

    /// Empties the tables, so that a run of any length takes bounded memory. Objects stay known.
    pub fn start_afresh(&mut self) {
        self.tables = Tables::default();
        self.user_frames.clear();
        self.kernel.forget();
        self.previous.clear();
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

    /// Names the frames of a sample.
    pub fn symbolize(&mut self, raw: &RawSample<'_>) -> Sample {
        let process = raw.process.split(|&byte| byte == 0).next().unwrap_or_default();
        let process = self.tables.add_name(process);
        let (kernel, user) = (self.kernel_stack(raw), self.user_stack(raw));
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

    fn user_stack(&mut self, sample: &RawSample<'_>) -> StackId {
        // The name of generated code depends on the process and the time.
        let shared = std::iter::zip(sample.user.iter().rev(), &self.previous)
            .take_while(|(frame, (previous, _))| {
                *frame == previous && frame.object != trace::Frame::NO_OBJECT
            })
            .count();
        self.previous.truncate(shared);

        for &raw in sample.user.iter().rev().skip(shared) {
            let caller = self.previous.last();
            let callers = caller.map_or(StackId::EMPTY, |&(_, stack)| stack);
            // A handler returns to the first byte of its trampoline, which no call precedes.
            let is_trampoline = caller.is_some_and(|(caller, _)| caller.method == Method::Signal);
            let frame = self.user_frame(sample, raw, raw.interrupted || is_trampoline);
            self.previous.push((raw, self.tables.add_stack(callers, frame)));
        }
        self.previous.last().map_or(StackId::EMPTY, |&(_, stack)| stack)
    }

    fn user_frame(&mut self, sample: &RawSample<'_>, raw: trace::Frame, exact: bool) -> FrameId {
        let position = lookup_offset(CodeAddress::new(raw.offset, exact));
        let Some(object) = ObjectId::new(raw.object) else {
            if raw == trace::Frame::GAP {
                return self.tables.add_frame(Frame::gap());
            }
            let frame = Frame::new(FrameKind::Generated, raw.address(), Some(raw.method));
            return self.generated.frame(
                &mut self.tables,
                frame,
                position,
                sample.pid,
                sample.time,
            );
        };
        if let Some(&known) = self.user_frames.get(&(raw, exact)) {
            return known;
        }
        let object = self.objects.entry(object).or_default();
        let mut frame = Frame::new(FrameKind::Native, raw.address(), Some(raw.method));
        frame.object = object.path.as_ref().map(|path| self.tables.add_name(path));
        frame.build_id = object.build_id().map(|bytes| self.tables.add_name(bytes));
        if let (Some(key), Some(elf)) = (frame.object_key(), &object.elf) {
            self.tables.add_layout(key, || Layout::of(elf));
        }
        let id = add_in_function(&mut self.tables, frame, object.find(position));
        let roots = || [self.root.join(format!("proc/{}/root", sample.pid)), self.root.clone()];
        let is_stub = |name| self.tables.name(name).ends_with(STUB_SUFFIX);
        if !self.tables.frame(id).function.is_some_and(is_stub) {
            if let Some((address, debug_object)) = object.debug_object(position, roots) {
                self.reviser.note(debug_object, Lookup { frame: id, address, position });
            }
        }
        self.user_frames.insert((raw, exact), id);
        id
    }
}

fn add_in_function(
    tables: &mut Tables,
    mut frame: Frame,
    function: Option<Function<'_>>,
) -> FrameId {
    if let Some(Function { name, start }) = function {
        frame.function = name.map(|name| tables.add_name(&demangle(&name)));
        frame.function_start = start;
    }
    tables.add_frame(frame)
}
