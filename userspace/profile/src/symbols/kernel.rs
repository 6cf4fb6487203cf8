// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Frames of the kernel.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use runwind_symbols::{
    kernel_build_id, BpfPrograms, KernelSymbols, LoadedFunction, RunningBpf, KERNEL,
};
use rustc_hash::FxHashMap;

use super::{add_in_function, code_position, Function};
use crate::{Frame, FrameId, Method, Tables};

/// What a frame was named by.
enum Source {
    Image,
    /// It may be another the next time.
    Loaded(Option<Arc<LoadedFunction>>),
}

pub(super) struct KernelFrames {
    symbols: KernelSymbols,
    build_id: Option<Vec<u8>>,
    /// By the address, and whether that was interrupted.
    known: FxHashMap<(u64, bool), (FrameId, Source)>,
}

impl KernelFrames {
    pub(super) fn new(root: PathBuf) -> Self {
        // The system call knows nothing of another root.
        let bpf = (root == Path::new("/")).then(|| Box::new(RunningBpf) as Box<dyn BpfPrograms>);
        let build_id = kernel_build_id(&root, KERNEL);
        Self { symbols: KernelSymbols::new(root, bpf), build_id, known: FxHashMap::default() }
    }

    pub(super) fn forget(&mut self) {
        self.known.clear();
    }

    pub(super) fn frame(
        &mut self,
        tables: &mut Tables,
        address: u64,
        interrupted: bool,
        time: u64,
    ) -> FrameId {
        let known = self.known.get(&(address, interrupted));
        if let Some(&(frame, Source::Image)) = known {
            return frame;
        }
        let position = code_position(address, interrupted);
        let mut add = |object: &[u8], build_id: &Option<Vec<u8>>, function| {
            let frame = Frame {
                object: Some(tables.add_name(object)),
                build_id: build_id.as_ref().map(|id| tables.add_name(id)),
                ..Frame::at(address, Method::Kernel, interrupted)
            };
            add_in_function(tables, frame, function)
        };
        let built_in = if known.is_none() { self.symbols.built_in(position) } else { None };
        let (frame, source) = if let Some(function) = built_in {
            (
                add(
                    KERNEL,
                    &self.build_id,
                    Some(Function::named(function.name, function.code.start)),
                ),
                Source::Image,
            )
        } else {
            let loaded = self.symbols.loaded(position, time);
            let frame = match (known, &loaded) {
                (Some((frame, Source::Loaded(earlier))), _) if *earlier == loaded => return *frame,
                (_, Some(function)) => add(
                    &function.object,
                    &function.build_id,
                    Some(Function::named(&function.name, function.code.start)),
                ),
                (_, None) => add(KERNEL, &self.build_id, None),
            };
            (frame, Source::Loaded(loaded))
        };
        self.known.insert((address, interrupted), (frame, source));
        frame
    }
}
