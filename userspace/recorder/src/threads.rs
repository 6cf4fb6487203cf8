// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Asks the module for the stacks of each thread, until it has them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{bail, Result};
use runwind_client::Errno;
use runwind_collector::{Collector, Namer, Stack};
use runwind_profile::{detach, json, text, StackEnd};

use crate::{raise_open_file_limit, Process};

/// Each answer may bring a whole stack copy, and all must fit the ring.
const IN_FLIGHT: usize = 16;
const POLL_TIME: Duration = Duration::from_millis(10);
/// After this long, a thread whose answer was lost or empty is asked again.
const RETRY_TIME: Duration = Duration::from_millis(500);

/// A thread's kernel and user stacks, ready to print.
#[derive(PartialEq, Eq, Hash)]
pub struct Trace {
    /// A line for each frame.
    pub lines: String,
    /// The same frames, for programs.
    pub frames: Vec<json::Frame>,
    /// Why the user stack ends.
    pub end: StackEnd,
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
    pub settled: bool,
}

/// By TID.
type Threads = BTreeMap<u32, Thread>;

/// The threads of `process` as far as they are known after `timeout`, and the collector's warnings.
pub fn thread_stacks(
    process: &Process,
    mut collector: Collector,
    timeout: Duration,
) -> Result<(Threads, Vec<String>)> {
    raise_open_file_limit();
    let describe = |tid| {
        // The name in the status file has been through the kernel's own escaping.
        let mut name = std::fs::read(format!("/proc/{}/task/{tid}/comm", process.pid)).ok()?;
        name.pop_if(|last| *last == b'\n');
        let state = process.thread_status(tid, "State")?;
        let trace = Trace { lines: String::new(), frames: Vec::new(), end: StackEnd::NotReached };
        Some((tid, Thread { name, state, trace, settled: false }))
    };
    let threads: Threads = process.threads().into_iter().filter_map(describe).collect();
    if threads.is_empty() || process.has_exited() {
        bail!("process {} has exited; `ps -e` lists those that run", process.pid);
    }

    // Reading the target's files can hang just as the target does.
    let threads = Arc::new(Mutex::new(threads));
    let shared = threads.clone();
    let outcome = detach(move |done| {
        let _ = done.send(ask_all(&mut collector, &shared).map(|()| collector.warnings()));
    })?;
    let warnings = outcome.recv_timeout(timeout).ok().transpose()?;
    let known = std::mem::take(&mut *lock(&threads));
    Ok((known, warnings.unwrap_or_default()))
}

fn lock(threads: &Mutex<Threads>) -> MutexGuard<'_, Threads> {
    threads.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns when every thread has settled, or has been taken out of `threads`.
fn ask_all(collector: &mut Collector, threads: &Mutex<Threads>) -> runwind_client::Result<()> {
    let mut unasked: VecDeque<u32> = lock(threads).keys().copied().collect();
    let mut asked: HashMap<u32, Instant> = HashMap::new();
    let mut thread_of_cookie = HashMap::new();
    let mut namer = Namer::default();

    while !((unasked.is_empty() && asked.is_empty()) || lock(threads).is_empty()) {
        while asked.len() < IN_FLIGHT {
            let Some(tid) = unasked.pop_front() else { break };
            match collector.session().unwind_thread(tid) {
                Ok(cookie) => {
                    thread_of_cookie.insert(cookie, tid);
                }
                Err(error) if error.errno() == Some(Errno::ESRCH) => {
                    lock(threads).remove(&tid);
                    continue;
                }
                Err(error) if error.errno() == Some(Errno::EAGAIN) => {}
                Err(error) => return Err(error),
            }
            asked.insert(tid, Instant::now());
        }
        let busy = collector.poll(POLL_TIME, &mut |stack| {
            let Some(tid) = thread_of_cookie.remove(&stack.cookie) else { return };
            let trace = describe(&mut namer, &stack);
            if let Some(thread) = lock(threads).get_mut(&tid).filter(|thread| !thread.settled) {
                thread.settled = !matches!(trace.end, StackEnd::NotReached | StackEnd::NoRoom);
                thread.trace = trace;
                if thread.settled {
                    // A thread that is not there is waiting to be asked again.
                    if asked.remove(&tid).is_none() {
                        unasked.retain(|&other| other != tid);
                    }
                }
            }
        })?;
        if !busy {
            unasked.extend(asked.extract_if(|_, at| at.elapsed() > RETRY_TIME).map(|(tid, _)| tid));
        }
    }
    Ok(())
}

fn describe(namer: &mut Namer, stack: &Stack) -> Trace {
    let sample = namer.name(stack);
    let tables = namer.tables();
    Trace {
        lines: tables.frames_of(&sample).map(|frame| text::stack_line(tables, frame)).collect(),
        frames: tables.frames_of(&sample).map(|frame| json::Frame::new(tables, frame)).collect(),
        end: sample.end,
    }
}
