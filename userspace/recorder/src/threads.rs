// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Asks the module for the stacks of each thread, until it has them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{bail, Result};
use runwind_client::Errno;
use runwind_collector::{Collector, Namer, Stack};
use runwind_profile::{detach, json, text, Detail, FrameKind, Omission, StackEnd};

use crate::targets::files_of;
use crate::{raise_open_file_limit, Process};

/// Each answer may bring a whole stack copy, and all must fit the ring.
const IN_FLIGHT: usize = 16;
const POLL_TIME: Duration = Duration::from_millis(10);
/// After this long, a thread whose answer was lost or empty is asked again.
const RETRY_TIME: Duration = Duration::from_millis(500);
/// The pauses before a thread is asked again whose answer has a mark that may pass.
const MARK_PAUSES: [Duration; 4] = [
    Duration::from_millis(10),
    Duration::from_millis(40),
    Duration::from_millis(150),
    Duration::from_millis(400),
];

/// A thread's kernel and user stacks, ready to print.
pub struct Trace {
    /// A line for each frame that is shown.
    pub lines: String,
    /// All frames, for programs.
    pub frames: Vec<json::Frame>,
    /// Why the user stack ends.
    pub end: StackEnd,
    /// An interpreter's frames are missing for a reason that may be gone in a moment.
    has_passing_mark: bool,
}

impl Trace {
    fn not_reached() -> Self {
        let (lines, frames) = Default::default();
        Self { lines, frames, end: StackEnd::NotReached, has_passing_mark: false }
    }

    /// Whether the module got to walk the thread.
    pub fn is_answer(&self) -> bool {
        !matches!(self.end, StackEnd::NotReached | StackEnd::NoRoom)
    }
}

/// What is known of a thread.
pub struct Thread {
    /// Its `comm`.
    pub name: Vec<u8>,
    /// As in its status file.
    pub state: String,
    /// The latest answer.
    pub trace: Trace,
    /// Asking again would not tell more.
    settled: bool,
    /// How many of the [`MARK_PAUSES`] it has had.
    pauses: usize,
}

impl Thread {
    /// Takes in a reply. Returns a pause if the thread has answered, but is to be asked again.
    fn note(&mut self, trace: Trace) -> Option<Duration> {
        if trace.is_answer() || !self.trace.is_answer() {
            self.trace = trace;
        }
        let pause = MARK_PAUSES.get(self.pauses).copied().filter(|_| self.trace.has_passing_mark);
        let pause = pause.filter(|_| self.trace.is_answer());
        self.pauses += usize::from(pause.is_some());
        self.settled = self.trace.is_answer() && pause.is_none();
        pause
    }
}

/// By TID.
type Threads = BTreeMap<u32, Thread>;

/// The threads of `process` as far as they are known after `timeout`, and the collector's warnings.
pub fn thread_stacks(
    process: &Process,
    mut collector: Collector,
    detail: Detail,
    timeout: Duration,
) -> Result<(Threads, Vec<String>)> {
    raise_open_file_limit();
    let describe = |tid| {
        // The name in the status file has been through the kernel's own escaping.
        let mut name = std::fs::read(format!("/proc/{}/task/{tid}/comm", process.pid)).ok()?;
        name.pop_if(|last| *last == b'\n');
        let state = process.thread_status(tid, "State")?;
        Some((tid, Thread { name, state, trace: Trace::not_reached(), settled: false, pauses: 0 }))
    };
    let threads: Threads = process.threads().into_iter().filter_map(describe).collect();
    if threads.is_empty() || process.has_exited() {
        bail!("process {} has exited; `ps -e` lists those that run", process.pid);
    }

    // Reading the target's files can hang just as the target does.
    let threads = Arc::new(Mutex::new(threads));
    let shared = threads.clone();
    let pid = process.pid;
    let outcome = detach(move |done| {
        collector.preload_interpreters(move || files_of(vec![pid], []), false);
        let _ = done.send(ask_all(&mut collector, detail, &shared).map(|()| collector.warnings()));
    })?;
    let warnings = outcome.recv_timeout(timeout).ok().transpose()?;
    let known = std::mem::take(&mut *lock(&threads));
    Ok((known, warnings.unwrap_or_default()))
}

fn lock(threads: &Mutex<Threads>) -> MutexGuard<'_, Threads> {
    threads.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns when every thread has settled, or has been taken out of `threads`.
