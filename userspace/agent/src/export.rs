// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From the samples of an interval to requests in the queue.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexSet;
use runwind_profile::text::counted;
use runwind_profile::{Context, Losses, Metadata, Sample, Scratch, Splitter, Tables, Timestamp};
use runwind_recorder::Exporter;

use crate::owners::Owners;
use crate::upload::{Queue, Sender};
use crate::{Folder, Host, Log, Metrics, Protocol, Server, Settings};

/// How much of an interval's stacks is held in memory. The rest goes to a file in the folder.
const SCRATCH_BYTES: usize = 8 << 20;
/// How long the end of a run waits for the server. The next run sends what is left.
const LAST_CHANCE: Duration = Duration::from_secs(5);

/// Sends each interval to a server.
pub struct Export {
    protocol: Protocol,
    id_labels: bool,
    host: Host,
    /// Its description has the start of the open interval.
    metadata: Metadata,
    interval: u64,
    owners: Owners,
    splitter: Splitter,
    /// The samples of the open interval that are in no request yet.
    pending: u64,
    queue: Arc<Queue>,
    sender: Sender,
    metrics: Arc<Metrics>,
    log: Log,
    _folder: Folder,
}

impl Export {
    /// Starts with any requests that an earlier run has left. With `id_labels`, PIDs and TIDs come
    /// as text too.
    pub fn start(settings: Settings, server: Server, host: Host, id_labels: bool) -> Result<Self> {
        let Settings { mut description, interval, folder, bounds, metrics, log } = settings;
        description.start.get_or_insert_with(Timestamp::now);
        let protocol = server.protocol();
        let path = folder.path().join(protocol.name());
        let queue = Arc::new(Queue::open(&path, bounds, metrics.clone(), log.clone())?);
        Ok(Self {
            protocol,
            id_labels,
            host,
            metadata: Metadata { description, ..Metadata::default() },
            interval: interval.as_nanos().try_into().unwrap_or(u64::MAX),
            owners: Owners::default(),
            splitter: Splitter::new(&Scratch::new(vec![path], SCRATCH_BYTES)),
            pending: 0,
            sender: Sender::spawn(server, queue.clone(), metrics.clone(), log.clone())?,
            queue,
            metrics,
            log,
            _folder: folder,
        })
    }

    fn queue_requests(&mut self, tables: &Tables, began: Duration) -> std::io::Result<()> {
        let Self { protocol, id_labels, host, metadata, owners, splitter, pending, queue, .. } =
            self;
        let mut distinct = IndexSet::new();
        let groups = owners.end_interval().into_iter().map(|owner| distinct.insert_full(owner).0);
        let groups = Vec::from_iter(groups);
        let resources = Vec::from_iter(distinct.iter().map(|owner| host.resource(owner)));
        let take = &mut |request: Vec<u8>, samples| {
            *pending -= samples;
            queue.push(&request, began, samples);
        };
        let mut requests = protocol.requests(Context { tables, metadata }, *id_labels);
        splitter.split(&groups, &mut |batch| requests.add(batch, &resources[batch.group], take))?;
        requests.flush(take);
        Ok(())
    }

    /// A full disk costs samples, and not the run.
    fn drop_pending(&mut self, cause: &std::io::Error) {
        self.splitter.clear();
        let samples = std::mem::take(&mut self.pending);
        self.metrics.dropped_by_disk.add(samples);
        (self.log)(&format!("dropped {}: {cause}", counted(samples, "sample")));
    }
}

impl Exporter for Export {
    fn add(&mut self, tables: &mut Tables, sample: &mut Sample) -> Result<()> {
        self.metrics.count(sample);
        self.pending += 1;
        let (owner, _) = self.owners.of(tables, sample);
        if let Err(error) = self.splitter.add(tables, sample, owner) {
            self.drop_pending(&error);
        }
        Ok(())
    }

    fn is_due(&self, now: Timestamp) -> bool {
        let start = self.metadata.description.start.unwrap_or(now);
        now.monotonic.saturating_sub(start.monotonic) >= self.interval
    }

    fn end_interval(&mut self, tables: &Tables, now: Timestamp) -> Result<()> {
        self.metadata.end.get_or_insert(now.monotonic);
        let began = Duration::from_nanos(self.metadata.description.start.unwrap_or(now).wall);
        if let Err(error) = self.queue_requests(tables, began) {
            self.drop_pending(&error);
        }
        (self.metadata.description.start, self.metadata.end) = (Some(now), None);
        self.metrics.intervals.add(1);
        Ok(())
    }

    fn flush(&mut self, losses: Losses) -> Result<()> {
        self.metrics.set_losses(losses);
        Ok(())
    }

    fn stop(&mut self, end: Option<u64>) {
        self.metadata.end = end;
    }

    fn finish(mut self: Box<Self>, tables: &Tables) -> Result<()> {
        self.end_interval(tables, Timestamp::now())?;
        let left = self.sender.finish(LAST_CHANCE);
        if left > 0 {
            (self.log)(&format!("{} will be sent by the next run", counted(left, "sample")));
        }
        Ok(())
    }
}
