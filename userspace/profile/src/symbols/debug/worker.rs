// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread that reads debug information, so that samples never wait for it.

use std::collections::VecDeque;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{channel, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use runwind_elf::{Elf, GoTable};
use runwind_symbols::{Candidates, DebugFiles};

use super::info::{DebugInfo, Finding};
use crate::{text, FrameId};

/// What is kept in memory for later questions, besides the object in hand.
const KEPT_BYTES: usize = 256 << 20;
/// How long the search for an object's debug files may take. Their file system may hang.
const SEARCH_PATIENCE: Duration = Duration::from_secs(10);
/// DWARF nests as deep as the source does.
const STACK_BYTES: usize = 64 << 20;

/// An object, and where its debug information may be.
pub(in crate::symbols) struct Subject {
    elf: Arc<Elf>,
    go: Option<Arc<GoTable>>,
    path: PathBuf,
    candidates: Mutex<Receiver<Candidates>>,
    sought_since: Instant,
    files: OnceLock<DebugFiles>,
    /// It turned out to have none.
    is_barren: AtomicBool,
}

impl Subject {
    /// The search starts at once, while the process still has its mounts.
    pub(in crate::symbols) fn new(
        elf: Arc<Elf>,
        go: Option<Arc<GoTable>>,
        path: PathBuf,
        roots: [PathBuf; 2],
    ) -> Self {
        let ((sender, found), object, name) = (channel(), elf.clone(), path.clone());
        let search = move || drop(sender.send(Candidates::open(&object, &name, &roots)));
        // Without a thread the channel closes, which the reader reports.
        let _ = std::thread::Builder::new().spawn(search);
        let (files, is_barren) = Default::default();
        Self {
            elf,
            go,
            path,
            candidates: Mutex::new(found),
            sought_since: Instant::now(),
            files,
            is_barren,
        }
    }

    pub(super) fn is_barren(&self) -> bool {
        self.is_barren.load(Relaxed)
    }

    fn read(&self, warnings: &mut Vec<String>) -> DebugInfo {
        let files = self.files.get_or_init(|| {
            let patience = SEARCH_PATIENCE.saturating_sub(self.sought_since.elapsed());
            let found = self.candidates.lock().ok().and_then(|it| it.recv_timeout(patience).ok());
            if found.is_none() {
                warnings.push("the search for its debug files did not finish".to_owned());
            }
            found.unwrap_or_default().choose(&self.elf)
        });
        warnings.extend_from_slice(&files.warnings);
        DebugInfo::read(&self.elf, self.go.clone(), files, warnings)
    }
}

/// A frame, and the link-time address of the instruction that it stands for.
#[derive(Clone, Copy)]
pub(in crate::symbols) struct Question {
    pub(in crate::symbols) frame: FrameId,
    pub(in crate::symbols) address: u64,
    /// The file offset of the same.
    pub(in crate::symbols) position: u64,
}

pub(super) struct Job {
    pub(super) subject: Arc<Subject>,
    pub(super) questions: Vec<Question>,
    /// That of the tables which the frames are in.
    pub(super) generation: u64,
    /// No other job will have this subject.
    pub(super) is_last: bool,
}

#[derive(Default)]
pub(super) struct Answer {
    pub(super) findings: Vec<(Question, Finding)>,
    pub(super) warning: Option<String>,
    pub(super) generation: u64,
}

/// Each job gets one answer. The thread ends when the channels are dropped. `current` is the
/// generation of the tables that are in use.
pub(super) fn spawn(current: Arc<AtomicU64>) -> std::io::Result<(Sender<Job>, Receiver<Answer>)> {
    let ((jobs, queue), (sender, answers)) = (channel::<Job>(), channel());
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let mut recent = Recent::default();
        queue.iter().try_for_each(|Job { subject, mut questions, generation, is_last }| {
            // Nobody will use these answers, and programs may end faster than they can be read.
            if is_last && generation != current.load(Relaxed) {
                questions.clear();
            }
            let mut warnings = Vec::new();
            // No file may cost a recording, whatever the libraries make of it.
            let work = AssertUnwindSafe(|| recent.answer(&subject, questions, &mut warnings));
            let findings = catch_unwind(work).unwrap_or_else(|_| {
                subject.is_barren.store(true, Relaxed);
                warnings.push("its debug information is damaged".to_owned());
                Vec::new()
            });
            let warning = warnings.first().map(|it| format!("{}: {it}", text::path(&subject.path)));
            if is_last {
                recent.take(&subject);
            }
            drop(subject);
            sender.send(Answer { findings, warning, generation })
        })
    })?;
    Ok((jobs, answers))
}

/// The least recently used comes first.
#[derive(Default)]
struct Recent(VecDeque<(Arc<Subject>, DebugInfo)>);

impl Recent {
    fn take(&mut self, subject: &Arc<Subject>) -> Option<DebugInfo> {
        let index = self.0.iter().position(|(other, _)| Arc::ptr_eq(other, subject))?;
        self.0.remove(index).map(|(_, info)| info)
    }

    fn answer(
        &mut self,
        subject: &Arc<Subject>,
        questions: Vec<Question>,
        warnings: &mut Vec<String>,
    ) -> Vec<(Question, Finding)> {
        if questions.is_empty() {
            return Vec::new();
        }
        let info = self.take(subject).unwrap_or_else(|| {
            while self.0.iter().map(|(_, info)| info.size()).sum::<usize>() > KEPT_BYTES {
                self.0.pop_front();
            }
            subject.read(warnings)
        });
        if info.size() == 0 {
            subject.is_barren.store(true, Relaxed);
            return Vec::new();
        }
        let findings = questions
            .into_iter()
            .map(|question| (question, info.find(&subject.elf, question.address, warnings)))
            .collect();
        self.0.push_back((subject.clone(), info));
        findings
    }
}