fn ask_all(
    collector: &mut Collector,
    detail: Detail,
    threads: &Mutex<Threads>,
) -> runwind_client::Result<()> {
    let mut unasked: VecDeque<u32> = lock(threads).keys().copied().collect();
    let mut asked: HashMap<u32, Instant> = HashMap::new();
    // These take no room in the ring. Each has the time at which its pause ends.
    let mut paused: HashMap<u32, Instant> = HashMap::new();
    let mut thread_of_cookie = HashMap::new();
    let mut namer = Namer::default();

    while !((unasked.is_empty() && asked.is_empty() && paused.is_empty())
        || lock(threads).is_empty())
    {
        let now = Instant::now();
        unasked.extend(paused.extract_if(|_, end| *end <= now).map(|(tid, _)| tid));
        while asked.len() < IN_FLIGHT {
            let Some(tid) = unasked.pop_front() else { break };
            match collector.session().unwind_thread(tid) {
                Ok(cookie) => {
                    thread_of_cookie.insert(cookie, tid);
                }
                Err(error) if error.errno() == Some(Errno::ESRCH) => {
                    // A thread that has ended since it answered keeps that answer.
                    let mut threads = lock(threads);
                    if threads.get(&tid).is_some_and(|thread| !thread.trace.is_answer()) {
                        threads.remove(&tid);
                    }
                    continue;
                }
                Err(error) if error.errno() == Some(Errno::EAGAIN) => {}
                Err(error) => return Err(error),
            }
            asked.insert(tid, Instant::now());
        }
        let busy = collector.poll(POLL_TIME, &mut |stack| {
            let Some(tid) = thread_of_cookie.remove(&stack.cookie) else { return };
            let trace = describe(&mut namer, &stack, detail);
            if let Some(thread) = lock(threads).get_mut(&tid).filter(|thread| !thread.settled) {
                let pause = thread.note(trace);
                if thread.trace.is_answer() {
                    // A thread that is not there is waiting to be asked again.
                    if asked.remove(&tid).or_else(|| paused.remove(&tid)).is_none() {
                        unasked.retain(|&other| other != tid);
                    }
                    paused.extend(pause.map(|pause| (tid, Instant::now() + pause)));
                }
            }
        })?;
        if !busy {
            unasked.extend(asked.extract_if(|_, at| at.elapsed() > RETRY_TIME).map(|(tid, _)| tid));
        }
    }
    Ok(())
}

fn describe(namer: &mut Namer, stack: &Stack, detail: Detail) -> Trace {
    let sample = namer.name(stack);
    let tables = namer.tables();
    let shown = tables.frames_of(&sample).filter(|frame| detail.shows_frame(frame));
    Trace {
        lines: shown.map(|frame| text::stack_line(tables, frame)).collect(),
        frames: tables.frames_of(&sample).map(|frame| json::Frame::new(tables, frame)).collect(),
        end: sample.end,
        has_passing_mark: tables.stack(sample.user).any(|frame| {
            matches!(
                frame.kind,
                FrameKind::Omission(_, Some(Omission::TooEarly | Omission::HalfMade))
            )
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unasked() -> Thread {
        let (name, state) = Default::default();
        Thread { name, state, trace: Trace::not_reached(), settled: false, pauses: 0 }
    }

    fn answer(lines: &str, has_passing_mark: bool) -> Trace {
        Trace { lines: lines.into(), frames: Vec::new(), end: StackEnd::COMPLETE, has_passing_mark }
    }

    #[test]
    fn an_answer_without_the_mark_replaces_one_with_it() {
        let mut thread = unasked();
        assert_eq!((thread.note(Trace::not_reached()), thread.settled), (None, false));
        assert_eq!(thread.note(answer("marked", true)), Some(Duration::from_millis(10)));
        assert!(!thread.settled);
        assert_eq!((thread.note(answer("whole", false)), thread.settled), (None, true));
        assert_eq!(thread.trace.lines, "whole");
    }

    #[test]
    fn a_mark_that_stays_settles_after_four_pauses() {
        let mut thread = unasked();
        let pauses =
            [(); 5].map(|()| thread.note(answer("marked", true)).map(|pause| pause.as_millis()));
        assert_eq!(pauses, [Some(10), Some(40), Some(150), Some(400), None]);
        assert!(thread.settled);
    }

    #[test]
    fn an_empty_reply_does_not_replace_a_marked_answer() {
        let mut thread = unasked();
        thread.note(answer("marked", true));
        assert_eq!(thread.note(Trace::not_reached()), Some(Duration::from_millis(40)));
        assert_eq!(thread.trace.lines, "marked");
    }
}
