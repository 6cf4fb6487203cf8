// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Empties the module's ring into memory, in a thread of its own.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::mpsc::{channel, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use runwind_client::{uapi, Records, Result, Session};
use runwind_handoff::Frame;
use runwind_profile::ObjectId;
use runwind_symbols::{lock, PerfMaps};
use rustc_hash::FxHashSet;

use crate::loader::Loader;
use crate::perf_maps::follow_generated_code;
use crate::Objects;

/// Hand-offs pile up while a large table is converted. Past this many bytes the ring is left to
/// fill, and the module counts what it loses.
const BACKLOG_LIMIT: usize = 96 << 20;
/// Up to this backlog, a batch stays in the buffer that it was read into, and that is used again.
const SHORT_BACKLOG: usize = 8 << 20;
/// So many traces of a batch are searched for generated code. With more, a process that runs any
/// turns up among them soon enough, and naming finds the rest.
const TRACES_SEARCHED: usize = 64;
const BATCH_TIME: Duration = Duration::from_millis(50);
const BACKLOG_PAUSE: Duration = Duration::from_millis(5);

/// A place among the batches. What was in the ring when it was requested comes before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark(u64);

enum Message {
    Batch(Vec<u8>),
    Mark(Mark),
}

#[derive(Default)]
struct Shared {
    backlog: AtomicUsize,
    marks_requested: AtomicU64,
    abandoned: AtomicBool,
    /// The milliseconds of an unhurried read, or 0 for ordinary ones.
    patience: AtomicU64,
    spare_buffers: Mutex<Vec<Vec<u8>>>,
}

impl Shared {
    fn latest_mark(&self) -> Mark {
        Mark(self.marks_requested.load(SeqCst))
    }
}

pub(crate) struct RingReader {
    messages: Receiver<Result<Message>>,
    shared: Arc<Shared>,
    passed: Cell<Mark>,
}

impl RingReader {
    pub(crate) fn spawn(objects: &Objects, loader: Option<Loader>, ring_size: u32) -> Self {
        let (session, perf_maps) = (objects.session().clone(), objects.perf_maps.clone());
        let (sender, messages) = channel();
        let shared = Arc::new(Shared::default());
        let theirs = shared.clone();
        std::thread::spawn(move || {
            let (loader, ring_size) = (loader.as_ref(), ring_size as usize);
            if let Err(error) = read(&session, ring_size, loader, &perf_maps, &theirs, &sender) {
                let _ = sender.send(Err(error));
            }
        });
        Self { messages, shared, passed: Cell::default() }
    }

    pub(crate) fn next(&self, timeout: Duration) -> Result<Option<Vec<u8>>> {
        self.unpack(self.messages.recv_timeout(timeout).ok())
    }

    /// Has later reads wait that long, if it is longer than usual. The module has unhurried reads.
    pub(crate) fn set_patience(&self, time: Duration) {
        let millis = if time > BATCH_TIME { time.as_millis() as u64 } else { 0 };
        self.shared.patience.store(millis, SeqCst);
    }

    /// Takes back a batch, whose pages then need not be faulted in again.
    pub(crate) fn recycle(&self, batch: Vec<u8>) {
        let mut spare = lock(&self.shared.spare_buffers);
        if spare.iter().map(Vec::capacity).sum::<usize>() + batch.capacity() <= SHORT_BACKLOG {
            spare.push(batch);
        }
    }

    pub(crate) fn request_mark(&self) -> Mark {
        Mark(self.shared.marks_requested.fetch_add(1, SeqCst) + 1)
    }

    /// Whether all batches before `mark` have been taken.
    pub(crate) fn has_passed(&self, mark: Mark) -> bool {
        self.passed.get() >= mark
    }

    /// The next batch, unless the mark that was requested last comes first.
    pub(crate) fn next_before_mark(&self) -> Result<Option<Vec<u8>>> {
        while !self.has_passed(self.shared.latest_mark()) {
            let Ok(message) = self.messages.recv() else { break };
            if let Some(batch) = self.unpack(Some(message))? {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    fn unpack(&self, message: Option<Result<Message>>) -> Result<Option<Vec<u8>>> {
        match message.transpose()? {
            Some(Message::Batch(batch)) => {
                self.shared.backlog.fetch_sub(batch.capacity(), SeqCst);
                return Ok(Some(batch));
            }
            Some(Message::Mark(mark)) => self.passed.set(mark),
            None => {}
        }
        Ok(None)
    }
}

impl Drop for RingReader {
    fn drop(&mut self) {
        self.shared.abandoned.store(true, SeqCst);
    }
}

fn read(
    session: &Session,
    ring_size: usize,
    loader: Option<&Loader>,
    perf_maps: &PerfMaps,
    shared: &Shared,
    sender: &Sender<Result<Message>>,
) -> Result<()> {
    // The receiver is gone only once it has set `abandoned`.
    let send = |message| drop(sender.send(Ok(message)));
    let mut buffer = Vec::new();
    // The latest mark that was taken up, and the most bytes before it while it is not sent.
    let (mut mark, mut before_mark) = (Mark::default(), None);
    while !shared.abandoned.load(SeqCst) {
        if shared.backlog.load(SeqCst) > BACKLOG_LIMIT {
            std::thread::sleep(BACKLOG_PAUSE);
            continue;
        }
        if before_mark.is_none() && shared.latest_mark() > mark {
            (mark, before_mark) = (shared.latest_mark(), Some(ring_size));
        }
        let (timeout, flags) = match shared.patience.load(SeqCst) {
            _ if before_mark.is_some() => (Duration::ZERO, 0),
            0 => (BATCH_TIME, 0),
            millis => (Duration::from_millis(millis), uapi::RUST_UNWIND_READ_UNHURRIED),
        };
        let size = session.read_with(&mut buffer, timeout, flags)?.len();
        if size > 0 {
            look_ahead(&buffer, loader, perf_maps);
            let spare = lock(&shared.spare_buffers).pop().unwrap_or_default();
            let mut batch = std::mem::replace(&mut buffer, spare);
            if shared.backlog.load(SeqCst) > SHORT_BACKLOG {
                batch.shrink_to_fit();
            }
            shared.backlog.fetch_add(batch.capacity(), SeqCst);
            send(Message::Batch(batch));
        }
        match before_mark {
            // On a busy machine the ring may never be empty.
            Some(bytes) if size == 0 || size >= bytes => {
                send(Message::Mark(mark));
                before_mark = None;
            }
            Some(bytes) => before_mark = Some(bytes - size),
            None => {}
        }
    }
    Ok(())
}

/// Does what cannot wait behind the backlog. Each delay of a table costs more hand-offs, and a line
/// of a perf map that is seen late has no time.
fn look_ahead(batch: &[u8], loader: Option<&Loader>, perf_maps: &PerfMaps) {
    let mut in_generated_code = FxHashSet::default();
    for (index, trace) in Records::new(batch).traces().enumerate() {
        let mut objects = trace.packed_frames().iter().map(|frame| frame.0.object);
        if index < TRACES_SEARCHED && objects.clone().any(|object| object == Frame::NO_OBJECT) {
            in_generated_code.insert(trace.fields.cookie);
        }
        if trace.fields.end != uapi::RUST_UNWIND_END_OUTERMOST {
            if let (Some(loader), Some(id)) = (loader, objects.next_back().and_then(ObjectId::new))
            {
                loader.request(id);
            }
        }
    }
    if !in_generated_code.is_empty() {
        follow_generated_code(batch, &in_generated_code, perf_maps);
    }
}
