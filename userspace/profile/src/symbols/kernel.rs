// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Frames of the kernel.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use runwind_symbols::{
    demangle, kernel_build_id, BpfPrograms, KernelSymbols, LoadedFunction, RunningBpf, KERNEL,
};
use rustc_hash::FxHashMap;

use crate::{lookup_offset, CodeAddress, Frame, FrameId, FrameKind, Tables};

/// What a frame was named by.
enum Source {
    Image,
    /// A module or a BPF program, in whose place there may be another the next time.
    Loaded(Option<Arc<LoadedFunction>>),
}

pub(super) struct KernelFrames {
    pub(super) symbols: KernelSymbols,
    build_id: Option<Vec<u8>>,
    known: FxHashMap<CodeAddress, (FrameId, Source)>,
}

impl KernelFrames {
    pub(super) fn new(root: PathBuf) -> Self {
        // The system call knows nothing of another root.
        let bpf = (root == Path::new("/")).then(|| Box::new(RunningBpf) as Box<dyn BpfPrograms>);
        let build_id = kernel_build_id(&root, KERNEL);
        Self { symbols: KernelSymbols::new(root, bpf), build_id, known: FxHashMap::default() }
    }

    pub(super) fn read_symbols(&self) {
        self.symbols.image();
    }

    pub(super) fn forget(&mut self) {
        self.known.clear();
    }

    pub(super) fn frame(
        &mut self,
        tables: &mut Tables,
        address: CodeAddress,
        time: u64,
    ) -> FrameId {
        let known = self.known.get(&address);
        if let Some(&(frame, Source::Image)) = known {
            return frame;
        }
        let position = lookup_offset(address);
        let mut add =
            |object: &[u8], build_id: &Option<Vec<u8>>, function: Option<(&[u8], u64)>| {
                let frame = Frame {
                    object: Some(tables.add_name(object)),
                    build_id: build_id.as_ref().map(|id| tables.add_name(id)),
                    function: function.map(|(name, _)| tables.add_name(&demangle(name))),
                    function_start: function.map_or(address.value(), |(_, start)| start),
                    ..Frame::new(FrameKind::Kernel, address, None)
                };
                tables.add_frame(frame)
            };
        let built_in = if known.is_none() { self.symbols.built_in(position) } else { None };
        let (frame, source) = if let Some(function) = built_in {
            let function = (function.name, function.code.start);
            (add(KERNEL, &self.build_id, Some(function)), Source::Image)
        } else {
            let loaded = self.symbols.loaded(position, time);
            let frame = match (known, &loaded) {
                (Some((frame, Source::Loaded(earlier))), _) if *earlier == loaded => return *frame,
                (_, Some(function)) => add(
                    &function.object,
                    &function.build_id,
                    Some((&function.name, function.code.start)),
                ),
                (_, None) => add(KERNEL, &self.build_id, None),
            };
            (frame, Source::Loaded(loaded))
        };
        self.known.insert(address, (frame, source));
        frame
    }
}
