// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads each goroutine of a process, until it is caught at rest or on a thread.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use anyhow::{anyhow, bail, Context, Result};
use nix::errno::Errno;
use runwind_collector::{ProcessMemory, Stack};
use runwind_handoff::{GoRuntime, GoRuntimeError, GoroutineState, LiveGoroutine, LiveMemory};
use runwind_profile::{text, PackedFrame, RawSample, StackEnd};
use runwind_symbols::{clock, lock};

use crate::process::threads_of;
use crate::threads::{Asker, Thread, Threads};
use crate::Trace;

/// How often the threads are asked again, for goroutines that have been neither on one nor at rest.
const ROUNDS: usize = 12;
/// How often such a goroutine is read in each round.
const ATTEMPTS: usize = 8;

/// What is known of a goroutine.
#[derive(Clone)]
pub struct Goroutine {
    /// Its number in the runtime's tracebacks.
    pub id: u64,
    /// In the runtime's words, and safe to print.
    pub state: String,
    /// The thread whose stack is the `trace`.
    pub thread: Option<u32>,
    /// No other goroutine runs on its thread.
    pub is_locked: bool,
    /// There is none if it ran or moved each time that it was read.
    pub trace: Option<Arc<Trace>>,
    /// The frame of the `go` statement that made it.
    pub creator: Option<Arc<Trace>>,
}

/// By the index of their runtime, and their number.
pub(crate) type Goroutines = BTreeMap<(usize, u64), Goroutine>;

/// The memory of `pid`, through any thread that it still has.
fn open_memory(pid: u32) -> Result<ProcessMemory> {
    for memory in threads_of(pid).into_iter().map(ProcessMemory) {
        match memory.read_into(0, &mut [0]) {
            Ok(_) | Err(Errno::EFAULT) => return Ok(memory),
            Err(Errno::ESRCH) => {}
            Err(Errno::EPERM) => {
                bail!("no permission to read the goroutines of process {pid}; that takes CAP_SYS_PTRACE")
            }
            Err(errno) => return Err(errno).context(format!("cannot read process {pid}")),
        }
    }
    bail!("process {pid} exited before its goroutines were read")
}

/// A goroutine that has no stack yet.
struct Unread {
    runtime: usize,
    id: u64,
    /// The `m` that it was last found on, whose thread has been asked since; or 0.
    thread: u64,
}

struct Reader<'a> {
    pid: u32,
    asker: &'a mut Asker,
    memory: ProcessMemory,
    runtimes: &'a [GoRuntime],
    found: &'a Mutex<Option<Goroutines>>,
    /// By the address of the `g`.
    unread: BTreeMap<u64, Unread>,
    /// The address of each thread's `m`, by TID.
    go_threads: HashMap<u32, u64>,
    /// Thousands of goroutines may have the same stack.
    traces: HashMap<(Vec<PackedFrame>, StackEnd), Arc<Trace>>,
}

/// Fills `found` with the goroutines of `pid`, whose `threads` have been asked by `asker`.
pub(crate) fn read_all(
    pid: u32,
    asker: &mut Asker,
    mut threads: Threads,
    found: &Mutex<Option<Goroutines>>,
) -> Result<()> {
    let memory = open_memory(pid)?;
    let runtimes = &asker.collector.go_runtimes(&memory).map_err(|error| explain(pid, error))?;
    let (unread, go_threads, traces) = Default::default();
    let mut reader = Reader { pid, asker, memory, runtimes, found, unread, go_threads, traces };
    reader.list()?;
    for round in 0..=ROUNDS {
        reader.take_from(&threads);
        reader.read_those_at_rest()?;
        if reader.unread.is_empty() || round == ROUNDS {
            break;
        }
        threads = reader.ask_threads()?;
    }
    for unread in reader.unread.values() {
        reader.update(unread, |goroutine| goroutine.trace = None);
    }
    Ok(())
}

fn explain(pid: u32, error: GoRuntimeError) -> anyhow::Error {
    let cause = match error {
        GoRuntimeError::NotGo => "no thread of it runs code of Go 1.18 or later",
        GoRuntimeError::UnknownLayout => "its Go runtime is a 32-bit one, or of an unknown layout",
        GoRuntimeError::NoList => "its Go runtime has no list of them that can be read",
    };
    anyhow!("cannot list the goroutines of process {pid}: {cause}")
}

