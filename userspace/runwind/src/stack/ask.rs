// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Asks the module for the stacks of each thread, until it has them.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use runwind_client::{Errno, Result};
use runwind_collector::{Collector, Namer, Stack};
use runwind_profile::{json, text, End, Method};

use crate::process::Process;

/// Each answer may bring a whole stack copy, and all must fit the ring.
const IN_FLIGHT: usize = 16;
const POLL_TIME: Duration = Duration::from_millis(10);
/// After this long, a thread whose answer was lost or empty is asked again.
const RETRY_TIME: Duration = Duration::from_millis(500);

/// A frame, ready to print.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    pub kernel: bool,
    pub text: String,
    pub json: String,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Trace {
    pub frames: Vec<Frame>,
    pub end: End,
}

pub struct Thread {
    pub name: Vec<u8>,
    pub state: String,
    pub trace: Trace,
    /// Asking again would not tell more.
    pub settled: bool,
}

pub struct Answers {
    pub threads: BTreeMap<u32, Thread>,
}

impl Answers {
    pub fn for_threads_of(process: &Process) -> Self {
        let describe = |tid| {
            // The name in the status file has been through the kernel's own escaping.
            let mut name = std::fs::read(format!("/proc/{}/task/{tid}/comm", process.pid)).ok()?;
            name.pop_if(|last| *last == b'\n');
            let state = process.thread_status(tid, "State")?;
            let trace = Trace { frames: Vec::new(), end: End::NotReached };
            Some((tid, Thread { name, state, trace, settled: false }))
        };
        Self { threads: process.threads().into_iter().filter_map(describe).collect() }
    }
}

pub fn ask_all(collector: &mut Collector, answers: &Mutex<Answers>) -> Result<()> {
    let lock = || answers.lock().unwrap_or_else(PoisonError::into_inner);
    let mut unasked: VecDeque<u32> = lock().threads.keys().copied().collect();
    let mut asked: HashMap<u32, Instant> = HashMap::new();
    let mut thread_of_cookie = HashMap::new();
    let mut namer = Namer::default();

    while !(unasked.is_empty() && asked.is_empty()) {
        while asked.len() < IN_FLIGHT {
            let Some(tid) = unasked.pop_front() else { break };
            match collector.session().unwind_thread(tid) {
                Ok(cookie) => drop(thread_of_cookie.insert(cookie, tid)),
                Err(error) if error.errno() == Some(Errno::ESRCH) => {
                    lock().threads.remove(&tid);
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
            if let Some(thread) = lock().threads.get_mut(&tid).filter(|thread| !thread.settled) {
                thread.settled = !matches!(trace.end, End::NotReached | End::NoRoom);
                thread.trace = trace;
                if thread.settled {
                    asked.remove(&tid);
                    unasked.retain(|&other| other != tid);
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
    let frames = tables.frames_of(&sample).map(|frame| Frame {
        kernel: frame.method == Method::Kernel,
        text: text::frame_line(tables, frame),
        json: json::frame(tables, frame),
    });
    Trace { frames: frames.collect(), end: sample.end }
}
