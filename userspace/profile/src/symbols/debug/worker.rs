// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread that reads debug information, so that samples never wait for it.

use std::collections::VecDeque;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{channel, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use runwind_elf::Elf;
use runwind_symbols::{Candidates, DebugFiles};

use super::info::{DebugInfo, Finding};
use crate::{detach, text, FrameId};

/// What is kept in memory for later lookups, besides the object in hand.
const KEPT_BYTES: usize = 256 << 20;
/// How long the search for an object's debug files may take. Their file system may hang.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(10);
/// DWARF nests as deep as the source does.
const STACK_BYTES: usize = 64 << 20;

/// An object, and where its debug information may be.
pub(in crate::symbols) struct DebugObject {
    elf: Arc<Elf>,
    path: PathBuf,
    /// `None` if the search could not start.
    candidates: Option<Mutex<Receiver<Candidates>>>,
    sought_since: Instant,
    files: OnceLock<DebugFiles>,
    has_no_debug_info: AtomicBool,
}

impl DebugObject {
    /// The search starts at once, while the process still has its mounts.
    pub(in crate::symbols) fn new(elf: Arc<Elf>, path: PathBuf, roots: [PathBuf; 2]) -> Self {
        let (object, name) = (elf.clone(), path.clone());
        let search =
            detach(move |found| drop(found.send(Candidates::open(&object, &name, &roots))));
        let (candidates, sought_since) = (search.ok().map(Mutex::new), Instant::now());
        let (files, has_no_debug_info) = Default::default();
        Self { elf, path, candidates, sought_since, files, has_no_debug_info }
    }

    pub(super) fn has_no_debug_info(&self) -> bool {
        self.has_no_debug_info.load(Relaxed)
    }

    fn read(&self, warnings: &mut Vec<String>) -> DebugInfo {
        let files = self.files.get_or_init(|| {
            let timeout = SEARCH_TIMEOUT.saturating_sub(self.sought_since.elapsed());
            let found = self
                .candidates
                .as_ref()
                .and_then(|search| search.lock().ok()?.recv_timeout(timeout).ok());
            if found.is_none() {
                warnings.push("the search for its debug files did not finish".to_owned());
            }
            found.unwrap_or_default().choose(&self.elf)
        });
        warnings.extend_from_slice(&files.warnings);
        DebugInfo::read(&self.elf, files, warnings)
    }
}

/// A frame, and the link-time address of the instruction that it stands for.
#[derive(Clone, Copy)]
pub(in crate::symbols) struct Lookup {
    pub(in crate::symbols) frame: FrameId,
    pub(in crate::symbols) address: u64,
    /// The file offset of that instruction.
    pub(in crate::symbols) position: u64,
}

pub(super) struct Job {
    pub(super) object: Arc<DebugObject>,
    pub(super) lookups: Vec<Lookup>,
    /// The generation of the tables that the frames are in.
    pub(super) generation: u64,
    /// No other job will have this object.
    pub(super) is_last: bool,
}

#[derive(Default)]
pub(super) struct Answer {
    pub(super) findings: Vec<(Lookup, Finding)>,
    pub(super) warning: Option<String>,
    pub(super) generation: u64,
}

/// Each job gets one answer. The thread ends when the channels are dropped. `current` is the
/// generation of the tables that are in use.
pub(super) fn spawn(current: Arc<AtomicU64>) -> std::io::Result<(Sender<Job>, Receiver<Answer>)> {
    let ((jobs, queue), (sender, answers)) = (channel::<Job>(), channel());
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let mut recent = Recent::default();
        queue.iter().try_for_each(|Job { object, mut lookups, generation, is_last }| {
            // Nobody will use these answers, and programs may end faster than they can be read.
            if is_last && generation != current.load(Relaxed) {
                lookups.clear();
            }
            let mut warnings = Vec::new();
            // No file may cost a recording, whatever the libraries make of it.
            let work = AssertUnwindSafe(|| recent.answer(&object, lookups, &mut warnings));
            let findings = catch_unwind(work).unwrap_or_else(|_| {
                object.has_no_debug_info.store(true, Relaxed);
                warnings.push("its debug information is damaged".to_owned());
                Vec::new()
            });
            let warning =
                warnings.first().map(|first| format!("{}: {first}", text::path(&object.path)));
            if is_last {
                recent.take(&object);
            }
            drop(object);
            sender.send(Answer { findings, warning, generation })
        })
    })?;
    Ok((jobs, answers))
}

/// The least recently used comes first.
#[derive(Default)]
struct Recent(VecDeque<(Arc<DebugObject>, DebugInfo)>);

impl Recent {
    fn take(&mut self, object: &Arc<DebugObject>) -> Option<DebugInfo> {
        let index = self.0.iter().position(|(other, _)| Arc::ptr_eq(other, object))?;
        self.0.remove(index).map(|(_, info)| info)
    }

    fn answer(
        &mut self,
        object: &Arc<DebugObject>,
        lookups: Vec<Lookup>,
        warnings: &mut Vec<String>,
    ) -> Vec<(Lookup, Finding)> {
        if lookups.is_empty() {
            return Vec::new();
        }
        let info = self.take(object).unwrap_or_else(|| {
            while self.0.iter().map(|(_, info)| info.size()).sum::<usize>() > KEPT_BYTES {
                self.0.pop_front();
            }
            object.read(warnings)
        });
        if info.size() == 0 {
            object.has_no_debug_info.store(true, Relaxed);
            return Vec::new();
        }
        let findings = lookups
            .into_iter()
            .map(|lookup| (lookup, info.find(&object.elf, lookup.address, warnings)))
            .collect();
        self.0.push_back((object.clone(), info));
        findings
    }
}