impl Reader<'_> {
    fn list(&mut self) -> Result<()> {
        let (mut all, not_reached) = (Goroutines::new(), Arc::new(Trace::not_reached()));
        let mut creators = HashMap::new();
        for (index, runtime) in self.runtimes.iter().enumerate() {
            let list = runtime.list(&self.memory);
            for address in list.ok_or_else(|| explain(self.pid, GoRuntimeError::NoList))? {
                let live = runtime.goroutine(&self.memory, address);
                let Some(live) = live.filter(|live| !live.state.has_ended()) else { continue };
                let creator = creators.entry(live.creator).or_insert_with(|| {
                    let frame = self.asker.collector.frame_returning_to(live.creator);
                    let frame = frame.filter(|_| runtime.has_creator(&live))?;
                    Some(self.trace(vec![frame], StackEnd::COMPLETE))
                });
                let id = live.state.id;
                let goroutine = Goroutine {
                    id,
                    state: text::printable(runtime.state_name(&live.state)),
                    thread: None,
                    is_locked: live.locked_thread != 0,
                    trace: Some(not_reached.clone()),
                    creator: creator.clone(),
                };
                all.insert((index, id), goroutine);
                self.unread.insert(address, Unread { runtime: index, id, thread: 0 });
            }
        }
        *lock(self.found) = Some(all);
        Ok(())
    }

    /// Gives each goroutine that ran on one of `threads` the stack of that.
    fn take_from(&mut self, threads: &Threads) {
        for (&tid, Thread { trace, .. }) in threads {
            let Some(seen) = self.asker.collector.take_go_thread(trace.cookie) else { continue };
            self.go_threads.insert(tid, seen.address);
            let Some(header) = seen.goroutine else { continue };
            let Some(unread) = self.unread.get(&header.address) else { continue };
            let state = self.runtimes[unread.runtime].state(&header);
            if let Some(state) = state.filter(|state| state.id == unread.id && !state.has_ended()) {
                self.settle(header.address, &state, Some(tid), Arc::new(trace.clone()));
            }
        }
    }

    fn read_those_at_rest(&mut self) -> Result<()> {
        for address in Vec::from_iter(self.unread.keys().copied()) {
            for _ in 0..ATTEMPTS {
                if self.read(address)? {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Reads the goroutine at `address` once. Returns whether that will do for this round.
    fn read(&mut self, address: u64) -> Result<bool> {
        let Some(unread) = self.unread.get_mut(&address) else { return Ok(true) };
        let runtime = &self.runtimes[unread.runtime];
        if self.memory.read(address, 1).is_empty() {
            self.memory = open_memory(self.pid)?;
        }
        let is_same = |live: &LiveGoroutine| live.state.id == unread.id && !live.state.has_ended();
        let Some(live) = runtime.goroutine(&self.memory, address).filter(is_same) else {
            lock(self.found).as_mut().map(|all| all.remove(&(unread.runtime, unread.id)));
            self.unread.remove(&address);
            return Ok(true);
        };
        // A thread has more to tell: its kernel stack, and the C code that the goroutine has called.
        let asked = std::mem::replace(&mut unread.thread, live.state.thread);
        if live.state.thread != 0 && live.state.thread != asked {
            return Ok(true);
        }
        let limit = self.asker.collector.stack_copy_size();
        let Some(copy) = runtime.copy(&self.memory, &live, limit) else { return Ok(false) };
        let (frames, end) = self.asker.collector.walk_goroutine(&copy);
        let trace = self.trace(frames, end);
        self.settle(address, &live.state, None, trace);
        Ok(true)
    }

    /// Asks the threads that may be running an unread goroutine.
    fn ask_threads(&mut self) -> Result<Threads> {
        let wanted = BTreeSet::from_iter(self.unread.values().map(|unread| unread.thread));
        // One that was on no thread is too busy to be read, and may turn up on any.
        let is_wanted = |tid: &u32| {
            wanted.contains(&0) || self.go_threads.get(tid).is_none_or(|m| wanted.contains(m))
        };
        let tids = threads_of(self.pid).into_iter().filter(is_wanted);
        let threads = Mutex::new(tids.map(|tid| (tid, Thread::default())).collect());
        self.asker.ask_all(&threads)?;
        let answers = std::mem::take(&mut *lock(&threads));
        Ok(answers)
    }

    fn trace(&mut self, frames: Vec<PackedFrame>, end: StackEnd) -> Arc<Trace> {
        let Asker { collector, describer } = &mut *self.asker;
        let trace = self.traces.entry((frames, end)).or_insert_with_key(|(frames, _)| {
            let (pid, time) = (self.pid, clock::now());
            let sample = RawSample { pid, time, user: frames, end, ..RawSample::BLANK };
            let stack = Stack {
                cookie: 0,
                sample,
                cause: Default::default(),
                objects: collector.objects(),
            };
            Arc::new(describer.describe(&stack))
        });
        trace.clone()
    }

    fn settle(
        &mut self,
        address: u64,
        state: &GoroutineState,
        tid: Option<u32>,
        trace: Arc<Trace>,
    ) {
        let Some(unread) = self.unread.remove(&address) else { return };
        let state = text::printable(self.runtimes[unread.runtime].state_name(state));
        self.update(&unread, |goroutine| {
            (goroutine.state, goroutine.thread, goroutine.trace) = (state, tid, Some(trace));
        });
    }

    fn update(&self, unread: &Unread, change: impl FnOnce(&mut Goroutine)) {
        let mut all = lock(self.found);
        all.as_mut().and_then(|all| all.get_mut(&(unread.runtime, unread.id))).map(change);
    }
}
