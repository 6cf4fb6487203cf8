// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Empties the module's ring into memory, in a thread of its own.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{channel, Receiver, Sender};
use std::sync::Arc;
use std::time::Duration;

use runwind_client::{Record, Records, Result, Session};
use runwind_symbols::PerfMaps;

use crate::loader::Loader;
use crate::naming::follow_generated_code;

/// Hand-offs pile up while a large table is converted. Past this many bytes the ring is left to
/// fill, and the module counts what it loses.
const BACKLOG_LIMIT: usize = 96 << 20;
const BATCH_TIME: Duration = Duration::from_millis(50);
const BACKLOG_PAUSE: Duration = Duration::from_millis(5);

enum Message {
    Batch(Vec<u8>),
    /// The ring was found empty after a mark was requested.
    Mark,
}

#[derive(Default)]
struct Shared {
    backlog: AtomicUsize,
    mark_requested: AtomicBool,
    abandoned: AtomicBool,
}

pub(crate) struct Reader {
    messages: Receiver<Result<Message>>,
    shared: Arc<Shared>,
}

impl Reader {
    pub(crate) fn spawn(
        session: Arc<Session>,
        loader: Option<Loader>,
        perf_maps: Arc<PerfMaps>,
    ) -> Self {
        let (sender, messages) = channel();
        let shared = Arc::new(Shared::default());
        let theirs = shared.clone();
        std::thread::spawn(move || {
            if let Err(error) = read(&session, loader.as_ref(), &perf_maps, &theirs, &sender) {
                let _ = sender.send(Err(error));
            }
        });
        Self { messages, shared }
    }

    pub(crate) fn next(&self, timeout: Duration) -> Result<Option<Vec<u8>>> {
        self.unpack(self.messages.recv_timeout(timeout).ok())
    }

    pub(crate) fn request_mark(&self) {
        self.shared.mark_requested.store(true, SeqCst);
    }

    pub(crate) fn next_before_mark(&self) -> Result<Option<Vec<u8>>> {
        self.unpack(self.messages.recv().ok())
    }

    fn unpack(&self, message: Option<Result<Message>>) -> Result<Option<Vec<u8>>> {
        let Some(Message::Batch(batch)) = message.transpose()? else {
            return Ok(None);
        };
        self.shared.backlog.fetch_sub(batch.len(), SeqCst);
        Ok(Some(batch))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.shared.abandoned.store(true, SeqCst);
    }
}

fn read(
    session: &Session,
    loader: Option<&Loader>,
    perf_maps: &PerfMaps,
    shared: &Shared,
    sender: &Sender<Result<Message>>,
) -> Result<()> {
    let mut buffer = Vec::new();
    while !shared.abandoned.load(SeqCst) {
        if shared.backlog.load(SeqCst) > BACKLOG_LIMIT {
            std::thread::sleep(BACKLOG_PAUSE);
            continue;
        }
        let marking = shared.mark_requested.load(SeqCst);
        let batch = session.read(&mut buffer, if marking { Duration::ZERO } else { BATCH_TIME })?;
        let message = if !batch.is_empty() {
            if let Some(loader) = loader {
                objects_that_stopped_walks(batch).for_each(|id| loader.request(id));
            }
            follow_generated_code(batch, perf_maps);
            shared.backlog.fetch_add(batch.len(), SeqCst);
            Message::Batch(batch.to_vec())
        } else if marking {
            shared.mark_requested.store(false, SeqCst);
            Message::Mark
        } else {
            continue;
        };
        // The receiver is gone only once it has set `abandoned`.
        let _ = sender.send(Ok(message));
    }
    Ok(())
}

/// These are asked for here, ahead of the backlog, because each delay costs more hand-offs.
fn objects_that_stopped_walks(batch: &[u8]) -> impl Iterator<Item = u32> + '_ {
    Records::new(batch).filter_map(|record| match record {
        Ok(Record::Trace(trace))
            if trace.fields.end != runwind_client::uapi::RUST_UNWIND_END_OUTERMOST =>
        {
            Some(trace.frames().next_back()?.object)
        }
        _ => None,
    })
}
