// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Asks the module for the stacks of each thread, until it has them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, Result};
use runwind_client::Errno;
use runwind_collector::{Collector, Namer, Stack};
use runwind_profile::{detach, json, text, Detail, FrameKind, Omission, StackEnd};
use runwind_symbols::lock;

use crate::goroutines::{read_all, Goroutine};
use crate::targets::mapped_files;
use crate::{raise_open_file_limit, Mutexes, Process};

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
#[derive(Clone)]
pub struct Trace {
    /// A line for each frame that is shown.
    pub lines: String,
    /// All frames, for programs.
    pub frames: Vec<json::Frame>,
    /// Why the user stack ends.
    pub end: StackEnd,
    /// An interpreter's frames are missing for a reason that may be gone in a moment.
    has_passing_mark: bool,
    /// That of the module's answer.
    pub(crate) cookie: u64,
}

impl Trace {
    pub(crate) fn not_reached() -> Self {
        let (lines, frames) = Default::default();
        Self { lines, frames, end: StackEnd::NotReached, has_passing_mark: false, cookie: 0 }
    }

    /// Whether the module got to walk the thread.
    pub fn is_answer(&self) -> bool {
        !matches!(self.end, StackEnd::NotReached | StackEnd::NoRoom)
    }
}

/// What is known of a thread.
#[derive(Clone)]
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

impl Default for Thread {
    fn default() -> Self {
        let (name, state) = Default::default();
        Self { name, state, trace: Trace::not_reached(), settled: false, pauses: 0 }
    }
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
pub(crate) type Threads = BTreeMap<u32, Thread>;

/// The stacks of a process.
pub struct Stacks {
    /// By TID.
    pub threads: Threads,
    /// The mutexes that they wait for.
    pub mutexes: Mutexes,
    /// In the order of their numbers, if they were asked for and could be listed.
    pub goroutines: Option<Vec<Goroutine>>,
    /// Why some or all goroutines were not read.
    pub problem: Option<anyhow::Error>,
    /// Why objects went without symbols.
    pub warnings: Vec<String>,
}

/// The threads of `process`, and if wanted its goroutines, as far as they are known after `timeout`.
pub fn thread_stacks(
    process: &Process,
    mut collector: Collector,
    detail: Detail,
    with_goroutines: bool,
    timeout: Duration,
) -> Result<Stacks> {
    raise_open_file_limit();
    let describe = |tid| {
        // The name in the status file has been through the kernel's own escaping.
        let mut name = std::fs::read(format!("/proc/{}/task/{tid}/comm", process.pid)).ok()?;
        name.pop_if(|last| *last == b'\n');
        let state = process.thread_status(tid, "State")?;
        Some((tid, Thread { name, state, ..Thread::default() }))
    };
    let threads: Threads = process.threads().into_iter().filter_map(describe).collect();
    if threads.is_empty() || process.has_exited() {
        bail!("process {} has exited; `ps -e` lists those that run", process.pid);
    }

    // Reading the target's files can hang just as the target does.
    let known = Arc::new((Mutex::new(threads), Mutex::new(None), Mutex::default()));
    let (shared, pid) = (known.clone(), process.pid);
    let outcome = detach(move |done| {
        let (threads, goroutines, mutexes) = &*shared;
        collector.preload_interpreters(move || mapped_files(vec![pid]), false);
        if with_goroutines {
            collector.watch_goroutines();
        }
        let describer = Describer { namer: Namer::default(), detail };
        let mut asker = Asker { collector, describer };
        let _ = done.send(asker.ask_all(threads).map(|()| {
            let answers = lock(threads).clone();
            let contended = Mutexes::read(pid, &answers);
            *lock(mutexes) = contended;
            let read = with_goroutines.then(|| read_all(pid, &mut asker, answers, goroutines));
            (read.and_then(Result::err), asker.collector.warnings())
        }));
    })?;
    let late = || anyhow!("not all goroutines were read in time; a longer --timeout may help");
    let outcome = outcome.recv_timeout(timeout).ok().transpose()?;
    let (problem, warnings) = outcome.unwrap_or_else(|| (with_goroutines.then(late), Vec::new()));
    let threads = std::mem::take(&mut *lock(&known.0));
    let goroutines = lock(&known.1).take().map(|all| all.into_values().collect());
    let mutexes = std::mem::take(&mut *lock(&known.2));
    Ok(Stacks { threads, mutexes, goroutines, problem, warnings })
}

pub(crate) struct Asker {
    pub(crate) collector: Collector,
    pub(crate) describer: Describer,
}

pub(crate) struct Describer {
    namer: Namer,
    detail: Detail,
}

impl Asker {
    /// Returns when every thread has settled, or has been taken out of `threads`.
    pub(crate) fn ask_all(&mut self, threads: &Mutex<Threads>) -> runwind_client::Result<()> {
        let Self { collector, describer } = self;
        let mut unasked: VecDeque<u32> = lock(threads).keys().copied().collect();
        let mut asked: HashMap<u32, Instant> = HashMap::new();
        // These take no room in the ring. Each has the time at which its pause ends.
        let mut paused: HashMap<u32, Instant> = HashMap::new();
        let mut thread_of_cookie = HashMap::new();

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
                let trace = describer.describe(&stack);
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
                unasked.extend(
                    asked.extract_if(|_, at| at.elapsed() > RETRY_TIME).map(|(tid, _)| tid),
                );
            }
        }
        Ok(())
    }
}

impl Describer {
    pub(crate) fn describe(&mut self, stack: &Stack) -> Trace {
        let Self { namer, detail } = self;
        let sample = namer.name(stack);
        let tables = namer.tables();
        let shown = tables.frames_of(&sample).filter(|frame| detail.shows_frame(frame));
        Trace {
            lines: shown.map(|frame| text::stack_line(tables, frame)).collect(),
            frames: tables
                .frames_of(&sample)
                .map(|frame| json::Frame::new(tables, frame))
                .collect(),
            end: sample.end,
            has_passing_mark: tables.stack(sample.user).any(|frame| {
                matches!(
                    frame.kind,
                    FrameKind::Omission(_, Some(Omission::TooEarly | Omission::HalfMade))
                )
            }),
            cookie: stack.cookie,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(lines: &str, has_passing_mark: bool) -> Trace {
        let (lines, end) = (lines.into(), StackEnd::COMPLETE);
        Trace { lines, end, has_passing_mark, ..Trace::not_reached() }
    }

    #[test]
    fn an_answer_without_the_mark_replaces_one_with_it() {
        let mut thread = Thread::default();
        assert_eq!((thread.note(Trace::not_reached()), thread.settled), (None, false));
        assert_eq!(thread.note(answer("marked", true)), Some(Duration::from_millis(10)));
        assert!(!thread.settled);
        assert_eq!((thread.note(answer("whole", false)), thread.settled), (None, true));
        assert_eq!(thread.trace.lines, "whole");
    }

    #[test]
    fn a_mark_that_stays_settles_after_four_pauses() {
        let mut thread = Thread::default();
        let pauses =
            [(); 5].map(|()| thread.note(answer("marked", true)).map(|pause| pause.as_millis()));
        assert_eq!(pauses, [Some(10), Some(40), Some(150), Some(400), None]);
        assert!(thread.settled);
    }

    #[test]
    fn an_empty_reply_does_not_replace_a_marked_answer() {
        let mut thread = Thread::default();
        thread.note(answer("marked", true));
        assert_eq!(thread.note(Trace::not_reached()), Some(Duration::from_millis(40)));
        assert_eq!(thread.trace.lines, "marked");
    }
}
